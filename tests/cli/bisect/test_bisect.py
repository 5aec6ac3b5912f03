"""`pytest-trt bisect`."""

import json
import math
import shlex

import numpy as np
import pytest
from support.faulty_models import IN_FP32, MODELS
from support.repo import rtx_or_real
from support.verdicts import validator

from pytest_trt.cli.bisect.looks import Look, Reproduction
from pytest_trt.rules.tolerance.elements import Closeness


@pytest.fixture
def bisect(repo, command):
    def run(model, *arguments, **keywords):
        repo.require(MODELS[model].needs)
        repo.onnx(model, "m.onnx")
        flags = MODELS[model].flags_for(repo.library, quick=False)
        return command("bisect", "m.onnx", f"--build={flags}", *arguments, **keywords)

    return run


def printed_command(finding):
    line = finding["remedy"].partition("Find the node with: pytest-trt ")[2]
    return shlex.split(line.partition("\n")[0])


def test_a_healthy_engine_takes_one_build(bisect):
    verdict = bisect("chain")
    assert (verdict.status, verdict.rules(), verdict.gaps) == (0, [], {})
    assert verdict.data["note"].startswith("There is no fault to find: in 1 run")


def test_a_match_that_proves_nothing_is_not_verified(repo, bisect):
    repo.configure('onnx = "m.onnx"\noutputs.y.compare = false')
    verdict = bisect("chain")
    assert (verdict.status, "compare = false" in verdict.gaps["bisect"]) == (0, True)


def test_a_failed_reference_prints_the_command_that_names_the_node(repo, command):
    repo.onnx("chain")
    repo.configure('reference = "ref.onnx"')
    failed = repo.build("chain-off", "--trt-update", "--trt-artifacts=out")
    words = printed_command(failed.finding("reference-mismatch"))
    (folder,) = (repo.path / "out/m.onnx").iterdir()
    assert f"--inputs=out/m.onnx/{folder.name}/inputs.npz" in words
    expected, actual = (np.load(folder / f"{side}.npz")["y"] for side in ("expected", "actual"))
    assert 0 < abs(actual - expected).max() < 0.1

    verdict = command(*words, "-o", "r.json", "-o", "r.html")
    finding = verdict.finding("node-at-fault")
    assert (verdict.status, finding["tensor"]) == (1, "k")
    assert finding["message"].startswith("The node k (Mul) is the first that leaves its envelope.")
    assert "The two ONNX models differ there on the CPU too" in finding["remedy"]
    errors = {node["node"]: node["error"] for node in finding["nodes"]}
    assert errors["node_of_t3"] < 1 < errors["node_of_k"]
    builds, nodes = (int(word) for word in verdict.data["note"].split() if word.isdigit())
    assert builds <= math.ceil(math.log2(nodes)) + 2
    assert f"[{'#' * 20}] {builds} of about {builds} builds: done" in verdict.output
    validator("report").validate(json.loads((repo.path / "r.json").read_text()))
    assert "node_of_k" in (repo.path / "r.html").read_text()


@rtx_or_real
def test_a_nan_of_the_models_own(repo, command):
    failed = repo.build("chain-nan", "--trt-update", "--trt-artifacts=out")
    (folder,) = (repo.path / "out/m.onnx").iterdir()
    assert np.isnan(np.load(folder / "actual.npz")["y"]).all()
    finding = command(*printed_command(failed.finding("output-not-finite"))).finding(
        "node-at-fault"
    )
    assert finding["message"].startswith("The node k (Sqrt) is the first that is not finite.")
    assert "Its output k holds 32 NaN of 32." in finding["message"]
    assert finding["remedy"].startswith("The ONNX model itself gives that")


def test_an_overflow_in_a_strongly_typed_model_gets_the_casts_to_add(bisect):
    finding = bisect("chain-overflows").finding("node-at-fault")
    assert finding["message"].startswith("The node q (MatMul) is the first that is not finite.")
    assert "a Cast to FLOAT before node_of_q, and a Cast back after node_of_s" in finding["remedy"]


def test_an_overflow_under_fp16_gets_flags_that_fix_it(bisect):
    finding = bisect("chain-forced").finding("node-at-fault")
    assert finding["message"].startswith("The node q (MatMul) is the first that is not finite.")
    assert f"--layerPrecisions={IN_FP32} --layerOutputTypes={IN_FP32}" in finding["remedy"]
    assert bisect("chain-spared").status == 0


@pytest.mark.parametrize(
    ("hiding", "rule", "words"),
    [
        (
            {"m3", "t3"},
            "fault-vanished",
            "lies in 3 nodes, from node_of_m3 to node_of_k, and vanishes",
        ),
        ({"k"}, "fault-vanished", "lies in 2 nodes, from node_of_k to node_of_h4"),
        (None, "node-at-fault", "A node near the outputs is at fault"),
    ],
)
def test_a_fault_that_vanishes_or_that_no_tensor_shows(
    repo, bisect, monkeypatch, hiding, rule, words
):
    """No engine at hand has such a fault, so only the first build is real."""

    def look_at(case, tensors, cuts, folder):
        if hiding and hiding & {*tensors}:
            return Look([], {}, {})
        wrong = {name: hiding and cuts.position[name] >= cuts.position["k"] for name in tensors}
        judged = {name: Closeness(name, " much" if bad else "") for name, bad in wrong.items()}
        return Look(["still wrong"], {}, judged)

    monkeypatch.setattr(Reproduction, "look_at", look_at)
    repo.onnx("chain")
    verdict = bisect("chain-off", "--reference=ref.onnx")
    assert (verdict.status, words in verdict.finding(rule)["message"]) == (1, True), verdict.output


def test_an_engine_file_is_bisected_through_its_reference(repo):
    repo.engine("stale"), repo.onnx("pair")
    repo.configure('reference = "ref.onnx"')
    finding = repo.check().finding("reference-mismatch")
    shapes = "--build=--minShapes=x:1x8 --optShapes=x:2x8 --maxShapes=x:4x8"
    assert printed_command(finding) == ["bisect", "ref.onnx", shapes]
    assert "Add the engine's other flags" in finding["remedy"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["m.txt"], "is not an ONNX model"),
        (["m.onnx", "--reference=absent.onnx"], "absent.onnx cannot be read"),
        (["m.onnx", "--inputs=absent.npz"], "is not a file"),
        (["m.onnx", "-o", "m.txt"], "has to end in"),
        (["cut.onnx"], "build-failed"),
        (["m.onnx"], "gpu-missing"),
    ],
)
def test_what_it_cannot_work_with(pytester, command, arguments, words):
    MODELS["chain"].save(pytester.path / "m.onnx")
    (pytester.path / "cut.onnx").write_bytes((pytester.path / "m.onnx").read_bytes()[:99])
    (pytester.path / "m.txt").write_text("text")
    verdict = command("bisect", *arguments, text=True)
    assert (verdict.status, words in verdict.output) == (2, True), verdict.output
