"""Models with the layers of detectors, most of which TensorRT-RTX cannot build."""

import onnx

from support.zoo import Spec, shapes


def constant(*values):
    return f"Constant<value = int64[{len(values)}] {{{', '.join(map(str, values))}}}>()"


def _batches(template):
    return shapes(*(template.format(n=n) for n in (1, 2, 4)))


DETECTORS = {
    "nms": Spec(
        f"""(float[1,K,4] boxes, float[1,2,K] scores) => (int64[M,3] chosen, float[M,4] kept) {{
            most = {constant(10)} chosen = NonMaxSuppression(boxes, scores, most)
            two = Constant<value = int64 {{2}}>() rows = Gather<axis = 1>(chosen, two)
            first = {constant(0)} flat = Squeeze(boxes, first) kept = Gather(flat, rows)
        }}""",
        _batches("boxes:1x{n}0x4,scores:1x2x{n}0"),
        opset=17,
    ),
    "nonzero": Spec("(float[N,6] x) => (int64[2,K] y) { y = NonZero(x) }", _batches("x:{n}x6")),
    "roi-align": Spec(
        """(float[1,2,8,8] x, float[R,4] rois, int64[R] batch) => (float[R,2,3,3] y) {
            y = RoiAlign<output_height = 3, output_width = 3>(x, rois, batch)
        }""",
        _batches("rois:{n}x4,batch:{n}"),
        opset=17,
    ),
    "scatter": Spec(
        """(float[N,4] x, int64[N,2] at, float[N,2] z) => (float[N,4] y) {
            y = ScatterElements<axis = 1, reduction = "add">(x, at, z)
        }""",
        _batches("x:{n}x4,at:{n}x2,z:{n}x2"),
        opset=17,
    ),
    "resize": Spec(
        """(float[N,1,10,640] x) => (float[N,1,H,W] y) {
            s = Constant<value = float[4] {1, 1, 0.7, 0.7}>() y = Resize(x, , s)
        }""",
        _batches("x:{n}x1x10x640"),
        opset=17,
    ),
    "top-k": Spec(
        f"""(float[N,3,H,8] x) => (float[N,5] y, int64[N,5] i) {{
            s = Shape<end = 1>(x) rest = {constant(-1)} to = Concat<axis = 0>(s, rest)
            flat = Reshape(x, to) k = {constant(5)} y, i = TopK(flat, k)
        }}""",
        _batches("x:{n}x3x{n}x8"),
        opset=17,
    ),
}


def with_metadata(path, **entries):
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {key: str(value) for key, value in entries.items()})
    onnx.save(model, path)
    return path
