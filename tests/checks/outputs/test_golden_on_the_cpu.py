"""With no GPU, golden files are compared with the ONNX model on the CPU."""

import shutil

import numpy as np
import pytest
from support.faulty_models import MODELS
from support.plans import ROOT
from support.zoo import Spec

OPTIONS = ("--trt", "--trt-gpu=optional")


@pytest.fixture
def check(pytester, gate):
    """The golden files are those that an engine of `pair` gave on a GPU."""
    shutil.copytree(ROOT / "tests/stored/2b04185/golden", pytester.path / "golden")

    def run(spec, settings="", *arguments):
        spec.save(pytester.path / "m.onnx")
        head = f'[models.m]\nonnx = "m.onnx"\nbuild = "{spec.flags}"\nreference = "golden"'
        (pytester.path / "pytest-trt.toml").write_text(f"{head}\n{settings}")
        return gate(*OPTIONS, "-k", "reference", *arguments)

    return run


def test_the_same_weights_pass_and_the_engine_stays_not_verified(check):
    verdict = check(MODELS["pair"])
    (result,) = (each for each in verdict.data["checks"] if each["id"] == "m.onnx::reference")
    assert (verdict.errors, result["outcome"]) == ([], "skipped")
    assert result["note"] == "m.onnx matched 3 golden files on the CPU"
    assert f"the engine's own outputs, though {result['note']}" in verdict.output


def test_an_update_says_that_it_records_nothing(pytester, check):
    shutil.rmtree(pytester.path / "golden")
    verdict = check(MODELS["pair"], "", "--trt-update")
    assert "the golden files were not recorded, since that needs a GPU" in verdict.output
    assert not (pytester.path / "golden").exists()


def test_a_damaged_refit_file_fails_though_it_stops_the_comparison(pytester, check, gate):
    (pytester.path / "w.onnx").write_text("junk")
    assert check(MODELS["stale"], 'serving.refit = "w.onnx"').errors == []
    assert gate(*OPTIONS, "-k", "serving").errors == ["reference-unusable"]


def test_other_weights_fail(pytester, check):
    verdict = check(MODELS["stale"], "", "--trt-artifacts=out")
    finding = verdict.finding("reference-mismatch")
    assert finding["message"].startswith(
        "On the CPU, m.onnx's a differs from golden/m-profile0-min"
    )
    assert ("--trt-update on a GPU" in finding["remedy"], "bisect" in finding["remedy"]) == (
        True,
        False,
    )
    (expected,) = pytester.path.glob("out/m.onnx/*/expected.npz")
    assert (np.load(expected)["a"] == np.load("golden/m-profile0-min.npz")["a"]).all()


def test_the_users_tolerance_lets_them_pass_and_an_update_does_not(check):
    loose = "outputs = { a.absolute = 9, b.absolute = 9 }"
    assert check(MODELS["stale"], loose).errors == []
    assert check(MODELS["stale"], "", "--trt-update").errors == ["reference-mismatch"] * 2


def test_a_model_with_a_plugin_is_not_verified(check):
    graph = (
        '(float[N,8] x) => (float[N,8] a, float[N,8] b) { a, b = Own_TRT<plugin_version = "1">(x) }'
    )
    verdict = check(Spec(graph, MODELS["pair"].flags))
    assert verdict.errors == []
    reasons = [gap["reason"] for gap in verdict.data["not_verified"]]
    assert any(
        reason.startswith("the golden files against m.onnx on the CPU") for reason in reasons
    )
