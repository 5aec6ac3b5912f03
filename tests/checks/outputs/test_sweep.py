"""The `sweep` check."""

import shlex

import pytest
from support.replay import stand_in
from support.verdicts import POSITIVE, gaps, note


class TestSweep:
    def test_a_failure_is_shrunk_and_can_be_replayed(self, repo, gate):
        repo.engine("fails-at-three")
        repo.configure("sweep = { shapes = 12, seed = 1 }")
        verdict = repo.check()
        assert verdict.ids("failed") == ["m.engine::sweep"]
        finding = verdict.finding("output-not-finite")
        assert finding["witness"] == {"x": [3, 3]}
        assert "and shrank that" in finding["message"]
        replay = shlex.split(finding["remedy"].partition("Replay it with: pytest ")[2])
        assert gate(*replay).finding("output-not-finite")["witness"] == {"x": [3, 3]}
        repo.engine("many")
        assert gate(*replay).data["verdict"] == "incomplete"
        assert note(repo.check(), "sweep") == "12 shapes, seed 1"

    def test_sizes_that_the_graph_refuses(self, repo):
        repo.engine("needs-even")
        repo.configure("sweep = true")
        finding = repo.check().finding("not-ready")
        assert (finding["witness"], "multiple-of" in finding["remedy"]) == ({"x": [3]}, True)
        repo.configure("sweep.multiple-of.x = [2]")
        assert note(repo.check(), "sweep") == "8 shapes, seed 0"

    def test_it_holds_the_values_against_the_reference(self, repo):
        repo.engine("wrong-at-three"), repo.onnx("relu")
        repo.configure(f'{POSITIVE}sweep = true\nreference = "ref.onnx"')
        verdict = repo.check()
        assert verdict.ids("failed") == ["m.engine::sweep"]
        assert verdict.finding("reference-mismatch")["witness"] == {"x": [3, 3]}

    def test_a_decoder_whose_mask_spans_new_and_past(self, repo):
        repo.engine("decoder")
        repo.configure("sweep = 5\nbatch-consistency = true")
        verdict = repo.check()
        assert (verdict.errors, gaps(verdict), note(verdict, "sweep")) == (
            [],
            [],
            "5 shapes, seed 0",
        )

    def test_a_crash_names_its_shape(self, repo):
        repo.engine("crashes-at-three")
        repo.configure("sweep = true")
        assert "--trt-shapes=x:3x3" in repo.check().finding("worker-crashed")["remedy"]

    def test_a_fixed_engine_has_nothing_to_sweep(self, repo):
        repo.engine("static")
        repo.configure("sweep = true")
        verdict = repo.check()
        assert (verdict.outcomes["m.engine::sweep"], gaps(verdict)) == ("skipped", [])
        assert repo.check("--trt-shapes=x:9x3").errors == ["inputs-invalid"]

    def test_it_points_to_a_reference_that_cannot_be_used(self, repo):
        repo.engine("wrong-at-three"), repo.onnx("embedding")
        repo.configure('sweep = true\nreference = "ref.onnx"')
        verdict = repo.check()
        assert verdict.errors == ["reference-unusable"]
        assert "reference-unusable, reported by m.engine::reference" in gaps(verdict)


def test_with_no_gpu_the_sweep_does_not_blame_the_reference(pytester, gate):
    stand_in(pytester.path / "m.engine", "relu")
    (pytester.path / "pytest-trt.toml").write_text('models.m = { sweep = true, reference = "g" }')
    verdict = gate("--trt-engine=m.engine", "--trt-gpu=optional")
    assert "m.engine::sweep" in verdict.gaps
    assert "reference" not in verdict.gaps["m.engine::sweep"]


def test_a_sweep_goes_on_without_its_reference(repo):
    repo.engine("fails-at-three"), repo.onnx("embedding")
    repo.configure('sweep = true\nreference = "ref.onnx"\n[rules]\nreference-unusable = "warning"')
    verdict = repo.check()
    assert (verdict.errors, verdict.ids("failed")) == (["output-not-finite"], ["m.engine::sweep"])
    assert verdict.gaps["m.engine::sweep"] == "the values, for lack of a reference"


def test_shapes_to_replay_are_never_ignored(pytester, check_engine):
    assert "No model is selected" in str(pytester.runpytest("--trt-shapes=x:1x3").stderr)
    assert check_engine("relu", "--trt-shapes=x:1y3").status == pytest.ExitCode.USAGE_ERROR
    assert check_engine("relu", "--trt-shapes=x:9x3", "--trt-update").ids("failed") == [
        "m.engine::sweep"
    ]
