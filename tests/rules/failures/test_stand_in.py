"""TensorRT-RTX as a stand-in for full TensorRT's builder."""

import json

import pytest
from support import machine, zoo
from support.machine import needs_rtx


@needs_rtx
class TestStandIn:
    @pytest.fixture(autouse=True)
    def _target(self, pytester):
        (pytester.path / "pytest-trt.toml").write_text('models.m.target.tensorrt = "10.x"')

    def test_precision_flags_pass_with_a_finding_and_nothing_is_saved(self, pytester, check_onnx):
        (pytester.path / "c").write_text("TRT-100300-EntropyCalibration2\nx: 3c010204\n")
        flags = "--fp16 --int8 --calib=c"
        verdict = check_onnx(flags, "--trt-update")
        assert (verdict.status, verdict.rules()) == (0, ["precision-not-applied"])
        assert "builds with FP16, INT8" in verdict.gaps["m.onnx::build"]
        assert check_onnx(flags, "--trt-save=.").errors == ["engine-not-saved"]
        assert not (pytester.path / "m.engine").exists()
        stored = json.loads((pytester.path / "trt-snapshots/m.json").read_text())
        assert stored["builder_config"]["flags"] == ["+FP16", "+INT8"]

    def test_what_it_does_not_cover(self, check_onnx):
        assert check_onnx("--fp16 --inputIOFormats=fp16:chw").errors == [
            "dtype-changed",
            "precision-changed",
        ]
        assert check_onnx("--fp16 --stronglyTyped").errors == ["build-options-invalid"]

    def test_tensorrt_11_has_no_such_flags(self, pytester, check_onnx):
        (pytester.path / "pytest-trt.toml").write_text('models.m.target.tensorrt = "11"')
        assert check_onnx("--fp16").errors == ["trtexec-would-refuse"]


@pytest.mark.gpu
@pytest.mark.builder
def test_a_stand_in_is_never_run(pytester, gate):
    machine.require("strong typing")
    zoo.HEALTHY["static"].save(pytester.path / "m.onnx")
    (pytester.path / "pytest-trt.toml").write_text('models.m.target.tensorrt = "10.3"')
    options = ("--trt-onnx=m.onnx", "--trt-build=--fp16", "--trt-update", "-k", "not target")
    verdict = gate(*options)
    assert (verdict.errors, verdict.ids("failed")) == (["build-options-invalid"], ["m.onnx::load"])
    assert gate(*options, "-k", "contract").status == 0
