"""Every test model by name. Many have a fault that leaves the bindings alone."""

from dataclasses import replace

from support import faults, full_models, graphs, zoo
from support.full_models import ALL_FP16
from support.zoo import Spec, shapes

ROWS = shapes("x:1x8", "x:2x8", "x:4x8")
MANY = shapes("x:1x3", "x:2x3", "x:40x3")
DETAILED = "--profilingVerbosity=detailed"
IN_FP32 = "node_of_q:fp32,node_of_r:fp32,node_of_s:fp32"
SPARED = f"{ALL_FP16},{IN_FP32} --layerOutputTypes={IN_FP32}"


def _pair(body, flags=ROWS, **keywords):
    head = "(float[N,8] x) => (float[N,8] a, float[N,8] b)"
    return Spec(f"{head} {{ m = MatMul(x, w) {body} }}", flags, weights=(8, 8), **keywords)


def _single(body, flags=zoo.BATCH):
    return Spec(f"(float[N,3] x) => (float[N,3] y) {{ {body} }}", flags)


def _number(name, value, to=1):
    return f"{name}0 = Constant<value = float {{{value}}}>() {name} = Cast<to = {to}>({name}0)"


def _squares(to, factor):
    """Sums of squares that are scaled up and down again, in FP32 (1) or FP16 (10)."""
    return _single(
        f"h = Cast<to = {to}>(x) {_number('k', factor, to)} p = Mul(h, k) t = Transpose(p)"
        f" q = MatMul(t, p) r = Reciprocal(q) u = Mul(r, k) v = MatMul(p, u) y = Cast<to = 1>(v)"
    )


def _rounding(*, fp16):
    """1 + x / 24 has only 43 values in FP16, so that x comes back about 1% off."""
    # Without a product between them, TensorRT would drop the two casts.
    there_and_back = (
        "h = Cast<to = 10>(s)"
        f" e = Constant<value = float[8,8] {{{', '.join('01'[i % 9 == 0] for i in range(64))}}}>()"
        " eye = Cast<to = 10>(e) m = MatMul(h, eye) f = Cast<to = 1>(m)"
    )
    return Spec(
        "(float[N,8] x) => (float[N,8] y) { "
        f"{_number('k', 24)} {_number('one', 1)} d = Div(x, k) s = Add(d, one)"
        f" {there_and_back if fp16 else 'f = Identity(s)'} g = Sub(f, one) y = Mul(g, k) }}",
        ROWS,
    )


def _dense(to, size=256):
    graph = (
        "(float[2,256] x) => (float[2,1] y) { "
        f"h = Cast<to = {to}>(x) v = Cast<to = {to}>(w) m = MatMul(h, v) s = Softmax(m)"
        f" k = {zoo.INT % 1} r = ReduceMax(s, k) y = Cast<to = 1>(r) }}"
    )
    return Spec(graph, DETAILED, weights=(256, size), weak_flags=ALL_FP16 if to == 10 else "")


def _heavy(products):
    """Large products of a small input, so that the GPU's time outweighs the CPU's."""
    chain = " ".join(
        f"m{i + 1} = MatMul(s{i}, s0) s{i + 1} = Softmax(m{i + 1})" for i in range(products)
    )
    return Spec(
        "(float[1,4096] x) => (float[1,1] y) { t = Transpose(x) o = Mul(t, x) s0 = Softmax(o) "
        f"{chain} y = ReduceMax(s{products}) }}"
    )


def _chain(fault="k = Identity(t3)", to=1, **keywords):
    """Six dense layers in FP32 (1) or FP16 (10). `fault` makes k from the fourth one's t3."""
    steps = [f"h0 = Cast<to = {to}>(x) v = Cast<to = {to}>(w)"]
    for i in range(6):
        steps.append(f"m{i} = MatMul(h{i}, v) t{i} = Tanh(m{i})")
        steps.append(f"{fault} h4 = Add(h3, k)" if i == 3 else f"h{i + 1} = Add(h{i}, t{i})")
    graph = f"(float[2,16] x) => (float[2,16] y) {{ {' '.join(steps)} y = Cast<to = 1>(h6) }}"
    return Spec(graph, weights=(16, 16), **keywords)


