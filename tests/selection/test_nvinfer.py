"""An engine that nvinfer builds takes its build from the config."""

import json

import onnx
import pytest
from support import machine, zoo
from support.history import History

TOML = '[models.m]\nonnx = "m.onnx"\ndeepstream = "app/pgie.txt"\n'
FROZEN = zoo.shapes("x:1x3x8x6", "x:8x3x8x6", "x:8x3x8x6")
CACHE = "TRT-8503-EntropyCalibration2\nx: 3c010a14\n"
INT8 = {"network_mode": 1, "int8_calib_file": "c.table"}
DIFFERS = "deepstream-build-differs"


class Pipeline(History):
    def export(self, x="float[N,3,H,W]"):
        zoo.relu("", x).save(self.path / "m.onnx")

    def configure(self, **changes):
        keys = {"batch_size": 8, "network_mode": 2, "infer_dims": "3;8;6", "network_type": 100}
        given = (keys | {"onnx_file": "../m.onnx"} | changes).items()
        lines = (f"{key.replace('_', '-')}={value}" for key, value in given if value is not None)
        self.write("app/pgie.txt", "\n".join(("[property]", *lines)))

    def model(self, build="", more=""):
        self.write("pytest-trt.toml", TOML + (build and f'build = "{build}"\n') + more)

    def run(self, *arguments):
        return self.gate("--trt-gpu=optional", "-k", "build or contract or deepstream", *arguments)

    def check(self):
        return self.run("--trt")

    def update(self):
        return self.run("--trt", "--trt-update")

    @property
    def snapshot(self):
        return json.loads((self.path / "trt-snapshots/m.json").read_text())


@pytest.fixture
def pipeline(pytester, gate, git):
    git("init", "-b", "main")
    pipeline = Pipeline(pytester.path, gate, git)
    pipeline.export(), pipeline.configure(), pipeline.model()
    return pipeline


def test_the_snapshot_has_the_configs_build(pipeline):
    assert pipeline.update().rules() == []
    assert pipeline.snapshot["builder_config"] == {"flags": ["+FP16"]}
    pipeline.model(f"{FROZEN} --fp16")
    assert pipeline.check().rules() == []


@pytest.mark.parametrize(
    ("change", "rule", "remedy"),
    [
        ({"batch_size": 4}, "profile-narrowed", "batch-size=8"),
        ({"batch_size": None}, "dimension-frozen", "batch-size=8"),
        ({"network_mode": 0}, "precision-changed", "network-mode=2"),
        (INT8, "precision-changed", "network-mode=2"),
        ({"strongly_typed": 1}, "precision-changed", "strongly-typed=0"),
        ({"infer_dims": "3;4;6"}, "dimension-changed", "infer-dims=3;8;6"),
        ({"output_io_formats": "y:fp16:chw"}, "dtype-changed", "output-io-formats=y:fp32:chw"),
        (
            {"layer_device_precision": "node_of_y:fp32:gpu"},
            "precision-changed",
            "layer-device-precision=",
        ),
    ],
)
def test_one_change_is_one_finding(pipeline, change, rule, remedy):
    pipeline.write("app/c.table", CACHE)
    pipeline.release("--trt")
    pipeline.configure(**change)
    verdict = pipeline.check()
    assert verdict.rules() == [rule]
    assert f"Write {remedy} in app/pgie.txt" in verdict.finding(rule)["remedy"]
    assert verdict.finding(rule)["file"] == "app/pgie.txt"
    verdict = pipeline.judge("--trt")
    assert verdict.rules() == [rule]
    pipeline.paste(verdict)
    assert pipeline.judge("--trt").status == 0


