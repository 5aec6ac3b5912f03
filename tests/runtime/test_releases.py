"""Where TensorRT's releases, drivers and boards differ."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from support import machine, replay, zoo
from support.machine import needs_rtx
from support.recordings import FULL
from support.replay import stand_in

from pytest_trt import UnsupportedError
from pytest_trt.runtime import releases
from pytest_trt.trtexec import parse_flags
from pytest_trt.worker import protocol


def release(version):
    return releases.release_of(SimpleNamespace(__name__="tensorrt", __version__=version))


@pytest.mark.parametrize("version", ["8.4.3.1", "9.3.0"])
def test_an_unsupported_release_is_named(version):
    with pytest.raises(UnsupportedError, match=r"not 8\.5, 8\.6, 10 or later"):
        release(version)


@pytest.mark.parametrize(
    ("version", "capability", "line", "flags"),
    [
        ("10.3.0", "8.7", "--best", ["BF16", "FP16", "INT8"]),
        ("10.3.0", "7.5", "--best", ["FP16", "INT8"]),
        ("10.16.1", "10.3", "--best", ["BF16", "FP16"]),
        ("8.6.1", "9.0", "--best", ["FP16", "INT8"]),
        ("10.3.0", "7.5", "--bf16", ["BF16"]),
        ("10.3.0", "8.7", "--useDLACore=0", ["FP16", "PREFER_PRECISION_CONSTRAINTS"]),
        ("8.6.1", "8.7", "--useDLACore=0 --int8", ["INT8", "PREFER_PRECISION_CONSTRAINTS"]),
    ],
)
def test_precision_flags_are_those_of_trtexec(version, capability, line, flags):
    device = replace(
        replay.reply("relu", "start").environment.device, compute_capability=capability
    )
    assert release(version).precision_flags(parse_flags(line), device) == flags


@needs_rtx
class TestPlanted:
    @pytest.fixture
    def build(self, pytester, gate):
        zoo.HEALTHY["static"].save(pytester.path / "m.onnx")

        def run(planted, **keywords):
            pytester.makeconftest(f"def pytest_trt_prepare_runtime(trt):\n    {planted}")
            return gate("--trt-onnx=m.onnx", "--trt-gpu=optional", "--trt-update", **keywords)

        return run

    def test_a_builder_that_cannot_start_is_the_runners_fault(self, build):
        verdict = build("trt.Builder = lambda: None")
        assert verdict.errors == ["runner-broken"]
        assert "tensorrt-cu12" in verdict.finding("runner-broken")["remedy"]

    def test_our_exception_is_not_blamed_on_the_model(self, build):
        verdict = build("del trt.Builder.create_network", may_break=True)
        assert verdict.errors == ["internal-error"]
        assert "AttributeError" in verdict.finding("internal-error")["message"]

    def test_a_deprecated_call_does_not_warn(self):
        program = """if True:
            import pytest, tensorrt_rtx
            from pytest_trt.runtime.host import Host
            started = Host(tensorrt_rtx)
            config = started.create_builder().create_builder_config()
            with pytest.warns(DeprecationWarning):
                config.get_timing_cache()
            with started.log.capture():
                config.get_timing_cache()
        """
        subprocess.run([sys.executable, "-W", "error", "-c", program], check=True)


def test_our_exception_in_pytests_process_is_a_finding_too(pytester, gate, monkeypatch):
    stand_in(pytester.path / "m.engine", "relu")
    monkeypatch.setattr(protocol, "Load", None)
    verdict = gate("--trt-engine=m.engine", "-k", "load", replay=True, may_break=True)
    assert verdict.errors == ["internal-error"]


@pytest.mark.gpu
def test_full_tensorrt_with_no_usable_driver(monkeypatch):
    machine.require("full TensorRT")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    program = "import tensorrt, pytest_trt.runtime.host as h; h.Host(tensorrt).create_builder()"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "cannot start on this GPU and driver" in done.stderr


@pytest.mark.parametrize(("flags", "allowed"), [("", False), ("--versionCompatible", True)])
def test_we_trust_the_host_code_of_our_own_build(pytester, gate, monkeypatch, flags, allowed):
    monkeypatch.setattr(replay.ReplayWorker, "recording", FULL)
    zoo.relu().save(pytester.path / "m.onnx", name="filter")
    gate("--trt-onnx=m.onnx", f"--trt-build={flags}", "-k", "load", replay=True)
    assert replay.ReplayWorker.requests[0].setup.allow_host_code is allowed
