"""With no GPU, golden files are recorded from the ONNX model, and compared with it."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from support.faulty_models import MODELS
from support.plans import ROOT
from support.zoo import Spec

from pytest_trt.files.arrays import Expected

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
    assert result["note"] == "m.onnx matched the golden files in 3 cases, on the CPU"


def test_an_update_records_them_with_their_envelopes_and_their_values(pytester, check):
    shutil.rmtree(pytester.path / "golden")
    assert len(check(MODELS["encoder"], "", "--trt-update").data["updates"]) == 3
    stored = Expected.read(pytester.path / "golden/m-profile0-max.npz")
    assert (list(stored.envelopes.widths), list(stored.values)) == (["y"], ["ids", "mask"])
    assert check(MODELS["encoder"]).errors == []
    assert "reference-mismatch" in check(MODELS["encoder-without-mask"]).errors


def test_a_model_that_fails_on_their_inputs(pytester, check):
    shutil.rmtree(pytester.path / "golden")
    check(MODELS["encoder"], "", "--trt-update")
    finding = check(replace(MODELS["encoder"], weights=(40, 8))).finding("reference-mismatch")
    assert finding["message"].startswith("m.onnx fails on the inputs of golden/m-profile0-min.npz")


def test_an_update_replaces_only_what_no_longer_matches(check):
    assert check(MODELS["pair"], "", "--trt-update").data["updates"] == []
    verdict = check(MODELS["stale"], "", "--trt-update")
    assert (verdict.errors, len(verdict.data["updates"])) == ([], 3)
    assert "reference-mismatch: b differs" in verdict.output
    assert check(MODELS["stale"]).errors == []


def test_files_that_were_recorded_on_ones_judge_them_and_ask_for_an_update(pytester, check):
    shutil.rmtree(pytester.path / "golden")
    ones = "inputs = { ids = { min = 1, max = 1 }, mask = { min = 1, max = 1 } }"
    check(MODELS["encoder"], ones, "--trt-update")
    assert (
        "again with --trt-update" in check(MODELS["encoder"]).finding("inputs-unverified")["remedy"]
    )
    assert "reference-mismatch" in check(replace(MODELS["encoder"], seed=1)).errors
    assert len(check(MODELS["encoder"], "", "--trt-update").data["updates"]) == 3
    assert check(MODELS["encoder"]).errors == []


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
    assert "bisect" not in finding["remedy"]
    expected = re.search(r"The arrays are in (\S+)\.", finding["remedy"])[1] + "/expected.npz"
    assert (np.load(expected)["a"] == np.load("golden/m-profile0-min.npz")["a"]).all()


def test_the_users_tolerance_lets_them_pass(check):
    loose = "outputs = { a.absolute = 9, b.absolute = 9 }"
    assert check(MODELS["stale"], loose).errors == []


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
