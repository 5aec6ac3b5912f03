"""Tests as a user would write them. test_fixtures_on_gpu.py runs them against the zoo's models."""

import importlib
import json

import ml_dtypes
import numpy as np
import pytest
from support import zoo

from pytest_trt import (
    UNKNOWN,
    InputError,
    RunError,
    UnsupportedError,
    assert_bindings,
    assert_ready,
)


def ramp(*shape, dtype=np.float32):
    return (np.arange(np.prod(shape)) - 4).reshape(shape).astype(dtype)


def tensorrt_of(engine):
    return importlib.import_module(engine.bindings.line.split()[0])


def widest_integer(context):
    """TensorRT 8 turns a model's INT64 into INT32."""
    return np.int64 if hasattr(tensorrt_of(context.engine), "int64") else np.int32


@pytest.mark.trt("relu")
class TestRelu:
    def test_values(self, trt_context):
        for x in (ramp(4, 3), ramp(1, 3), ramp(3, 2).T):
            np.testing.assert_array_equal(trt_context.run(x=x)["y"], np.maximum(x, 0))

    @pytest.mark.parametrize(
        ("arrays", "message"),
        [
            ({"x": np.ones((2, 3))}, "x is float32, and the array is float64"),
            ({"x": ramp(5, 3)}, r"has shape \[5, 3\]"),
            ({"x": ramp(3)}, r"has shape \[3\]"),
            ({"x": [[1.0, 2.0, 3.0]]}, "not a list"),
            ({"X": ramp(2, 3)}, "Did you mean x"),
            ({}, "lacks x"),
        ],
    )
    def test_refusals(self, trt_context, arrays, message):
        with pytest.raises(InputError, match=message):
            trt_context.run(arrays)

    def test_readiness(self, trt_context):
        assert trt_context.readiness().missing == {"x": ("shape", "address"), "y": ("address",)}
        with pytest.raises(AssertionError, match="lacks shape and address"):
            assert_ready(trt_context)
        with pytest.raises(RunError, match="not ready"):
            trt_context.execute()
        trt_context.bind(x=ramp(2, 3))
        assert_ready(trt_context)
        assert trt_context.binding_report().is_ready_for_enqueue

    def test_report(self, trt_engine, trt_binding_report, trt_device):
        assert trt_engine.bindings == trt_binding_report
        assert trt_engine.raw.num_io_tensors == 2
        assert_bindings(trt_engine, inputs={"x": (np.float32, [-1, 3])})
        assert trt_device.total_memory > 1 << 30

    def test_diagnostics(self, trt_engine, trt_context):
        trt = tensorrt_of(trt_engine)
        before = trt_context.diagnostics()
        assert (before.has_debug_listener, before.has_profiler) == (False, False)
        assert (before.is_output_tensor_address_set, before.last_operation) == (False, None)
        assert before.nvtx_verbosity == "LAYER_NAMES_ONLY"

        class Profiler(trt.IProfiler):
            def report_layer_time(self, name, milliseconds):
                pass

        trt_context.raw.profiler = Profiler()
        trt_context.run(x=ramp(2, 3))
        after = trt_context.diagnostics("y")
        assert (after.has_profiler, after.has_python_profiler) == (True, True)
        assert (after.last_operation, after.last_status) == ("execute", "ok")
        assert after.is_output_tensor_address_set is True
        assert after.has_debug_listener is UNKNOWN
        assert json.loads(after.to_json())["has_debug_listener"] == "unknown"
        assert after.diagnostic_count >= 1

        trt_context.raw.profiler = trt.Profiler()
        assert trt_context.diagnostics().has_python_profiler is False
        if hasattr(trt, "IDebugListener"):
            listener = type("Listener", (trt.IDebugListener,), {})()
            trt_context.set_debug_listener(listener)
            assert listener in vars(trt_context).values()  # Before 10.12, nothing else holds it.
            assert trt_context.diagnostics().has_debug_listener is True
        else:
            with pytest.raises(UnsupportedError, match=r"needs TensorRT 10\.0"):
                trt_context.set_debug_listener(object())


