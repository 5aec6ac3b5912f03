"""The `reference` check against an ONNX model or another engine."""

import re

import pytest
from support.verdicts import POSITIVE, gaps, note

from pytest_trt.files.cache import cache_folder
from pytest_trt.session import onnx_model
from pytest_trt.worker import client, protocol


class TestOnnxReference:
    @pytest.fixture(autouse=True)
    def _configured(self, repo):
        repo.configure('reference = "ref.onnx"')

    def test_swapped_names(self, repo):
        repo.engine("swapped"), repo.onnx("pair")
        verdict = repo.check()
        assert verdict.errors == ["reference-mismatch"] * 2
        assert verdict.ids("failed") == ["m.engine::reference"]
        (message,) = (f["message"] for f in verdict.data["findings"] if f["tensor"] == "a")
        assert re.match(
            r"a differs from ref.onnx by [\d,]+ envelopes, where 6 are allowed", message
        )
        assert "The worst is at [0, " in message
        assert "It matches b instead" in message

    def test_stale_weights_and_the_cache(self, repo, monkeypatch):
        repo.engine("pair"), repo.onnx("pair")
        assert repo.check().errors == []
        with monkeypatch.context() as patch:
            patch.setattr(onnx_model.OnnxModel, "_ask", None)
            assert "matched in 3 cases" in note(repo.check(), "reference")
        repo.onnx("stale")
        verdict = repo.check()
        assert set(verdict.errors) == {"reference-mismatch"}
        assert "No other output would have matched" in verdict.output
        assert "were chosen from the ONNX model (x: noise from -2 to 2)" in verdict.output

    def test_an_overflow_that_stays_finite(self, repo):
        repo.engine("overflows"), repo.onnx("fp32")
        repo.configure(f'{POSITIVE}reference = "ref.onnx"\nprecision = "FP16"')
        verdict = repo.check()
        assert (verdict.errors, verdict.ids("failed")) == (
            ["reference-mismatch"],
            ["m.engine::reference"],
        )

    def test_the_envelope_follows_the_precision(self, repo):
        repo.onnx("exact"), repo.engine("rounds-detailed")
        assert "envelopes away, in FP16, from the engine's layers" in note(
            repo.check(), "reference"
        )
        repo.engine("rounds")
        assert repo.check().errors == ["precision-unknown"]
        for settings, errors in [
            ('precision = "FP16"', []),
            ('precision = "FP32"', ["reference-mismatch"]),
            ("outputs.y.absolute = 0.05", []),
            ("outputs.y.absolute = 0.002", ["reference-mismatch"]),
        ]:
            repo.configure(f'reference = "ref.onnx"\n{settings}')
            assert repo.check().errors == errors, settings

    def test_with_no_model_to_measure_the_precision_is_never_guessed(self, repo):
        repo.engine("exact", "old.plan"), repo.engine("rounds")
        repo.configure('reference = "old.plan"')
        assert repo.check().errors == ["precision-unknown"]
        repo.configure('reference = "old.plan"\nprecision = "FP16"')
        assert repo.check().errors == []

    def test_a_small_fault_that_a_fixed_tolerance_passes(self, repo):
        repo.engine("chain"), repo.onnx("chain")
        verdict = repo.check()
        assert (verdict.errors, gaps(verdict)) == ([], [])
        repo.engine("chain-off")
        repo.configure('reference = "ref.onnx"\nprecision = "FP32"')
        assert repo.check().errors == ["reference-mismatch"]
        repo.engine("chain", "old.plan")
        repo.configure('reference = "old.plan"\nprecision = "FP16"')
        assert repo.check().errors == []

    def test_a_model_that_runs_and_cannot_be_measured(self, repo, monkeypatch):
        def envelopes(model, inputs, precision, quick):
            raise onnx_model.unusable(model.label, "It ran out of memory")

        monkeypatch.setattr(onnx_model.OnnxModel, "envelopes", envelopes)
        repo.engine("chain"), repo.onnx("chain")
        reason = "small faults, since no envelope was measured. It ran out of memory"
        assert gaps(repo.check()) == [reason]
        repo.engine("stale"), repo.onnx("pair")
        assert set(repo.check().errors) == {"reference-mismatch"}

    def test_a_new_onnx_runtime_does_not_use_the_old_ones_results(self, repo, monkeypatch):
        repo.engine("pair"), repo.onnx("pair")
        repo.check()
        monkeypatch.setattr(onnx_model, "runtime_version", lambda: "onnxruntime 99")
        entries = len(list((cache_folder() / "references").iterdir()))
        repo.check()
        assert len(list((cache_folder() / "references").iterdir())) == 2 * entries

    def test_a_reference_that_cannot_be_used_never_passes(self, repo):
        repo.engine("pair")
        assert "There is no such file" in repo.check().finding("reference-unusable")["message"]
        repo.onnx("embedding")
        assert "needs ids" in repo.check().finding("reference-unusable")["message"]
        whole = repo.onnx("pair").read_bytes()
        (repo.path / "ref.onnx").write_bytes(whole[:-90])
        assert repo.check().errors == ["reference-unusable"]
        for name in ("ref.onx", "m.engine"):
            repo.configure(f'reference = "{name}"')
            assert repo.check().errors == ["reference-unusable"]


def test_a_previous_engine(repo):
    repo.engine("pair-narrow", "old.plan"), repo.engine("pair")
    repo.configure('reference = "old.plan"')
    verdict = repo.check()
    assert verdict.errors == ["outputs-unverified"]
    assert "old.plan does not take profile 0, with x [4, 8]" in verdict.output
    repo.configure('reference = { path = "old.plan", points = ["min", "opt"] }')
    assert repo.check().errors == []
    repo.engine("stale")
    assert set(repo.check().errors) == {"reference-mismatch"}


def test_an_output_that_only_the_reference_has(repo):
    repo.engine("probabilities"), repo.engine("relu", "ref.engine")
    repo.configure('reference = "ref.engine"\noutputs.scores.compare = false')
    verdict = repo.check()
    assert verdict.errors == ["outputs-unverified"]
    assert verdict.finding("outputs-unverified")["tensor"] == "y"


def test_a_reference_engine_gets_the_hooks_and_the_time_limit(repo, monkeypatch):
    repo.engine("pair"), repo.engine("pair", "ref.engine")
    repo.configure('reference = "ref.engine"')
    (repo.path / "conftest.py").write_text("def pytest_trt_prepare_runtime(): pass")
    asked, ask = [], client.Worker.ask

    def noting(self, request, timeout, *rest):
        asked.append((request, timeout))
        return ask(self, request, timeout, *rest)

    monkeypatch.setattr(client.Worker, "ask", noting)
    assert repo.check("--trt-timeout=77").status == 0
    starts = [request for request, _ in asked if isinstance(request, protocol.Start)]
    assert len(starts) > 1
    assert all(start.setup.preparers for start in starts)
    assert {timeout for _, timeout in asked} == {77}


def test_non_max_suppression_may_list_its_boxes_in_another_order(repo):
    repo.engine("nms"), repo.onnx("nms")
    repo.configure('reference = "ref.onnx"')
    verdict = repo.check()
    assert (verdict.rules(), "matched in 3 cases" in note(verdict, "reference")) == ([], True)
