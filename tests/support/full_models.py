"""Models that only full TensorRT builds: weak typing, INT8, plugins, data-dependent shapes."""

import re
from dataclasses import replace

from support.build_engine import IMPLICIT_BATCH
from support.zoo import Spec, shapes

ALL_FP16 = "--fp16 --precisionConstraints=obey --layerPrecisions=*:fp16"
PREFER_INT8 = (
    "--int8 --precisionConstraints=prefer"
    " --layerPrecisions=node_of_c:int8 --layerOutputTypes=node_of_c:fp32"
)
# The scales are big-endian floats: x reaches 1, and c and y reach 4.
SCALES = "x: 3c010204\nc: 3d010204\ny: 3d010204\n"

_HEAD = "(float[N,16,3,3] x) => (float[N,4,1,1] y)"
_ROWS = f"{shapes(*(f'x:{n}x16x3x3' for n in (1, 2, 4)))} --profilingVerbosity=detailed"
_FILTER = Spec(
    f"{_HEAD} {{ c = Conv(x, w) y = Relu(c) }}", _ROWS, weights=(4, 16, 3, 3), needs="weak typing"
)
_QUANTIZED = f"""{_HEAD} {{
    s = Constant<value = float {{0.01}}>() z = Constant<value = int8 {{0}}>()
    q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)
    u = QuantizeLinear(w, s, z) v = DequantizeLinear(u, s, z)
    c = Conv<kernel_shape = [3, 3]>(d, v) y = Relu(c)
}}"""
_DETECTOR = """(float[N,20,4] boxes, float[N,20,3] scores)
    => (int32[N,1] count, float[N,8,4] kept, float[N,8] confidence, int32[N,8] label) {
    count, kept, confidence, label = EfficientNMS_TRT<
        background_class = -1, box_coding = 0, iou_threshold = 0.5, max_output_boxes = 8,
        plugin_version = "1", score_activation = 0, score_threshold = 0.96
    >(boxes, scores)
}"""
_DECODER = """(float[2,20,SHARED4] boxes, float[2,20,3] scores, float[1,20,4] anchors)
    => (int32[2,1] count, float[2,8,4] kept, float[2,8] confidence, int32[2,8] label) {
    count, kept, confidence, label = EfficientNMS_TRT<
        background_class = 1, box_coding = CODING, iou_threshold = 0.3, max_output_boxes = 8,
        plugin_version = "1", score_activation = 1, score_threshold = 0.68
    >(boxes, scores, anchors)
}"""


def _decoder(coding, shared):
    graph = _DECODER.replace("CODING", str(coding)).replace("SHARED", "" if shared else "3,")
    return Spec(graph, needs="full TensorRT")


def _filter(flags, **changes):
    return replace(_FILTER, flags=f"{_ROWS} {flags}", **changes)


MODELS = {
    "filter": _FILTER,
    "filter-tuned": _FILTER,  # Its recorded tactics are those of one test's build.
    "filter-fp16": _filter(ALL_FP16),
    "filter-best": _filter("--best", graph=_QUANTIZED),
    "filter-calibrated": _filter(f"{PREFER_INT8} --calib=entropy.cache"),
    "filter-min-max": _filter(f"{PREFER_INT8} --calib=min-max.cache"),
    "filter-miscalibrated": _filter("--int8 --calib=other.cache"),
    "filter-without-scales": _filter("--int8"),
    "filter-quantized": _filter("--int8", graph=_QUANTIZED),
    "filter-int8-io": _filter(
        "--int8 --calib=entropy.cache --inputIOFormats=int8:chw --outputIOFormats=int8:chw"
    ),
    "detector": Spec(
        _DETECTOR,
        shapes(*(f"boxes:{n}x20x4,scores:{n}x20x3" for n in (1, 2, 4))),
        needs="full TensorRT",
    ),
    "detector-lenient": Spec(_DETECTOR.replace("0.96", "0.9"), needs="full TensorRT"),
    # As PyTorch writes YOLOv7's tuples, with a threshold below which the plugin fills its table.
    "detector-with-lists": Spec(
        re.sub(r"(class|coding|activation) = (-?\d)", r"\1 = [\2]", _DETECTOR)
        .replace("0.96", "0.001")
        .replace("N,", "2,")
        .replace("20,3] scores", "20,3,1] scores"),
        needs="full TensorRT",
    ),
    "decoder-of-centres": _decoder(1, shared=False),
    "decoder-of-corners": _decoder(0, shared=True),
    "nonzero": Spec("(float[6] x) => (int64[1,K] y) { y = NonZero(x) }", needs="full TensorRT"),
    "implicit-batch": Spec(
        "(float[3] x) => (float[3] y) { y = Identity(x) }", IMPLICIT_BATCH, needs="TensorRT 8"
    ),
}
