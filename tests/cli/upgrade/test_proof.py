"""`upgrade --with`, from TensorRT 8.5 to TensorRT-RTX, on what both said on a GPU."""

import json

import pytest
from support import machine, recordings, replay, zoo
from support.recordings import FULL
from support.upgrades import this_python
from support.verdicts import validator

from pytest_trt.worker import client

RELU = f'onnx = "m.onnx"\nbuild = "{zoo.BATCH}"\n'
FP16 = f'onnx = "m.onnx"\nbuild = "{zoo.BATCH} --fp16"\n'
IN_FP16 = zoo.Spec(
    "(float[N,3] x) => (float[N,3] y) { h = Cast<to = 10>(x) r = Relu(h) y = Cast<to = 1>(r) }"
)


def rows(verdict):
    (model,) = verdict.data["models"]
    return {row["subject"]: (row["today"], row["new"]) for row in model["upgrade"]}


def test_a_healthy_model_passes_with_one_table_in_every_format(upgrade):
    upgrade.model("relu")
    upgrade.configure(RELU)
    verdict = upgrade.run("-o", "out.html", "-o", "out.md", "-o", "out.json")
    assert verdict.status == 0, verdict.output
    assert rows(verdict)["TensorRT"] == ("tensorrt 8.5.3.1", "tensorrt_rtx 1.4.0.76")
    assert rows(verdict)["contract"][1] == "the same"
    assert rows(verdict)["answers"][1] == "they match in 3 cases"
    assert rows(verdict)["latency-p50"] == ("0.0075 ms", "0.0083 ms (+11%)")
    assert "<td>latency-p50</td><td>0.0075 ms</td>" in (upgrade.path / "out.html").read_text()
    assert "0.0083 ms (+11%)" in (upgrade.path / "out.md").read_text()
    validator("report").validate(json.loads((upgrade.path / "out.json").read_text()))
    assert not (upgrade.path / "trt-snapshots").exists()


def test_fp16_fails_as_it_is_and_passes_with_the_printed_settings(upgrade):
    upgrade.model("relu")
    upgrade.configure(FP16)
    verdict = upgrade.run()
    assert verdict.status == 1
    assert verdict.errors == ["precision-lost"]
    assert rows(verdict)["precision"] == ("FP16", "FP32")
    upgrade.model("relu", "m.fp16.onnx", IN_FP16)
    printed = verdict.finding("precision-lost")["remedy"].partition("settings:")[2]
    for line in (f"{zoo.BATCH} --fp16", zoo.BATCH):
        upgrade.configure(f'{printed}\nbuild = "{line}"')
        verdict = upgrade.run()
        assert verdict.status == 0, verdict.output
        assert rows(verdict)["built from"] == ("m.onnx with FP16", "m.fp16.onnx")
        assert rows(verdict)["FP16 nodes"][1] == "100% of 1 node"


def test_a_model_that_is_converted_in_place_needs_its_original(upgrade, command):
    upgrade.model("relu", spec=IN_FP16)
    upgrade.configure(FP16)
    assert command("snapshot", "m.onnx", "-o", "trt-snapshots/m.json").status == 0
    upgrade.configure(RELU)
    assert upgrade.run().errors == ["upgrade-unverified"]


def test_other_answers_fail_and_the_engine_at_fault_is_named(upgrade, monkeypatch):
    upgrade.model("chain")
    upgrade.configure('onnx = "m.onnx"')
    answers = recordings.answers

    def miscompiled(recording, model, asked):
        is_off = recording != FULL and asked.startswith("execute")
        if asked.startswith("measure"):
            model = "relu"
            asked = next(each for each in recordings.read(recording)[model] if "measure" in each)
        return answers(recording, "chain-off" if is_off else model, asked)

    monkeypatch.setattr(recordings, "answers", miscompiled)
    verdict = upgrade.run()
    assert verdict.errors == ["answers-changed"]
    assert "Only the new engine is off from m.onnx." in verdict.output


def test_a_budget_takes_todays_engine_as_its_baseline(upgrade):
    upgrade.model("relu")
    upgrade.configure(f'{RELU}budget.device-memory = "+10%"')
    verdict = upgrade.run()
    assert verdict.errors == ["budget-exceeded"]
    assert "The baseline is 6 MiB" in verdict.finding("budget-exceeded")["message"]


def test_an_engine_file_is_todays_and_has_to_tell_its_precision(upgrade):
    upgrade.model("relu")
    replay.stand_in(upgrade.path / "m.engine", "relu", FULL)
    settings = 'engine = "m.engine"\nonnx = "m.onnx"\n'
    upgrade.configure(settings)
    assert upgrade.run().errors == ["upgrade-unverified"]
    upgrade.configure(f'{settings}precision = "FP16"')
    assert upgrade.run().errors == ["precision-lost"]


def test_the_same_tensorrt_twice_proves_nothing(upgrade, monkeypatch):
    worker = client.Worker
    monkeypatch.setattr(client, "Worker", lambda **given: worker())
    upgrade.model("relu")
    upgrade.configure(RELU)
    assert upgrade.run().errors == ["upgrade-unverified"]


def test_with_no_gpu_nothing_is_checked(pytester, command):
    zoo.relu().save(pytester.path / "m.onnx")
    (pytester.path / "pytest-trt.toml").write_text(f"[models.m]\n{RELU}")
    verdict = command("upgrade", "--with", this_python(pytester.path / "new"))
    assert verdict.status == 2
    assert "--to" in verdict.finding("gpu-missing")["remedy"]


@pytest.mark.gpu
@pytest.mark.builder
def test_a_command_on_a_gpu_leaves_todays_engine(team, command):
    line = f"trtexec --onnx=m.onnx --saveEngine=m.engine {zoo.BATCH}"
    if machine.provides(machine.installed(), "TensorRT 8"):
        line += " --tacticSources=-CUBLAS,-CUBLAS_LT,-CUDNN"
    zoo.relu().save(team.path / "m.onnx")
    team.configure(line, '[rules]\nupgrade-unverified = "warning"')
    today = zoo.relu().build(team.path / "m.engine").read_bytes()
    verdict = command("upgrade", "--with", this_python(team.path / "new"))
    assert verdict.status == 0, verdict.output
    assert rows(verdict)["answers"][1] == "they match in 3 cases"
    assert (team.path / "m.engine").read_bytes() == today
