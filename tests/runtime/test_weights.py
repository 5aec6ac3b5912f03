"""An ONNX model's weights: NaN in them, and external data that is not whole."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper
from support import zoo
from support.machine import needs_rtx
from support.weights import save, save_external, weights

from pytest_trt.facts.build import NanWeights
from pytest_trt.runtime.weights import nan_weights

ONNX = ("--trt-onnx=m.onnx", "--trt-gpu=optional", "--trt-update")
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 64\n"


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize(
    "dtype",
    [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
    + [getattr(ml_dtypes, f"float8_{name}") for name in ("e4m3fn", "e5m2")],
)
def test_nan_is_counted_in_every_type_and_encoding(tmp_path, dtype, raw):
    width = np.dtype(dtype).itemsize
    bits = np.random.RandomState(0).randint(0, 256, 300_000 * width, np.uint8).view(dtype)
    array = np.concatenate([bits, np.array([np.inf, -np.inf, 0], dtype)])
    tensor = numpy_helper.from_array(array, "w")
    if not raw:
        field = helper.tensor_dtype_to_field(tensor.data_type)
        tensor.ClearField("raw_data")
        getattr(tensor, field).extend((array if width > 2 else array.view(f"u{width}")).tolist())
    with np.errstate(invalid="ignore"):
        expected = NanWeights("w", int(np.isnan(array).sum()), array.size, ("y",))
    assert nan_weights(save(tmp_path / "m.onnx", "y = MatMul(x, w)", tensor)) == (expected,)


ZERO = "z = Constant<value = float {0}>()"
POSITIVE = f"{ZERO} p = Greater(x, z)"
BRANCHES = (
    "c = Constant<value = bool {1}>() y = If(c) <then_branch = a () => (float[4,4] t) { %s },"
    " else_branch = b () => (float[4,4] e) { e = Neg(x) }>"
)


@pytest.mark.parametrize(
    "body",
    [
        "y = Add(x, w)",
        "t = Transpose(w) m = MatMul(x, t) y = Relu(m)",
        "i = Cast<to = 7>(x) y = Gather(w, i)",
        f"m = MatMul(x, w) {POSITIVE} y = Where(p, m, z)",
        f"m = MatMul(x, w) {ZERO} n = IsNaN(m) y = Where(n, z, m)",
        "m = MatMul(x, w) y = ArgMax(m)",
        "m = MatMul(x, w) y = my.Plugin(m)",
        "k = Constant<value_float = nan>() y = Mul(x, k)",
        "k = Constant<value_floats = [1.0, nan]>() y = Mul(x, k)",
        "s = Shape(x) k = ConstantOfShape<value = float[1] {nan}>(s) y = Mul(x, k)",
        BRANCHES % "t = MatMul(x, w)",
        BRANCHES % "k = Constant<value = float[1] {nan}>() t = MatMul(x, k)",
    ],
    ids=range(12),
)
def test_nan_that_the_model_computes_with(tmp_path, body):
    (found,) = nan_weights(save(tmp_path / "m.onnx", body))
    assert (found.name, found.nan, found.outputs) == ("k" if "k =" in body else "w", 1, ("y",))


@pytest.mark.parametrize(
    "body",
    [
        "y = Relu(x)",
        "unused = MatMul(x, w) y = Relu(x)",
        "m = MatMul(x, w) s = Shape(m) y = Reshape(x, s)",
        "y = CastLike(x, w)",
        f"{POSITIVE} y = Where(p, x, w)",
        f"m = Mul(x, w) {ZERO} n = IsNaN(m) c = Where(n, z, m) y = MatMul(c, x)",
        "e = Equal(x, w) y = Cast<to = 1>(e)",
        f"i = {zoo.INT % 0} r = Gather(w, i) y = Add(x, r)",
        "y = my.Plugin(x, w)",
        "k = Constant<value = float[4] {0, -inf, -inf, inf}>() a = Add(x, k) y = Softmax(a)",
        BRANCHES % "t = Identity(w)",
    ],
    ids=range(11),
)
def test_nan_and_infinity_that_a_healthy_model_holds(tmp_path, body):
    assert nan_weights(save(tmp_path / "m.onnx", body)) == ()


@needs_rtx
class TestGate:
    def test_nan_fails_the_build_check_also_from_the_cache(self, pytester, gate, command):
        save(pytester.path / "m.onnx")
        for _ in range(2):
            verdict = gate(*ONNX, "--trt-save=out")
            assert verdict.errors == ["weights-not-finite"]
            assert (verdict.ids("failed"), verdict.data["saved"]) == (["m.onnx::build"], [])
        assert verdict.data["checks"][1]["note"].startswith("found in the cache")
        assert "w holds 1 NaN in 16 elements, and the model computes y from it" in verdict.output
        assert command("inspect", "m.onnx").errors == ["weights-not-finite"]
        (pytester.path / "pytest-trt.toml").write_text("models.m.outputs.y.non-finite = true")
        assert gate(*ONNX).status == 0

    def test_many_such_weights_are_one_finding(self, pytester, gate):
        tensors = (numpy_helper.from_array(weights(), name) for name in "wb")
        save(pytester.path / "m.onnx", "m = MatMul(x, w) y = Add(m, b)", *tensors)
        verdict = gate(*ONNX)
        assert (verdict.errors, "NaN in b too" in verdict.output) == (["weights-not-finite"], True)

    def test_nan_in_external_data_alone(self, pytester, gate):
        data = save_external(pytester.path / "m.onnx", weights(-np.inf))
        assert gate(*ONNX).status == 0
        data.write_bytes(weights().tobytes())
        assert gate(*ONNX).errors == ["weights-not-finite"]

    def test_external_data_that_is_not_whole(self, pytester, gate):
        data = save_external(pytester.path / "m.onnx", weights(1))
        assert gate(*ONNX).status == 0
        for content, rule, words in [
            # It is longer than the weights, so TensorRT would take it for them.
            (POINTER, "file-lfs-pointer", "'poids é.bin', which is a Git LFS pointer"),
            (bytes(63), "file-truncated", "has 63 bytes. The model needs 64"),
            (b"", "file-truncated", "has 0 bytes"),
            (None, "file-unreadable", "is missing"),
        ]:
            data.unlink() if content is None else data.write_bytes(content)
            verdict = gate(*ONNX)
            assert (verdict.errors, words in verdict.output) == ([rule], True)

    def test_the_builder_fixture_names_a_pointer_too(self, pytester):
        save_external(pytester.path / "m.onnx", weights(1)).write_bytes(POINTER)
        pytester.makepyfile("def test_it(trt_builder): trt_builder.build('m.onnx')")
        result = pytester.runpytest_subprocess("--trt-gpu=optional")
        result.stdout.fnmatch_lines(["E*RunError*which is a Git LFS pointer.", "E*git lfs pull*"])