def test_a_second_input_follows_the_batch(pipeline):
    text = "(float[N,3,8,6] x, float[N,2] z) => (float[N,3,8,6] y, float[N,2] v)"
    zoo.Spec(f"{text} {{ y = Relu(x) v = Neg(z) }}").save(pipeline.path / "m.onnx")
    pipeline.configure(custom_lib_path="l.so")
    pipeline.release("--trt")
    pipeline.configure(custom_lib_path="l.so", batch_size=4)
    assert pipeline.check().rules() == ["profile-narrowed"]
    assert pipeline.judge("--trt").rules() == ["profile-narrowed"]


def test_an_export_that_fixes_the_batch(pipeline):
    pipeline.export("float[8,3,8,6]")
    assert pipeline.update().errors == []
    for size in (4, 16):
        pipeline.configure(batch_size=size)
        verdict = pipeline.check()
        assert verdict.rules() == ["deepstream-batch-mismatch"]
        assert "fixed batch of 8" in verdict.output


def test_the_calibration_file(pipeline):
    pipeline.configure(**INT8)
    assert pipeline.update().errors == ["consumer-file-unverified"]
    assert pipeline.snapshot["builder_config"] == {"flags": ["+FP16"]}
    pipeline.write("app/c.table", CACHE)
    pipeline.release("--trt")
    pipeline.write("app/c.table", f"{CACHE}y: 3c010a15\n")
    assert pipeline.judge("--trt").errors == ["served-contract-changed"]
    (pipeline.path / "app/c.table").unlink()
    verdict = pipeline.run("--trt", "--trt-against=HEAD")
    assert verdict.errors == ["precision-changed"]
    assert "int8-calib-file is c.table, which is not there" in verdict.output
    pipeline.configure(network_mode=1)
    assert pipeline.update().rules("warning") == ["consumer-setting-misleading"]


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"infer_dims": None}, "deepstream-cannot-build"),
        ({"batch_size": "x"}, "consumer-config-invalid"),
        ({"network_mode": 7}, "consumer-config-invalid"),
    ],
)
def test_a_config_that_gives_no_build_writes_no_snapshot(pipeline, change, rule):
    pipeline.configure(**change)
    assert pipeline.update().errors == [rule]
    assert not (pipeline.path / "trt-snapshots/m.json").exists()


@pytest.mark.parametrize(
    ("target", "rule"), [("1", "build-options-invalid"), ("11", "target-lacks-feature")]
)
def test_a_target_with_no_fp16_flag(pipeline, target, rule):
    pipeline.model(more=f'target.tensorrt = "{target}"')
    verdict = pipeline.update()
    assert verdict.errors == [rule]
    assert "app/pgie.txt, line 3: nvinfer builds with FP16" in verdict.output
    assert "drop the flag" not in verdict.output


@pytest.mark.parametrize("target", ["8", "10"])
def test_deepstreams_own_targets(pipeline, target):
    pipeline.model(more=f'target.tensorrt = "{target}"')
    assert pipeline.update().status == 0
    assert pipeline.snapshot["builder_config"] == {"flags": ["+FP16"]}


def test_a_custom_builder_is_a_listed_limit(pipeline):
    pipeline.configure(custom_lib_path="l.so", engine_create_func_name="Make")
    verdict = pipeline.update()
    assert verdict.status == 0
    assert "custom function Make" in verdict.output
    pipeline.model(FROZEN.replace("8x3", "16x3") + " --fp16")
    assert pipeline.update().errors == []
    pipeline.model(FROZEN)
    assert pipeline.update().errors == [DIFFERS]


def test_the_command_builds_with_the_config_that_it_is_given(pipeline, command):
    (pipeline.path / "pytest-trt.toml").unlink()
    verdict = command("deepstream", "check", "app/pgie.txt", "m.onnx")
    assert verdict.status == 0
    pipeline.configure(infer_dims=None)
    verdict = command("deepstream", "check", "app/pgie.txt", "m.onnx")
    assert verdict.errors == ["deepstream-cannot-build"]


