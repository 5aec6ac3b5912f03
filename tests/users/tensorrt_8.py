"""What is particular to TensorRT 8, as users' tests meet it."""

import numpy as np
import pytest
from support import zoo
from support.faulty_models import MODELS

from pytest_trt import RunError, UnsupportedError, UsageError, assert_within_budget


@pytest.fixture
def build(trt_builder, tmp_path):
    def run(name, flags=""):
        spec = MODELS[name]
        return trt_builder.build(spec.save(tmp_path / f"{name}.onnx"), f"{spec.flags} {flags}")

    return run


def test_a_profile_serves_one_context_at_a_time(build):
    engine = build("shape-tensor-32", "--profilingVerbosity=detailed").load()
    with engine.create_context() as first:
        with pytest.raises(UnsupportedError, match="one context at a time"):
            engine.create_context()
        with engine.create_context(1) as second:
            y = second.run(x=np.ones(1, np.float32), size=np.array([8, 5], np.int32))["y"]
            assert (y.shape, first.profile) == ((8, 5), 0)
        assert_within_budget(first, precisions={"FP16": "0%"})
    assert engine.create_context().profile == 0


def test_a_data_dependent_output_can_grow_and_shrink(build):
    with build("nonzero").load().create_context() as context, context.guarding():
        for values in ([0] * 6, [0, 1, 0, 2, 0, 0], [1] * 6, [0] * 6):
            x = np.array(values, np.float32)
            np.testing.assert_array_equal(context.run(x=x)["y"], np.nonzero(x))
            assert context.overruns() == ()


@pytest.mark.parametrize(
    ("flags", "release"),
    [
        ("--stronglyTyped", "10.0"),
        ("--bf16", "10.0"),
        ("--stripWeights", "10.0"),
        ("--inputIOFormats=int64:chw", "10.0"),
        ("--maxTactics=4", "10.4"),
    ],
)
def test_a_newer_flag_names_its_release(build, flags, release):
    with pytest.raises(UsageError, match=f"It needs TensorRT {release} or later"):
        build("relu", flags)


def test_int8_with_no_scales(build):
    with pytest.raises(RunError, match="Add --calib=FILE"):
        build("filter-without-scales")


def test_layers_by_name(trt_builder, tmp_path):
    model = zoo.relu().save(tmp_path / "m.onnx")
    with pytest.raises(UsageError, match="No layer is called absent"):
        trt_builder.build(
            model, f"{zoo.BATCH} --precisionConstraints=obey --layerOutputTypes=absent:fp32"
        )
    with pytest.raises(UsageError, match="has to be an INT8 calibration cache"):
        trt_builder.build(model, f"{zoo.BATCH} --int8 --calib={model}")
