"""`import tensorrt`, with no GPU."""

import glob
import subprocess
from pathlib import Path

import pytest
from support.commands import SAVE, builder, tensors
from support.machine import needs_rtx
from support.zoo import Spec

from pytest_trt.catalog.api import full_version, names_in
from pytest_trt.recorder import inside

NAMES = {
    "trt.BuilderFlag.FP16": ("10.3", "11.4"),
    "trt.BuilderFlag.BF16": ("10.0", "8.6"),
    "trt.int64": ("10.8", "8.5"),
    "trt.IInt8EntropyCalibrator2": ("10.16", "11.4"),
    "builder.build_engine": ("8.6", "10.0"),
    "config.max_workspace_size = 1": ("8.5", "10.3"),
    "config.builder_optimization_level = 3": ("8.6", "8.5"),
    "network.add_fully_connected": ("8.6", "10.3"),
    "network.get_layer(0).precision": ("10.3", "11.4"),
}
PLUGIN = Spec(
    "(float[N,4] x) => (float[N,4] y) { y = Warp(x) }",
)


@pytest.mark.parametrize(
    ("target", "version"),
    [(None, "10.16.1.11"), ("1.4", "10.16.1.11"), ("8.x", "8.6.1"), ("10.5", "10.5.0")],
)
def test_the_version_that_stands_for_a_target(target, version):
    assert full_version(target) == version


def test_a_release_that_is_not_listed_has_the_names_of_both_its_neighbours():
    assert names_in("10.5.0").keys() == names_in("10.3.0").keys() | names_in("10.8.0").keys()
    assert "BuilderFlag.FP16" not in names_in("11.0.0")


def test_python_3_8_can_read_what_runs_inside_a_command():
    pythons = glob.glob(str(Path.home() / ".pyenv/versions/3.8.*/bin/python"))
    if not pythons:
        pytest.skip("needs Python 3.8")
    program = "import inside.recording, inside.startup"
    subprocess.run(
        [pythons[0], "-B", "-c", program], cwd=Path(inside.__file__).parents[1], check=True
    )