@pytest.mark.trt("two-profiles")
class TestProfiles:
    @pytest.mark.trt(profile=1)
    def test_the_marker_picks_one(self, trt_context, trt_binding_report):
        assert trt_binding_report.profile_index == trt_context.profile == 1
        assert trt_context.run(x=ramp(9, 3))["y"].shape == (9, 3)

    def test_a_shape_of_another_profile(self, trt_context):
        with pytest.raises(InputError, match="Profile 1 takes it"):
            trt_context.run(x=ramp(9, 3))
        trt_context.raw.set_input_shape("x", (9, 3))  # Which TensorRT itself may accept.
        assert trt_context.readiness().missing["x"][0].startswith("shape")
        trt_context.select_profile(1)
        assert trt_context.run(x=ramp(9, 3))["y"].shape == (9, 3)


@pytest.mark.trt("shared-dimension")
def test_inputs_that_disagree(trt_context):
    with pytest.raises(RunError, match="contradict"):
        trt_context.run(x=ramp(2, 3), z=ramp(3, 3))
    assert trt_context.readiness().errors
    assert trt_context.diagnostics().last_status == "failed"
    np.testing.assert_array_equal(trt_context.run(x=ramp(2, 3), z=ramp(2, 3))["y"], ramp(2, 3) * 2)


@pytest.mark.trt("types")
def test_types(trt_context):
    types = np.float16, np.int32, widest_integer(trt_context), np.bool_, np.uint8
    given = {name: np.arange(4).astype(dtype) for name, dtype in zip("hilmu", types, strict=True)}
    outputs = trt_context.run(given)
    assert [output.dtype for output in outputs.values()] == list(types)
    negated = [0, -1, -2, -3]
    expected = [negated, negated, negated, [1, 0, 0, 0], [0, 2, 4, 6]]
    assert [output.astype(float).tolist() for output in outputs.values()] == expected


@pytest.mark.trt("bfloat16")
def test_bfloat16(trt_context):
    y = trt_context.run(x=np.arange(4).astype(ml_dtypes.bfloat16))["y"]
    assert (y.dtype, y.astype(float).tolist()) == (ml_dtypes.bfloat16, [0, 2, 4, 6])


@pytest.mark.trt("shape-tensor")
def test_shape_tensor(trt_context):
    integer = widest_integer(trt_context)
    trt_context.bind(x=np.array([7], np.float32))
    assert trt_context.readiness().missing["size"] == ("values",)
    trt_context.bind(size=np.array([3, 2], integer))
    np.testing.assert_array_equal(trt_context.execute()["y"], np.full((3, 2), 7))
    with pytest.raises(InputError, match=r"has values \[9, 2\]"):
        trt_context.bind(size=np.array([9, 2], integer))


@pytest.mark.trt("scalar")
def test_scalar(trt_context):
    y = trt_context.run(x=np.float32(9), unused=ramp(2))["y"]
    assert (y.shape, y) == ((), 3)


@pytest.mark.trt("empty-batch")
def test_empty(trt_context):
    assert trt_context.run(x=ramp(0, 3))["y"].shape == (0, 3)


@pytest.mark.trt("aliased")
def test_aliased(trt_context):
    cache, update = ramp(2, 2, 8, 4), np.full((2, 2, 1, 4), 999, np.float32)
    new = trt_context.run(cache=cache, update=update, at=np.array([1, 5], np.int32))["new"]
    cache[0, :, 1] = cache[1, :, 5] = 999
    np.testing.assert_array_equal(new, cache)


@pytest.mark.trt("chw2")
@pytest.mark.trt("chw4")
@pytest.mark.trt("hwc8")
@pytest.mark.trt("chw32")
@pytest.mark.trt("hwc")
def test_formats(trt_context, request):
    name = trt_context.engine.path.stem
    if name in ("chw4", "hwc8") and "rtx" in trt_context.engine.bindings.line:
        reason = "TensorRT-RTX 1.4 reads 5 channels as if they had no padding; see docs/support.md"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
    dtype = np.float16 if zoo.FORMATS[name] == "float16" else np.float32
    x, z = ramp(3, 5, 4, 3, dtype=dtype), ramp(1, 5, 4, 3, dtype=dtype)
    assert trt_context.binding_report().tensor("x").format == name.upper()
    outputs = trt_context.run(x=x, z=z)
    np.testing.assert_array_equal(outputs["y"], -x)
    np.testing.assert_array_equal(outputs["v"], x + z)
