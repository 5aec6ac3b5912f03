"""Measured envelopes, against models that really compute in FP16. No GPU is needed."""

import struct

import numpy as np
import onnx
import pytest
from support.values import normal, weights
from support.zoo import Spec

from pytest_trt.facts.expectations import OutputSettings
from pytest_trt.facts.precision import Rounding
from pytest_trt.files.arrays import Envelopes, Expected
from pytest_trt.files.calibration import read_scales
from pytest_trt.graph.reference.model import CpuModel
from pytest_trt.rules.tolerance.closeness import Standard, compare
from pytest_trt.runtime.dtypes import numpy_dtype

X = normal((64, 128))
W = weights((128, 128))  # As `Spec` makes it.
DENSE = "m = MatMul(x, w) r = Relu(m) y = MatMul(r, w)"


def half(values):
    return np.asarray(values).astype(np.float16).astype(np.float32)


def dense(x=X, first=W):
    """What an FP16 engine of DENSE computes."""
    return half(np.maximum(half(half(x) @ half(first)), 0) @ half(W))


@pytest.fixture
def judge(tmp_path):
    """Return how close each of `actual` is to what a graph gives for x."""

    def run(body, actual, precision="FP16", x=X, settings=None, opset=17):
        outputs = ", ".join(
            f"{'float' if a.dtype.kind == 'f' else 'int64'}[] {n}" for n, a in actual.items()
        )
        graph = f"(float{list(x.shape)} x) => ({outputs}) {{ {body} }}"
        model = CpuModel(Spec(graph, opset=opset, weights=W.shape).save(tmp_path / "m.onnx"), ())
        envelopes = model.measure({"x": x}, Rounding(precision), settings or {})
        standard = Standard(precision, settings or {}, envelopes=envelopes)
        return list(compare(actual, model.exact({"x": x}).outputs, standard))

    return run


def faults(results):
    return [each.name + each.fault for each in results if each.fault]


def test_real_rounding_is_within_an_envelope(judge):
    (result,) = judge(DENSE, {"y": dense()})
    assert (result.fault, result.vague) == ("", False)
    assert 0.1 < result.envelopes < 1


def changed(array, index, factor):
    copy = array.copy()
    copy[index] *= factor
    return copy


@pytest.mark.parametrize(
    ("actual", "where"),
    [
        (dense(first=W * 1.01), " envelopes, where 3"),
        (changed(dense(), (..., 5), 1.02), " at index 5 of axis 1, where 6"),
        (changed(dense(), 7, 1.015), " at index 7 of axis 0, where 6"),
        (changed(dense(), np.unravel_index(dense().argmax(), X.shape), 1.03), " in one element"),
        (changed(dense(), (3, 3), np.nan), " in 1 of 8,192 elements"),
    ],
)
def test_a_fault_of_the_whole_a_slice_or_an_element(judge, actual, where):
    (fault,) = faults(judge(DENSE, {"y": actual}))
    assert where in fault


@pytest.mark.parametrize(
    ("actual", "expected"),
    [([640, 480, -1, 4.5], [640, 480, 2, 1.5]), ([5000, -20, 30], [5000, 3, 7])],
)
@pytest.mark.parametrize("precision", ["FP32", "FP16"])
def test_large_values_do_not_excuse_small_ones(judge, actual, expected, precision):
    actual, expected = np.float32(actual), np.float32(expected)
    assert faults(judge("y = Abs(x)", {"y": actual}, precision, expected))
    assert faults(compare({"y": actual}, {"y": expected}, Standard(precision)))


def test_fp32_allows_for_tf32_in_products_and_nowhere_else(judge):
    assert faults(judge("y = MatMul(x, w)", {"y": half(X) @ half(W)}, "FP32")) == []
    assert faults(judge("y = Exp(x)", {"y": np.exp(half(X))}, "FP32"))
    assert faults(judge("y = Exp(x)", {"y": half(np.exp(half(X)))})) == []


def test_fp32_allows_for_kernels_that_truncate(tmp_path):
    def cut(values):
        return (np.float32(values).view(np.uint32) & 0xFFFFE000).view(np.float32)

    body = "a = MatMul(x, w) b = MatMul(a, w) c = MatMul(b, w) d = MatMul(c, w) y = MatMul(d, w)"
    spec = Spec(f"(float[64,128] x) => (float[] y) {{ {body} }}", weights=W.shape)
    model, actual = CpuModel(spec.save(tmp_path / "m.onnx"), ()), X
    for _ in range(5):
        actual = cut(actual) @ cut(W)
    for truncating in (True, False):
        envelopes = model.measure({"x": X}, Rounding("FP32", truncating), {})
        standard = Standard("FP32", envelopes=envelopes)
        found = faults(compare({"y": actual}, model.exact({"x": X}).outputs, standard))
        assert bool(found) != truncating


