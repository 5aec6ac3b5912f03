"""An engine is compared with its own ONNX model, unless that is turned off or cannot be done."""

import pytest
from support.verdicts import gaps, note

from pytest_trt.worker import client, protocol


def test_a_model_with_ids_and_a_mask_passes_with_no_settings(repo):
    verdict = repo.build("encoder", "--trt-update")
    assert verdict.data["verdict"] == "passed", verdict.output
    for check in ("reference", "run[profile0-max]"):
        assert "ids: whole numbers from 0 to 49; mask: a mask" in note(verdict, check)


def test_an_engine_file_is_compared_with_the_model_that_it_is_paired_with(repo):
    repo.engine("encoder"), repo.onnx("encoder")
    repo.configure('engine = "m.engine"\nonnx = "ref.onnx"')
    assert (repo.check().errors, gaps(repo.check())) == ([], [])
    repo.engine("encoder-without-mask")
    assert repo.check().errors == ["reference-mismatch"]
    (repo.path / "ref.onnx").unlink()
    assert repo.check().errors == ["reference-unusable"]


def test_with_reference_false_nothing_runs_on_the_cpu(repo, monkeypatch):
    repo.configure("reference = false")
    asked, ask = [], client.Worker.ask
    monkeypatch.setattr(client.Worker, "ask", lambda s, r, *a: asked.append(r) or ask(s, r, *a))
    verdict = repo.build("relu", "--trt-update")
    assert (verdict.data["verdict"], "m.onnx::reference" in verdict.outcomes) == ("passed", False)
    assert not any(isinstance(request, protocol.Refer | protocol.Trace) for request in asked)


@pytest.mark.parametrize(
    ("model", "words"), [("unknown-to-the-cpu", "cannot load it"), ("random", "RandomNormalLike")]
)
def test_what_onnx_runtime_cannot_run_fails_only_if_it_was_asked_for(repo, model, words):
    repo.engine("relu"), repo.onnx(model)
    repo.configure('onnx = "ref.onnx"\nsweep = 2')
    verdict = repo.check()
    assert (verdict.errors, verdict.outcomes["m.engine::sweep"]) == ([], "passed")
    assert words in verdict.gaps["m.engine::reference"]
    repo.configure('onnx = "ref.onnx"\nreference = true')
    assert repo.check().errors == ["reference-unusable"]


def test_values_that_the_model_turns_into_nan_raise_no_alarm(repo):
    assert repo.build("nan", "--trt-update").data["verdict"] == "passed"


def test_padding_that_the_model_sets_to_minus_infinity_raises_no_alarm(repo):
    verdict = repo.build("masked-logits", "--trt-update")
    assert verdict.data["verdict"] == "passed", verdict.output


def test_reference_true_needs_a_model(check_engine, pytester):
    (pytester.path / "pytest-trt.toml").write_text("models.m.reference = true")
    assert check_engine("relu", "-k", "reference").errors == ["reference-unusable"]