class TestCopiedFlags:
    @pytest.mark.parametrize(
        ("flags", "change", "words"),
        [
            ("", {}, "flags: the default was checked, and nvinfer has +FP16"),
            ("--fp16", {"batch_size": 4}, "nvinfer has [1, 3, 8, 6]..[4, 3, 8, 6]"),
            ("--fp16", {"batch_size": 16}, "nvinfer has [1, 3, 8, 6]..[16, 3, 8, 6]"),
            ("--fp16", {"infer_dims": "3;4;6"}, "nvinfer has [1, 3, 4, 6]..[8, 3, 4, 6]"),
            ("--fp16", {"output_io_formats": "y:fp16:chw"}, "y: FLOAT in LINEAR was checked"),
            ("", {"model_engine_file": "m.engine"}, "--saveEngine=m.engine"),
        ],
    )
    def test_flags_that_disagree(self, pipeline, flags, change, words):
        pipeline.model(f"{FROZEN} {flags}"), pipeline.configure(**change)
        verdict = pipeline.update()
        assert verdict.rules() == [DIFFERS]
        assert words in verdict.output

    def test_flags_on_the_command_line(self, pipeline):
        verdict = pipeline.run("--trt", "--trt-update", f"--trt-build={FROZEN}")
        assert verdict.errors == [DIFFERS]
        assert "Take --trt-build out" in verdict.output

    @pytest.mark.parametrize(
        "flags",
        [
            "--fp16 --memPoolSize=workspace:64M --outputIOFormats=fp32:chw",
            "--saveEngine=b/m.engine",
        ],
    )
    def test_flags_that_agree_or_whose_engine_ships(self, pipeline, flags):
        pipeline.model(f"{FROZEN} {flags}"), pipeline.configure(model_engine_file="/m/m.engine")
        assert pipeline.update().errors == []

    def test_the_upgrade_passes_against_the_ref(self, pipeline):
        pipeline.model(FROZEN), pipeline.release("--trt")
        pipeline.model()
        verdict = pipeline.run("--trt", "--trt-against=HEAD")
        assert verdict.errors == ["precision-changed"]
        assert "does not clear" not in verdict.output
        assert pipeline.judge("--trt").status == 0

    def test_so_does_that_of_a_fixed_model_which_had_no_flags(self, pipeline):
        pipeline.export("float[8,3,8,6]")
        pipeline.run("--trt", "--trt-update", "--trt-build=")
        pipeline.git.commit()
        assert pipeline.check().errors == ["precision-changed"]
        assert pipeline.judge("--trt").status == 0

    @pytest.mark.parametrize("change", [{"network_mode": 0}, INT8])
    def test_the_upgrade_hides_no_other_mode(self, pipeline, change):
        pipeline.write("app/c.table", CACHE)
        pipeline.model(FROZEN), pipeline.release("--trt")
        pipeline.model(), pipeline.configure(**change)
        assert pipeline.judge("--trt").errors == ["served-contract-changed"]

    def test_giving_up_a_shipped_engine_is_a_change(self, pipeline):
        pipeline.model(f"{FROZEN} --saveEngine=m.engine")
        pipeline.configure(model_engine_file="m.engine"), pipeline.release("--trt")
        pipeline.model()
        assert pipeline.judge("--trt").errors == ["precision-changed"]


@pytest.mark.gpu
def test_full_tensorrt_builds_it_in_fp16_with_a_pinned_layer(pipeline, gate):
    machine.require("weak typing")
    model = onnx.load(pipeline.path / "m.onnx")
    model.graph.node[0].name = "relu"
    onnx.save(model, pipeline.path / "m.onnx")
    pipeline.configure(layer_device_precision="relu:fp32:gpu")
    verdict = gate("--trt", "--trt-update")
    assert verdict.ids("failed") == [], verdict.output
    assert verdict.outcomes["m.onnx::reference"] == "passed"
    assert pipeline.snapshot["builder_config"]["layer_precisions"] == ["relu:FLOAT"]