def test_int8_allows_for_its_steps(judge):
    def steps(values):
        size = abs(values).max() / 127
        return np.round(values / size) * size

    actual = {"y": np.maximum(steps(X) @ steps(W), 0)}
    assert faults(judge("m = MatMul(x, w) y = Relu(m)", actual, "INT8")) == []
    assert faults(judge("m = MatMul(x, w) y = Relu(m)", actual, "FP16"))
    assert faults(judge("m = MatMul(x, w) y = Relu(m)", {"y": actual["y"] * 1.5}, "INT8"))


def test_int8_takes_the_steps_of_a_calibration_cache(tmp_path):
    """The calibration data was 20 times as large as these inputs."""
    scale = np.float32(20 * abs(X).max() / 127)
    text = (
        f"TRT-8503-MinMaxCalibration\nx: {struct.pack('>f', scale).hex()}\nbad line\nnothing: 0\n"
    )
    (tmp_path / "cache").write_text(text, "utf-8-sig", newline="\r\n")
    assert read_scales(tmp_path / "cache") == {"x": scale}
    spec = Spec("(float[64,128] x) => (float[] y) { y = MatMul(x, w) }", weights=W.shape)
    model, actual = CpuModel(spec.save(tmp_path / "m.onnx"), ()), np.round(X / scale) * scale @ W
    for scales in ({"x": float(scale)}, {}):
        envelopes = model.measure({"x": X}, Rounding("INT8", scales=scales), {})
        found = faults(compare({"y": actual}, {"y": X @ W}, Standard("INT8", envelopes=envelopes)))
        assert bool(found) != bool(scales)


def test_what_a_relu_held_at_zero_may_come_out_a_little_above(judge):
    for seed in range(5):
        x = normal((512, 128), seed)
        actual = {"y": half(np.maximum(half(x) @ half(W), 0))}
        assert faults(judge("m = MatMul(x, w) y = Relu(m)", actual, x=x)) == []


@pytest.mark.parametrize("mask", [-1e4, -1e9, -3.4e38])
def test_masked_logits_hide_nothing(judge, mask):
    body = (
        f"m = MatMul(x, w) z = Constant<value = float {{0.7}}>()"
        f" k = Constant<value = float {{{mask}}}>()"
        " low = Less(x, z) f = Cast<to = 1>(low) e = Mul(f, k) y = Add(m, e)"
    )
    x = np.round(X * 2) / 2
    exact = half(x) @ half(W) + np.float32(mask) * (x < 0.7)
    assert faults(judge(body, {"y": exact}, x=x)) == []
    assert faults(judge(body, {"y": exact + 0.05}, x=x))


def test_an_envelope_that_proves_nothing_says_so(judge):
    body = "k = Constant<value = float {3000}>() s = Add(x, k) a = Abs(s) y = Sub(a, k)"
    (result,) = judge(body, {"y": half(X + 3000) - 3000})
    assert (result.fault, result.vague) == ("", True)


@pytest.mark.parametrize(
    ("actual", "expected", "vague"),
    [(0.07, -0.07, True), (0.07, 0, True), (0.071, 0.07, False), (1e-6, 0, False)],
)
def test_a_wide_envelope_passes_only_what_is_close_anyway(actual, expected, vague):
    actual, expected = (np.full(4, value, "f") for value in (actual, expected))
    standard = Standard("FP16", envelopes=Envelopes("FP16", {"y": np.ones(4, "f")}))
    (result,) = compare({"y": actual}, {"y": expected}, standard)
    assert (result.fault, result.vague) == ("", vague)


def test_one_field_that_is_far_off_is_not_hidden_by_the_others():
    expected = np.tile(np.float32([100, 200, -0.07]), (16, 1))
    standard = Standard("FP16", envelopes=Envelopes("FP16", {"y": np.ones((16, 3), "f")}))
    (result,) = compare({"y": abs(expected)}, {"y": expected}, standard)
    assert (result.fault, result.vague) == ("", True)


