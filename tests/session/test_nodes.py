"""The verdict on a model's nodes in a whole run."""

import pytest
from support import machine
from support.machine import needs_rtx
from support.nodes import MISREAD, MIXED, RMS_NORM, SEQUENCE, same, top
from support.zoo import Spec

from pytest_trt.facts.captured import Failure
from pytest_trt.rules.failures.stand_in import lack_in
from pytest_trt.worker import client, protocol


@pytest.fixture
def check(pytester, gate):
    def run(spec, release=None, flags="", settings=""):
        spec.save(pytester.path / "m.onnx")
        target = f'target.tensorrt = "{release}"' if release else ""
        (pytester.path / "pytest-trt.toml").write_text(
            f'[models.m]\nonnx = "m.onnx"\nbuild = "{flags}"\n{target}\n{settings}'
        )
        return gate("--trt", "--trt-gpu=optional", "--trt-update")

    return run


@needs_rtx
class TestWithNoGpu:
    def test_what_rtx_builds_is_still_held_to_the_target(self, pytester, check):
        verdict = check(RMS_NORM, "10.3")
        assert verdict.errors == ["target-lacks-feature"]
        assert verdict.ids("failed")[0] == "m.onnx::build"
        assert not (pytester.path / "trt-snapshots/m.json").exists()

    def test_a_precision_flag_does_not_hide_a_node(self, check):
        assert check(top(5000), flags="--fp16").errors == ["build-failed"]

    def test_a_cause_that_also_stops_the_stand_in_is_reported_once(self, check):
        assert check(SEQUENCE, "10.3").errors == ["target-lacks-feature"] * 2

    def test_a_weakly_typed_target_mixes_types(self, check):
        assert check(MIXED, "10.3").status == 0
        assert check(MIXED, "11.1").errors == ["target-lacks-feature"]

    def test_a_library_supplies_only_the_names_that_it_holds(self, pytester, check):
        spec = Spec("(float[2,4] x) => (float[2,4] y) { y = Clip_TRT(x) }")
        (pytester.path / "own.so").write_bytes(b"\x7fELF\0Other_TRT\0")
        assert check(spec, "11.1", settings='plugins = ["own.so"]').errors == [
            "target-lacks-feature"
        ]
        (pytester.path / "own.so").write_bytes(b"\x7fELF\0Clip_TRT\0")
        assert check(spec, "11.1", settings='plugins = ["own.so"]').status == 0

    def test_a_release_after_the_tables_is_said_to_be_so(self, check):
        verdict = check(same("y = Relu(x)"), "11.4")
        assert verdict.status == 0
        assert "11.4 can build: it is newer than pytest-trt's tables" in verdict.output

    def test_a_crash_of_the_stand_in_is_not_the_models_fault(self, check, monkeypatch):
        def ask(worker, request, *arguments):
            if isinstance(request, protocol.Build) or getattr(request, "with_parser", False):
                return Failure("crashed", "SIGSEGV")
            return really_ask(worker, request, *arguments)

        really_ask = client.Worker.ask
        monkeypatch.setattr(client.Worker, "ask", ask)
        verdict = check(same("y = Tanh(x)"), "10.3")
        assert (verdict.status, verdict.outcomes["m.onnx::contract"]) == (0, "passed")
        assert "TensorRT-RTX has crashed" in verdict.gaps["m.onnx::build"]
        assert check(RMS_NORM, "10.3").errors == ["target-lacks-feature"]


@pytest.mark.parametrize(
    ("log", "is_its_own"),
    [
        (["Error Code 2: Internal Error (Assertion failed)"], True),
        (["Error Code 4: API Usage Error (shapes differ)", "Error Code 2: Internal Error"], False),
    ],
)
def test_an_internal_error_of_the_stand_in_is_its_own(log, is_its_own):
    assert bool(lack_in(Failure("tensorrt", "cannot build", tuple(log)), 10)) == is_its_own


@pytest.mark.gpu
@pytest.mark.parametrize("feature", MISREAD)
def test_tensorrt_8_does_give_wrong_answers(pytester, gate, feature):
    machine.require("TensorRT 8")
    MISREAD[feature].save(pytester.path / "m.onnx")
    flags = MISREAD[feature].flags_for(machine.installed())
    verdict = gate("--trt-onnx=m.onnx", f"--trt-build={flags}", "--trt-update")
    assert verdict.errors == ["reference-mismatch"], verdict.output
