"""The `run` check, on real engines and on what the worker said of them."""

import numpy as np
import pytest
from support import machine, zoo
from support.recordings import question
from support.replay import requests
from support.verdicts import RUNS

from pytest_trt.worker import protocol

UPDATE = ("--trt-engine=m.engine", "--trt-update")


@pytest.mark.parametrize("name", [*zoo.HEALTHY, "data-dependent"])
def test_healthy_engines_pass(repo, name):
    repo.engine(name)
    assert repo.gate("--trt-update").status == 0
    verdict = repo.gate()
    assert (verdict.rules(), set(verdict.outcomes.values())) == ([], {"passed"})
    assert bool(verdict.gaps) == (name == "aliased")


@pytest.mark.parametrize(
    ("name", "errors", "words"),
    [
        ("nan", ["output-not-finite"], "The values of x were generated"),
        ("writes-nothing", ["output-not-written"], "3 of 3 elements were not written"),
        ("refuses", ["enqueue-failed"], "TensorRT refused the enqueue"),
        ("logs-an-error", ["enqueue-failed"], "logged an error"),
        ("contradictory", ["not-ready"], "x [4, 3], z [8, 3]"),
        ("contradictory-inside", ["not-ready"], "x [4, 3], z [8, 3]"),
        ("too-large", ["gpu-memory-exhausted"], "y needs 640,000,000,000 bytes"),
        ("crashes", ["worker-crashed"], "Segmentation fault"),
        ("stripped", ["weights-stripped"], "it was not run"),
    ],
)
def test_faulty_engines_fail(repo, name, errors, words):
    repo.engine(name)
    verdict = repo.gate("--trt-update")
    assert verdict.errors == errors
    assert len(verdict.ids("failed")) == len(errors)
    assert words in verdict.output
    assert "pytest_trt/" not in verdict.output


@pytest.mark.parametrize(
    ("name", "key"), [("nan", "non-finite"), ("writes-nothing", "partly-written")]
)
def test_an_output_can_be_so_by_design(check_engine, name, key):
    assert (
        check_engine(name, "--trt-update", settings=f"models.m.outputs.y.{key} = true").status == 0
    )
    verdict = check_engine(name, settings=f"models.m.outputs.Y.{key} = true")
    assert verdict.errors == ["inputs-invalid"]
    assert "Did you mean y?" in verdict.output


def test_only_a_selected_run_enqueues(check_engine):
    verdict = check_engine("relu", "-k", "load")
    assert (verdict.data["verdict"], requests(protocol.Execute)) == ("incomplete", [])
    assert verdict.gaps == dict.fromkeys(
        ["m.engine::file", "m.engine::contract", *RUNS], "deselected"
    )
    assert "Not verified:" in verdict.output
    assert check_engine("relu", "-k", "load", "--trt-require-all").errors == ["check-not-run"]


def test_profiles_that_the_snapshot_lacks_are_run_all_the_same(check_engine):
    check_engine("relu", "--trt-update")
    verdict = check_engine("two-profiles")
    assert (verdict.status, verdict.rules()) == (1, ["profile-added", "snapshot-outdated"])
    assert len({question(request) for request in requests(protocol.Execute)}) == 6

    check_engine("two-profiles", "--trt-update")
    assert check_engine("two-profiles").outcomes["m.engine::run[profile1-max]"] == "passed"
    assert len(requests(protocol.Execute)) == 6

    verdict = check_engine("relu", "--trt-update")
    assert verdict.data["verdict"] == "passed"
    assert [change["rule"] for change in verdict.data["updates"][0]["changes"]] == [
        "profile-removed"
    ]


def test_a_profile_that_cannot_fit_is_refused_before_it_is_tried(check_engine):
    verdict = check_engine("too-large", "--trt-update")
    assert "Nothing was allocated" in verdict.finding("gpu-memory-exhausted")["message"]
    assert [request.inputs.point for request in requests(protocol.Execute)] == ["min", "opt"]


@pytest.mark.gpu
@pytest.mark.builder
def test_nan_fails_until_the_inputs_suit_the_model(pytester, gate):
    zoo.FAULTY["nan"].build(pytester.path / "m.engine")
    verdict = gate(*UPDATE)
    assert verdict.errors == ["output-not-finite"]
    assert "`inputs` or `samples`" in verdict.output

    configuration = pytester.path / "pytest-trt.toml"
    configuration.write_text("models.m.inputs.x = { min = 2, max = 9 }")
    assert gate(*UPDATE).status == 0

    np.savez(pytester.path / "three.npz", x=np.full((3, 3), 5, np.float32))
    configuration.write_text('models.m.samples = "*.npz"')
    verdict = gate(*UPDATE)
    assert verdict.status == 0
    assert verdict.outcomes["m.engine::run[sample-three]"] == "passed"


@pytest.mark.gpu
@pytest.mark.builder
def test_a_sample_of_the_wrong_type_is_one_failure(pytester, gate, real_relu):
    np.savez(pytester.path / "wide.npz", x=np.ones((2, 3)))
    pytester.makefile(".toml", **{"pytest-trt": 'models.m.samples = "*.npz"'})
    verdict = gate(*UPDATE)
    assert verdict.errors == ["inputs-invalid"]
    assert "x is float32, and the array is float64" in verdict.output


@pytest.mark.gpu
@pytest.mark.builder
def test_a_hook_supplies_inputs(pytester, gate):
    zoo.FAULTY["nan"].build(pytester.path / "m.engine")
    pytester.makeconftest("""
        import numpy as np
        def pytest_trt_inputs(shapes):
            return {"x": np.full(shapes["x"], 3, np.float32)}
    """)
    assert gate(*UPDATE).status == 0


@pytest.mark.gpu
@pytest.mark.builder
def test_a_stripped_plan_fails_and_a_refittable_one_passes(pytester, gate):
    machine.require("TensorRT 10")
    zoo.FAULTY["stripped"].build(pytester.path / "stripped.engine")
    zoo.Spec(zoo.DENSE, "--refit", weights=(256, 256)).build(pytester.path / "whole.engine")
    verdict = gate("--trt-engine=.", "--trt-update")
    assert [(f["model"], f["rule"]) for f in verdict.data["findings"]] == [
        ("stripped", "weights-stripped")
    ]