def _normalized(to):
    """t3 over its norm, of which the square is scaled past 65504."""
    return (
        f"{_number('c', 2000, to)} p = Mul(t3, c) u = Transpose(p) q = MatMul(p, u)"
        " r = ReduceMax(q) s = Sqrt(r) k = Div(p, s)"
    )


def _remainder(divisor):
    return f"k = {zoo.INT % divisor} q = Div(n, k) p = Mul(q, k) r = Sub(n, p)"


def _zero_unless(positive):
    return f"one = {zoo.INT % 1} u = Min({positive}, one) f = Cast<to = 1>(u) y = Mul(x, f)"


def _strongly_typed(spec):
    return replace(spec, needs="strong typing")


def _encoder(pooled):
    head = "(int32[N,6] ids, int32[N,6] mask) => (float[N,6,8] y)"
    rows = shapes(*(f"ids:{n}x6,mask:{n}x6" for n in (1, 2, 3)))
    return Spec(f"{head} {{ e = Gather(w, ids) {pooled} }}", rows, weights=(50, 8))


_BATCH_SIZE = f"shape = Shape(x) first = {zoo.INT % 0} n = Gather(shape, first)"
_BOTH = "x:{0}x{1},z:{0}x{1}".format
_DECODER = "x:1x{},past:1x{},mask:1x{}".format
_CROSSED = "x:{0}x{1},z:{1}".format

