"""What is recorded of a real TensorRT. TensorRT-RTX builds real plans with no GPU."""

from pathlib import Path

import onnx
import pytest
from support.commands import builder, record
from support.machine import needs_rtx
from support.zoo import Spec

from pytest_trt.files.headers import read_header

pytestmark = needs_rtx
BUILT = "builder.build_serialized_network(network, config)"


def recorded(team, *steps, then="true", **keywords):
    team.write("build.py", builder(*steps, module="tensorrt_rtx", **keywords))
    return record(team, f"python build.py && {then}")[1]


def test_the_real_plan_is_written_and_its_settings_are_known(team):
    build = recorded(
        team,
        "config.clear_flag(trt.BuilderFlag.TF32)",
        "config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, pool_size=1 << 28)",
        "config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED",
    )
    assert read_header(team.path / "m.engine").rtx
    assert build.settings == {
        "flags": ("-TF32",),
        "workspace_limit": 1 << 28,
        "profiling_verbosity": "DETAILED",
    }
    assert build.options.profiles[0]["x"].max == (8, 4)


def test_of_two_builds_the_one_in_the_file_counts_also_behind_metadata(team):
    save = f"""
        first = {BUILT}
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
        {BUILT}
        open('m.engine', 'wb').write(b'\\2\\0\\0\\0{{}}' + bytes(first))
    """
    assert recorded(team, save=save).settings == {}


def test_a_plan_from_elsewhere_is_no_recorded_build(team):
    assert recorded(team, then="echo more >> m.engine") is None


def test_bytes_are_traced_to_their_file(team):
    build = recorded(team, parse="assert parser.parse(open('m.onnx', 'rb').read())")
    assert build.model == str(team.path / "m.onnx")


@pytest.mark.parametrize("then", ["rm m.onnx m.data", "echo >> m.data", "echo > m.onnx"])
def test_a_model_that_the_command_does_not_leave_is_kept_with_its_weights(team, then):
    path = Spec("(float[N,4] x) => (float[N,4] y) { y = MatMul(x, w) }", weights=(4, 4)).save(
        team.path / "m.onnx"
    )
    whole = onnx.load(path)
    onnx.save(
        onnx.load(path), path, save_as_external_data=True, location="m.data", size_threshold=0
    )
    kept = Path(recorded(team, then=then).model)
    assert kept != path
    assert onnx.load(kept).graph.initializer[0].raw_data == whole.graph.initializer[0].raw_data


def test_a_network_that_was_changed_is_not_its_model(team):
    build = recorded(team, "network.get_output(0).name = 'scores'")
    assert build.onnx == str(team.path / "m.onnx")
    assert build.model is None
