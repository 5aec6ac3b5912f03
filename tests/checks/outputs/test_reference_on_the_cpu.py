"""With no GPU, an ONNX model is compared with an ONNX `reference` that is another file."""

from dataclasses import replace

import pytest
from support.faulty_models import MODELS
from support.zoo import Spec


@pytest.fixture
def check(pytester, gate):
    def run(own, reference, settings="", flags=""):
        own.save(pytester.path / "m.onnx"), reference.save(pytester.path / "old.onnx")
        head = f'onnx = "m.onnx"\nbuild = "{own.flags} {flags}"\nreference = "old.onnx"'
        (pytester.path / "pytest-trt.toml").write_text(f"[models.m]\n{head}\n{settings}")
        return gate("--trt", "--trt-gpu=optional", "-k", "reference")

    return run


def test_the_same_model_matches_and_the_engine_stays_not_verified(check):
    verdict = check(MODELS["encoder"], MODELS["encoder"])
    assert (verdict.errors, verdict.data["verdict"]) == ([], "incomplete")
    assert "m.onnx matched old.onnx in 3 cases, on the CPU" in str(verdict.data["checks"])


def test_a_mask_that_the_export_has_lost(check):
    finding = check(MODELS["encoder-without-mask"], MODELS["encoder"]).finding("reference-mismatch")
    assert finding["message"].startswith("On the CPU, m.onnx's y differs from old.onnx")


def test_a_vocabulary_that_is_too_small_for_the_references_ids(check):
    small = replace(MODELS["encoder"], weights=(40, 8))
    finding = check(small, MODELS["encoder"]).finding("reference-mismatch")
    assert finding["message"].startswith("m.onnx fails on inputs that old.onnx takes.")


def test_a_difference_is_judged_in_the_precision_of_the_build(check):
    def scaled(factor):
        body = f"k = Constant<value = float {{{factor}}}>() s = Mul(x, k) y = Tanh(s)"
        return Spec(f"(float[8,32] x) => (float[8,32] y) {{ {body} }}")

    assert check(scaled(0.3001), scaled(0.3)).errors == ["reference-mismatch"]
    assert check(scaled(0.3001), scaled(0.3), flags="--fp16").errors == []


def test_a_waiver_of_one_output_does_not_hide_another_at_a_later_shape(check):
    def pair(a, rows):
        body = (
            f"a = {a}(x) s = Shape<end = 1>(x) k = Constant<value = int64[1] {{{rows}}}>()"
            " n = Min(s, k) f = Cast<to = 1>(n) b = Mul(x, f)"
        )
        return Spec(
            f"(float[N,8] x) => (float[N,8] a, float[N,8] b) {{ {body} }}", MODELS["pair"].flags
        )

    waiver = 'model = "m"\nrule = "reference-mismatch"\ntensor = "a"\nreason = "Retrained."'
    verdict = check(pair("Neg", 3), pair("Abs", 9), f"[[waivers]]\n{waiver}\nexpires = 2999-01-01")
    errors = [f["tensor"] for f in verdict.data["findings"] if f["level"] == "error"]
    assert (errors, "with x [4, 8]" in verdict.output) == (["b"], True)