MODELS = {
    "pair": _pair("a = Sigmoid(m) b = Neg(m)"),
    "pair-narrow": _pair("a = Sigmoid(m) b = Neg(m)", shapes("x:1x8", "x:2x8", "x:2x8")),
    "swapped": _pair("b = Sigmoid(m) a = Neg(m)"),
    "stale": _pair("a = Sigmoid(m) b = Neg(m)", seed=1),
    "fp32": _squares(1, 400),
    "overflows": _strongly_typed(_squares(10, 400)),
    "fp32-small": _squares(1, 4),
    "fp16-small": _strongly_typed(_squares(10, 4)),
    "exact": _rounding(fp16=False),
    "rounds": _strongly_typed(_rounding(fp16=True)),
    "rounds-detailed": _strongly_typed(replace(_rounding(fp16=True), flags=f"{ROWS} {DETAILED}")),
    "chain": _chain(f"{_number('c', 1)} k = Mul(t3, c)"),
    "chain-off": _chain(f"{_number('c', 1.05)} k = Mul(t3, c)"),
    "chain-nan": _chain(f"{_number('c', 2)} d = Sub(t3, c) k = Sqrt(d)"),
    "chain-overflows": _chain(_normalized(10), 10, opset=17, needs="strong typing"),
    "chain-forced": _chain(_normalized(1), opset=17, needs="weak typing", flags=ALL_FP16),
    "chain-spared": _chain(_normalized(1), opset=17, needs="weak typing", flags=SPARED),
    "nms": replace(graphs.DETECTORS["nms"], needs="full TensorRT"),
    "probabilities": Spec(
        "(float[N,3] x) => (float[N,3] scores) { scores = Softmax(x) }", zoo.BATCH
    ),
    "logits": Spec("(float[N,3] x) => (float[N,3] scores) { scores = Neg(x) }", zoo.BATCH),
    "embedding-int32": replace(
        zoo.HEALTHY["embedding"], graph="(int32[N] ids) => (float[N,8] y) { y = Gather(w, ids) }"
    ),
    "encoder": _encoder(
        f"f = Cast<to = 1>(mask) k = {zoo.INT % 2} u = Unsqueeze(f, k) y = Mul(e, u)"
    ),
    "encoder-without-mask": _encoder("y = Identity(e)"),
    "masked-logits": Spec(
        "(float[2,6] x, bool[2,6] mask) => (float[2,6] y) {"
        " k = Constant<value = float {-inf}>() y = Where(mask, x, k) }"
    ),
    "unknown-to-the-cpu": _single('y = Own_TRT<plugin_version = "1">(x)'),
    "random": _single("n = RandomNormalLike(x) y = Add(x, n)"),
    "root": _single("y = Sqrt(x)"),
    "one-row": zoo.relu(shapes("x:1x3", "x:1x3", "x:1x3")),
    "many": zoo.relu(MANY),
    "mixes-rows": _single(f"k = {zoo.INT % 0} m = ReduceMean(x, k) y = Add(x, m)"),
    "empty-at-four": _single(f"{_BATCH_SIZE} k = {zoo.INT % 4} d = Sub(k, n) {_zero_unless('d')}"),
    "no-rows-at-four": Spec(
        f"(float[N,3] x) => (float[M,3] y) {{ {_BATCH_SIZE} {_remainder(4)}"
        " y = Slice(x, first, r, first) }",
        zoo.BATCH,
    ),
    "decoder": Spec(
        "(float[1,T] x, float[1,P] past, float[1,M] mask) => (float[1,M] y) {"
        " c = Concat<axis = 1>(past, x) y = Mul(c, mask) }",
        shapes(_DECODER(1, 1, 2), _DECODER(2, 4, 6), _DECODER(5, 9, 14)),
    ),
    "fails-at-three": _single(
        f"{_BATCH_SIZE} {_remainder(5)} j = {zoo.INT % 3} d = Sub(r, j)"
        " f = Cast<to = 1>(d) y = Div(x, f)",
        MANY,
    ),
    "wrong-at-three": _single(
        f"{_BATCH_SIZE} k = {zoo.INT % 3} d = Sub(n, k) e = Mul(d, d) {_zero_unless('e')}"
    ),
    "needs-even": Spec(
        "(float[N] x) => (float[M,2] y) { s = Constant<value = int64[2] {-1, 2}>()"
        " r = Reshape(x, s) y = Relu(r) }",
        shapes("x:2", "x:4", "x:16"),
    ),
    "shared": Spec(
        "(float[N,S] x, float[N,S] z) => (float[N,S] y) { y = Add(x, z) }",
        shapes(_BOTH(1, 2), _BOTH(2, 4), _BOTH(4, 9)),
    ),
    "crossed": Spec(
        "(float[N,S] x, float[S] z) => (float[N,S] y) { y = Add(x, z) }",
        shapes(_CROSSED(1, 2), _CROSSED(2, 4), _CROSSED(4, 9)),
    ),
    "refittable": Spec(zoo.DENSE, "--refit", weights=(256, 256)),
    "weightless": Spec(
        zoo.DENSE, "--refit --stripWeights", weights=(256, 256), needs="TensorRT 10"
    ),
    "retrained": Spec(zoo.DENSE, weights=(256, 256), seed=1),
    "streamable": Spec(
        zoo.DENSE, "--stronglyTyped --allowWeightStreaming", weights=(256, 256), needs="TensorRT 10"
    ),
    "dense-fp16": _dense(10),
    "dense-fp32": _dense(1),
    "dense-grown": _dense(10, 25600 * 2),
    "heavy": _heavy(2),
    "heavier": _heavy(3),
    "detailed-profiles": zoo.relu(f"{zoo.profiles(zoo.BATCH, zoo.LARGE_BATCH)} {DETAILED}"),
    "convolution": zoo.CONVOLUTION,
    **zoo.HEALTHY,
    **zoo.FAULTY,
    **full_models.MODELS,
}
# The fault is planted in TensorRT, for want of a plugin that has it.
PLANTED = {
    "writes-nothing": faults.WRITES_NOTHING,
    "refuses": faults.REFUSES,
    "logs-an-error": faults.LOGS_AN_ERROR,
    "crashes": faults.CRASHES,
    "overruns": faults.OVERRUNS,
    "keeps-state": faults.KEEPS_STATE,
    "wrong-when-specialized": faults.WRONG_WHEN_SPECIALIZED,
    "crashes-at-three": faults.CRASHES_AT_THREE,
    "waits": faults.WAITS,
    "escapes-the-graph": faults.ESCAPES_THE_GRAPH,
    "shares-an-input": faults.SHARES_AN_INPUT,
    "data-dependent": faults.DATA_DEPENDENT,
}
MODELS |= dict.fromkeys(PLANTED, zoo.relu())
MODELS["detector-without-plugin"] = MODELS["detector"]
PLANTED["detector-without-plugin"] = faults.NO_NMS_PLUGIN