def test_a_bf16_model_with_q_dq_nodes_rounds_as_bf16_does(tmp_path):
    def narrow(values):
        return values.astype(numpy_dtype("BF16")).astype(np.float32)

    body = (
        "s = Constant<value = float {0.03125}>() z = Constant<value = int8 {0}>()"
        " q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) h = Cast<to = 16>(d)"
        " v = Cast<to = 16>(w) m = MatMul(h, v) r = Relu(m) n = MatMul(r, v) y = Cast<to = 1>(n)"
    )
    spec = Spec(f"(float[64,128] x) => (float[] y) {{ {body} }}", weights=W.shape)
    model = CpuModel(spec.save(tmp_path / "m.onnx"), ())
    exact, steps = model.exact({"x": X}), np.clip(np.round(X * 32), -128, 127) / 32
    actual = narrow(np.maximum(narrow(narrow(steps) @ narrow(W)), 0) @ narrow(W))
    envelopes = model.measure({"x": X}, Rounding(exact.precision), {})
    (result,) = compare({"y": actual}, exact.outputs, Standard("INT8", envelopes=envelopes))
    assert (result.fault, 0.1 < result.envelopes < 1) == ("", True)


@pytest.mark.parametrize("off", [1, 1.001, 1.002, 1.004, 1.01])
def test_quick_envelopes_clear_a_healthy_output_and_none_that_would_fail(tmp_path, off):
    spec = Spec(f"(float[N,128] x) => (float[] y) {{ {DENSE} }}", weights=W.shape)
    model, actual = CpuModel(spec.save(tmp_path / "m.onnx"), ()), {"y": dense(first=W * off)}
    whole = model.exact({"x": X}).outputs
    quick = model.measure({"x": X}, Rounding("FP16", quick=True), {})
    full = model.measure({"x": X}, Rounding("FP16"), {})
    (first,), (second,) = (
        compare(actual, whole, Standard("FP16", envelopes=e)) for e in (quick, full)
    )
    assert first.load > 1.5 * second.load
    assert off > 1 or not first.fault


def test_a_softmax_is_verified_though_most_of_it_is_next_to_zero(judge):
    body = "k = Constant<value = float {8}>() m = MatMul(x, w) s = Mul(m, k) y = Softmax(s)"
    powers = np.exp(8 * half(half(X) @ half(W)))
    (result,) = judge(body, {"y": half(powers / powers.sum(1, keepdims=True))})
    assert (result.fault, result.vague) == ("", False)


def test_a_tolerance_of_the_users_own_wins(judge):
    loose, tight = ({"y": OutputSettings(absolute=limit)} for limit in (1, 1e-6))
    assert faults(judge(DENSE, {"y": dense() * 1.1}, settings=loose)) == []
    assert faults(judge(DENSE, {"y": dense()}, settings=tight))
    spiked = changed(dense(), (0, slice(4)), 9)
    assert faults(judge(DENSE, {"y": spiked}, settings={"y": OutputSettings(outliers=0.001)})) == []


@pytest.mark.parametrize("opset", [7, 9, 11, 13, 18, 21])
@pytest.mark.parametrize("precision", ["FP16", "INT8"])
def test_any_opset(judge, opset, precision):
    assert faults(judge(DENSE, {"y": dense()}, precision, opset=opset)) == []
    assert faults(judge(DENSE, {"y": -dense()}, precision, opset=opset))


def test_doubles_and_declared_shapes_that_are_out_of_date(tmp_path):
    graph = (
        "(float[64,128] x) => (float[1,1] y) <double[9] d> { d = Cast<to = 11>(x)"
        " v = Cast<to = 11>(w) m = MatMul(d, v) r = Relu(m) n = MatMul(r, v) y = Cast<to = 1>(n) }"
    )
    model = CpuModel(Spec(graph, weights=W.shape).save(tmp_path / "m.onnx"), ())
    standard = Standard("FP16", envelopes=model.measure({"x": X}, Rounding("FP16"), {}))
    assert faults(compare({"y": dense()}, model.exact({"x": X}).outputs, standard)) == []


def test_a_branch_rounds_too(judge):
    branch = f"g () => (float[] y) {{ {DENSE} }}"
    branches = f"<then_branch = {branch}, else_branch = {branch}>"
    body = f"c = Constant<value = bool {{1}}>() z = If {branches} (c)"
    assert faults(judge(body, {"z": dense()})) == []