@needs_rtx
class TestInACommand:
    @pytest.mark.parametrize("code", NAMES)
    def test_a_name_fails_where_the_target_lacks_it(self, team, code):
        has, lacks = NAMES[code]
        assert team.snapshot_of(code, target=has)["profile_count"] == 1
        team.configure("python build.py", f'target.tensorrt = "{lacks}"')
        finding = team.run().finding("command-failed")
        assert finding["log"][-1].startswith("AttributeError")
        assert f"the names of TensorRT {lacks}" in finding["message"]

    def test_the_version_is_the_targets(self, team):
        both = "trt.__version__, __import__('importlib.metadata').metadata.version('tensorrt')"
        team.snapshot_of(f"open('version', 'w').write(str(({both})))", target="10.3")
        assert (team.path / "version").read_text() == "('10.3.0', '10.3.0')"

    def test_what_rtx_lacks_is_recorded(self, team):
        steps = """
            class Calibrator(trt.IInt8EntropyCalibrator2):
                def __init__(self):
                    trt.IInt8EntropyCalibrator2.__init__(self)
            config.flags |= 1 << int(trt.BuilderFlag.INT8)
            config.int8_calibrator = Calibrator()
            config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
            config.hardware_compatibility_level = trt.HardwareCompatibilityLevel.AMPERE_PLUS
            cudnn = 1 << int(trt.TacticSource.CUDNN)
            config.set_tactic_sources(config.get_tactic_sources() | cudnn)
            for layer in network:
                layer.precision = trt.float32
        """
        assert team.snapshot_of(steps)["builder_config"] == {
            "flags": ["+INT8", "+OBEY_PRECISION_CONSTRAINTS"],
            "tactic_sources": ["+CUDNN"],
            "hardware_compatibility_level": "AMPERE_PLUS",
            "layer_precisions": ["some layers:FLOAT"],
            "int8_scales": "IInt8EntropyCalibrator2",
        }

    def test_types_and_shapes_that_a_script_sets_are_in_the_contract(self, team):
        steps = "network.get_input(0).shape = (3, 4)", "network.get_output(0).dtype = trt.float16"
        snapshot = team.snapshot_of(*steps, profile="")
        assert tensors(snapshot, "shape") == {"x": [3, 4], "y": [3, 4]}
        assert tensors(snapshot, "dtype") == {"x": "FLOAT", "y": "HALF"}

    @pytest.mark.parametrize(("target", "dtype"), [("10.3", "INT64"), ("8.6", "INT32")])
    def test_a_network_that_the_script_extends_gives_its_own_bindings(self, team, target, dtype):
        steps = """
            size = network.add_shape(network.get_output(0)).get_output(0)
            size.name = 'size'
            network.mark_output(size)
            builder.build_serialized_network(network, config)
            assert tuple(network.get_input(0).shape) == (-1, 4)
        """
        snapshot = team.snapshot_of(steps, target=target)
        assert tensors(snapshot, "dtype") == {"x": "FLOAT", "y": "FLOAT", "size": dtype}
        assert snapshot["tensors"][1]["profiles"][0]["max"] == [8, 4]

    def test_such_a_network_is_held_to_its_snapshot(self, team):
        rename = "network.get_output(0).name = 'scores'"
        team.snapshot_of(rename)
        assert team.run().errors == []
        team.write("build.py", builder(rename).replace("(8, 4)", "(4, 4)"))
        assert "profile-narrowed" in team.run().errors
        team.write("build.py", builder(rename, profile=""))
        assert team.run().errors == ["build-options-invalid"]

    def test_a_model_that_rtx_cannot_parse_gets_its_bindings_from_the_graph(self, team):
        PLUGIN.save(team.path / "m.onnx")
        team.write("libwarp_plugin.so", "linked to a TensorRT that is not here")
        parse = """
            __import__('ctypes').CDLL('./libwarp_plugin.so')
            assert parser.parse(open('m.onnx', 'rb').read())
            assert network.get_input(0).shape == (-1, 4)
        """
        assert tensors(team.snapshot_of(parse=parse), "shape")["x"] == [-1, 4]

    def test_such_a_model_fails_if_no_plugin_could_explain_it(self, team):
        PLUGIN.save(team.path / "m.onnx")
        assert team.run().errors == ["build-failed"]

    def test_a_file_that_is_no_model_fails_in_the_script(self, team):
        team.write("m.onnx", "<html>")
        assert team.run().errors == ["command-failed"]

    def test_tensorrt_8_needs_an_explicit_batch(self, team):
        team.write("build.py", builder().replace("1 << int(explicit)", "0"))
        team.configure("python build.py", 'target.tensorrt = "8.6"')
        assert "EXPLICIT_BATCH" in team.run().finding("command-failed")["log"][-1]

    def test_polygraphy_calibrates_a_dynamic_model(self, team):
        team.configure(
            "polygraphy convert m.onnx -o m.engine --int8 --calibration-cache c.cache "
            "--trt-min-shapes x:[1,4] --trt-opt-shapes x:[2,4] --trt-max-shapes x:[8,4]"
        )
        assert team.update()["builder_config"]["int8_scales"] == "IInt8EntropyCalibrator2"

    def test_a_timing_cache_keeps_its_bytes(self, team):
        team.write("timing.cache", "timings")
        steps = "config.set_timing_cache(config.create_timing_cache(b'timings'), False)"
        save = f"{SAVE}\nopen('timing.cache', 'wb').write(config.get_timing_cache().serialize())"
        team.snapshot_of(steps, save=save)
        assert (team.path / "timing.cache").read_text() == "timings"

    def test_running_the_engine_needs_a_gpu_and_the_build_counts(self, team):
        load = "trt.Runtime(logger).deserialize_cuda_engine(open('m.engine', 'rb').read())"
        team.snapshot_of(save=f"{SAVE}\n{load}.create_execution_context()")
        gaps = [gap["reason"] for gap in team.run().data["not_verified"]]
        assert any(gap.endswith("for ICudaEngine.create_execution_context") for gap in gaps)

    def test_a_python_without_rtx_is_told_what_to_install(self, team):
        team.configure("python -m venv --without-pip bare && bare/bin/python build.py")
        assert "bare/bin/python lacks" in team.run().finding("tensorrt-missing")["message"]
