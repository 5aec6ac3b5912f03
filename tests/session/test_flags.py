"""The verdict on flags in a whole run with no GPU, for each kind of build."""

import contextlib

from support import recordings, replay, zoo
from support.commands import SHAPES, TRTEXEC, builder
from support.machine import needs_rtx

from pytest_trt.facts.commands import RecordedBuild
from pytest_trt.selection.models import Model
from pytest_trt.session import ModelSession
from pytest_trt.settings.options import Options
from pytest_trt.trtexec import parse_line
from pytest_trt.worker import protocol

pytestmark = needs_rtx
SCALES = "TRT-100300-EntropyCalibration2\nx: 3c010204\n"


def configure(team, setting, release):
    team.write("pytest-trt.toml", f'[models.m]\n{setting}\ntarget.tensorrt = "{release}"')


def errors(verdict):
    return [f["message"] for f in verdict.data["findings"] if f["level"] == "error"]


def test_a_cause_that_also_stops_the_build_is_reported_once(team):
    configure(team, f'onnx = "m.onnx"\nbuild = "{SHAPES} --fp16 --workspace=1"', "11.1")
    verdict = team.run()
    assert verdict.errors == ["trtexec-would-refuse"] * 2, verdict.output
    assert verdict.ids("failed") == ["m.onnx::build"]


def test_a_script_with_a_blocker_stores_no_snapshot(team):
    team.write("build.sh", f"{TRTEXEC} --workspace=64 --int8 --calib=absent.cache")
    configure(team, 'onnx = "m.onnx"\nscript = "build.sh"', "10.3")
    verdict = team.run("--trt-update")
    assert verdict.errors == ["trtexec-would-refuse", "build-options-invalid"], verdict.output
    assert not (team.path / "trt-snapshots/m.json").exists()


def test_a_command_may_delete_its_calibration_cache(team):
    team.write("scales", SCALES)
    command = f"cp scales c; {TRTEXEC} --explicitBatch --int8 --calib=c; rm c"
    team.configure(command, 'target.tensorrt = "10.3"')
    (message,) = errors(team.run("--trt-update"))
    assert message.startswith("trtexec 10.3 does not take --explicitBatch.")


def test_a_python_build_is_judged_by_its_options(team):
    team.write("build.py", builder("config.set_flag(trt.BuilderFlag.BF16)"))
    team.configure("python build.py", 'target = { tensorrt = "10.3", compute-capability = "7.5" }')
    (message,) = errors(team.run("--trt-update"))
    assert message.startswith("The build asks for BF16, which compute capability 7.5")


def test_an_nvinfer_config_is_told_in_its_own_keys(team):
    team.write("scales", SCALES.replace("x:", "images:"))
    keys = "onnx-file=m.onnx\nnetwork-type=100\nnetwork-mode=1\nint8-calib-file=scales"
    team.write("pgie.txt", f"[property]\n{keys}\nlayer-device-precision=absent:fp32:gpu")
    configure(team, 'onnx = "m.onnx"\ndeepstream = "pgie.txt"', "8.6")
    pin, cache = team.run("-k", "build").data["findings"]
    assert pin["remedy"].startswith("Correct layer-device-precision.")
    assert cache["remedy"].endswith("name the cache in int8-calib-file.")


def test_a_plan_for_windows_is_built_and_not_loaded(pytester, gate, monkeypatch):
    monkeypatch.setattr(replay.ReplayWorker, "recording", recordings.RTX)
    zoo.HEALTHY["relu"].save(pytester.path / "m.onnx", name="relu")
    line = f"--trt-build={zoo.BATCH} --runtimePlatform=WindowsAMD64"
    verdict = gate("--trt-onnx=m.onnx", line, "--trt-update", replay=True)
    assert verdict.errors == [], verdict.output
    assert replay.requests(protocol.Load) == []
    assert "m.onnx::contract" in verdict.ids("passed")
    assert "Only TensorRT on Windows" in verdict.gaps["m.onnx::load"]


def test_the_contract_of_a_commands_plan_for_windows_comes_from_its_graph(team):
    line = parse_line(f"{SHAPES} --runtimePlatform=WindowsAMD64")
    build = RecordedBuild("trtexec", line.options, {}, str(team.path / "m.onnx"))
    plan = replay.stand_in(team.path / "m.engine", "relu")
    model = Model("m", plan, "engine", id=plan.name, line=line, recorded=build)
    with contextlib.closing(ModelSession(model, Options(start=team.path))) as session:
        assert session.contract().inputs["x"].range(0).max == (8, 4)
