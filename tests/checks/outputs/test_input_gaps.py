"""Inputs that prove too little are errors, and their remedies close them."""

import numpy as np
from support.faulty_models import MODELS
from support.verdicts import gaps


def test_ones_alone_with_no_onnx_model(repo):
    repo.engine("embedding"), repo.engine("embedding", "old.plan")
    repo.configure('reference = "old.plan"')
    finding = repo.check().finding("inputs-unverified")
    assert finding["message"] == "The answers were compared only where ids is all 1."
    assert 'inputs."ids" = { min = 0, max = 99 }' in finding["remedy"]
    repo.configure('reference = "old.plan"\ninputs."ids" = { min = 0, max = 1 }')
    assert (repo.check().errors, gaps(repo.check())) == ([], [])


def test_a_lowered_gap_is_listed(repo):
    repo.engine("embedding"), repo.engine("embedding", "old.plan")
    repo.configure('reference = "old.plan"\n[rules]\ninputs-unverified = "info"')
    assert gaps(repo.check()) == ["The answers were compared only where ids is all 1."]


def test_an_input_that_the_model_ignores(repo):
    verdict = repo.build("encoder-without-mask", "--trt-update")
    assert verdict.errors == ["input-ignored"]
    assert verdict.finding("input-ignored")["tensor"] == "mask"
    repo.configure("inputs.mask = { min = 1, max = 1 }")
    assert repo.build("encoder-without-mask").data["verdict"] == "passed"


def test_one_set_of_values_is_too_few_to_show_a_stale_answer(repo):
    repo.engine("embedding")
    repo.configure("repeatability = true")
    assert repo.check().errors == ["inputs-unverified"]
    for index in (0, 1):
        integer = np.int64 if repo.has("TensorRT 10") else np.int32
        np.savez(repo.path / f"{index}.npz", ids=np.array([index], integer))
    repo.configure('samples = "0.npz"\nserving.cuda-graph = true')
    assert repo.check().finding("inputs-unverified")["remedy"] == "Add a sample with other values."
    repo.configure('samples = "*.npz"\nserving.cuda-graph = true')
    assert (repo.check().errors, gaps(repo.check())) == ([], [])


def test_an_ignored_input_shows_with_no_gpu(pytester, gate):
    spec = MODELS["encoder-without-mask"]
    spec.save(pytester.path / "m.onnx")
    options = ("--trt-onnx=m.onnx", f"--trt-build={spec.flags}", "--trt-gpu=optional")
    assert gate(*options, "--trt-update").errors == ["input-ignored"]
    (pytester.path / "pytest-trt.toml").write_text("models.m.inputs.mask = { min = 1, max = 1 }")
    assert gate(*options).errors == []
