"""Models that only full TensorRT builds: weak typing, INT8, plugins, data-dependent shapes."""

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
    "nonzero": Spec("(float[6] x) => (int64[1,K] y) { y = NonZero(x) }", needs="full TensorRT"),
    "implicit-batch": Spec(
        "(float[3] x) => (float[3] y) { y = Identity(x) }", IMPLICIT_BATCH, needs="TensorRT 8"
    ),
}