class TestDecisions:
    ROWS = normal((4064, 128))[len(X) :]

    def test_an_argmax_may_flip_at_a_tie_and_nowhere_else(self, judge):
        body = f"{DENSE} best = ArgMax<axis = 1, keepdims = 0>(y)"
        best = dense(self.ROWS).argmax(1)
        assert (best != (np.maximum(self.ROWS @ W, 0) @ W).argmax(1)).any()
        assert faults(judge(body, {"best": best}, x=self.ROWS)) == []
        assert faults(judge(body, {"best": changed(best, slice(9), 0)}, x=self.ROWS))

    def test_what_can_flip_may_not_jump_much_further_than_rounding_takes_it(self, judge):
        body = (
            "k = Constant<value = float {300}>() m = MatMul(x, w) s = Mul(m, k) y = Cast<to = 7>(s)"
        )
        actual = half(half(half(X) @ half(W)) * 300).astype(np.int64)
        assert [(each.fault, each.vague) for each in judge(body, {"y": actual})] == [("", False)]
        assert faults(judge(body, {"y": 0 * actual}))

    def test_a_size_that_rounding_decides_is_not_verified(self, judge):
        body = f"{DENSE} z = Constant<value = float {{0}}>() g = Greater(y, z) found = NonZero(g)"
        (result,) = judge(body, {"found": np.zeros((2, 5), np.int64)}, x=self.ROWS)
        assert (result.fault, result.resized) == ("", True)

    def test_a_top_k_may_reorder_near_equal_scores(self, judge):
        body = f"{DENSE} k = Constant<value = int64[1] {{5}}>() values, top = TopK(y, k)"
        top = np.argsort(-dense(self.ROWS), kind="stable")[:, :5]
        assert (top != np.argsort(-(np.maximum(self.ROWS @ W, 0) @ W))[:, :5]).any()
        assert faults(judge(body, {"top": top}, x=self.ROWS)) == []
        assert faults(judge(body, {"top": top[:, ::-1]}, x=self.ROWS))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_narrow_model_is_run_in_fp32(tmp_path, dtype):
    body = f"h = Cast<to = {getattr(onnx.TensorProto, dtype.upper())}>(x) s = Mul(h, h)"
    graph = f"(float[2] x) => (float[2] y) {{ {body} y = Cast<to = 1>(s) }}"
    expected = CpuModel(Spec(graph).save(tmp_path / "m.onnx"), ()).exact(
        {"x": np.float32([1001, 3])}
    )
    assert expected.outputs["y"].tolist() == [1002001, 9]
    assert expected.precision == {"float16": "FP16", "bfloat16": "BF16"}[dtype]


def test_external_weights_and_nodes_out_of_order(tmp_path):
    model = onnx.load(
        Spec(f"(float[64,128] x) => (float[] y) {{ {DENSE} }}", weights=W.shape).save(
            tmp_path / "m.onnx"
        )
    )
    model.graph.node.reverse()
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="größe.bin")
    loaded = CpuModel(tmp_path / "m.onnx", ())
    standard = Standard("FP16", envelopes=loaded.measure({"x": X}, Rounding("FP16"), {}))
    (result,) = compare({"y": dense()}, loaded.exact({"x": X}).outputs, standard)
    assert 0.1 < result.envelopes < 1


def test_envelopes_are_stored_whole_and_are_the_same_each_time(tmp_path):
    path = Spec(f"(float[64,128] x) => (float[] y) {{ {DENSE} }}", weights=W.shape).save(
        tmp_path / "m.onnx"
    )
    first, second = (
        Expected(
            {"y": X}, "digest", "FP16", CpuModel(path, ()).measure({"x": X}, Rounding("FP16"), {})
        ).dump()
        for _ in range(2)
    )
    (tmp_path / "g.npz").write_bytes(first)
    stored = Expected.read(tmp_path / "g.npz")
    assert (list(stored.outputs), stored.dump(), second) == (["y"], first, first)


def test_an_index_that_goes_through_fp16_is_rounded_as_the_model_says(tmp_path):
    graph = "(int64[2] x) => (int64[2] y) { h = Cast<to = 10>(x) y = Cast<to = 7>(h) }"
    model = CpuModel(Spec(graph).save(tmp_path / "m.onnx"), ())
    assert model.exact({"x": np.int64([7, 19999])}).outputs["y"].tolist() == [7, 20000]
