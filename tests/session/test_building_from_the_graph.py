"""With no GPU, the gate judges a model that nothing here can build."""

import json
import sys

import pytest
from support import machine, zoo
from support.faulty_models import MODELS
from support.graphs import DETECTORS, constant
from support.machine import needs_rtx
from support.zoo import Spec

pytestmark = needs_rtx
OPTIONAL = ("--trt-onnx=m.onnx", "--trt-gpu=optional")
FLAGS = [
    *("--fp16", "--useDLACore=0", "--inputIOFormats=fp16:chw", "--versionCompatible"),
    *("--hardwareCompatibilityLevel=ampere+", "--tacticSources=+CUBLAS"),
]
UNBUILT = {
    **{name: DETECTORS[name] for name in ("nms", "nonzero", "roi-align", "scatter")},
    "efficient-nms": MODELS["detector"],
    **{flag: zoo.relu(f"{zoo.BATCH} {flag}") for flag in FLAGS},
}


@pytest.fixture
def check(pytester, gate):
    def run(spec, *arguments, flags=None):
        spec.save(pytester.path / "m.onnx")
        return gate(*OPTIONAL, f"--trt-build={flags or spec.flags}", *arguments)

    return run


@pytest.mark.parametrize("name", UNBUILT)
def test_the_contract_is_judged_and_the_build_is_listed(check, name):
    if "CUBLAS" in name and machine.installed().version.startswith("1.4"):
        pytest.skip("TensorRT-RTX 1.4 takes this flag")
    spec = UNBUILT[name]
    verdict = check(spec, "--trt-update")
    assert (verdict.data["verdict"], verdict.outcomes["m.onnx::contract"]) == (
        "incomplete",
        "passed",
    )
    assert "There is no GPU, and TensorRT-RTX" in verdict.gaps["m.onnx::build"]
    words = spec.flags.split()
    words[2] = words[1].replace("--opt", "--max")
    assert set(check(spec, flags=" ".join(words)).errors) == {"profile-narrowed"}


def test_without_leave_the_missing_gpu_fails(pytester, gate, check):
    check(spec := DETECTORS["nonzero"], "--trt-update")
    assert gate("--trt-onnx=m.onnx", f"--trt-build={spec.flags}").errors == ["gpu-missing"]


def test_nothing_is_saved(pytester, check):
    check(DETECTORS["nonzero"], "--trt-update", "--trt-save=out")
    assert not list(pytester.path.glob("out/*"))


@pytest.mark.parametrize(
    ("spec", "rule"),
    [
        (Spec("(float[2] x) => (int64[1,K] y) { f = Frob(x) y = NonZero(f) }"), "build-failed"),
        (Spec("(float[2,3] x) => (float[2,5] y) { y = MatMul(x, w) }", "--fp16", weights=(4, 5)),
         "build-failed"),
        (Spec(zoo.SUM, f"{MODELS['contradictory'].flags} --fp16"), "not-ready"),
        (zoo.relu("--fp16"), "build-options-invalid"),
        (Spec("(float[2] x) => (float[2] y) { k = Constant<value = float {nan}>() y = Add(x, k) }",
              "--fp16"), "weights-not-finite"),
    ],
)  # fmt: skip
def test_a_broken_model_still_fails(check, spec, rule):
    assert check(spec, "--trt-update").errors == [rule]


def test_an_output_of_unknown_rank_does_not_leave_the_contract_unjudged(check):
    graph = "(float[N,3] x) => (float[{}] y) {{ y = Decode_TRT(x) }}".format
    assert check(Spec(graph("N,7"), zoo.BATCH), "--trt-update").status == 0
    assert check(Spec(graph(""), zoo.LARGE_BATCH)).errors == ["tensorrt-missing"]


def test_a_target_of_tensorrt_rtx_has_no_such_excuse(pytester, check):
    (pytester.path / "pytest-trt.toml").write_text('models.m.target.tensorrt = "1"')
    assert check(DETECTORS["nonzero"], "--trt-update").errors == ["build-failed"]


def test_a_target_of_tensorrt_8_gets_its_own_types(pytester, check):
    (pytester.path / "pytest-trt.toml").write_text('models.m.target.tensorrt = "8.5"')
    assert check(MODELS["embedding"], "--trt-update").status == 0
    stored = json.loads((pytester.path / "trt-snapshots/m.json").read_text())
    assert stored["tensors"][0]["dtype"] == "INT32"


@pytest.fixture
def without(pytester, monkeypatch, tmp_path):
    """Hide modules from this process and from the worker."""

    def hide(*modules):
        lines = (f"sys.modules[{name!r}] = None" for name in modules)
        (tmp_path / "sitecustomize.py").write_text("\n".join(("import sys", *lines)))
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
        for name in modules:
            monkeypatch.setitem(sys.modules, name, None)

    return hide


def test_no_tensorrt_is_needed(check, command, without):
    without("tensorrt_rtx", "cuda")
    verdict = check(zoo.relu(), "--trt-update")
    assert (verdict.status, verdict.outcomes["m.onnx::contract"]) == (0, "passed")
    assert "is not installed" in verdict.gaps["m.onnx::build"]
    doctor = command("doctor", "--gpu=optional")
    assert (doctor.status, command("doctor").status) == (0, 2)
    assert "ONNX contracts" in doctor.data["environment"]["can check"]
    assert "ONNX builds, engines" in doctor.data["environment"]["cannot check"]


def test_with_neither_tensorrt_nor_onnx_the_gate_fails(pytester, gate, without):
    zoo.HEALTHY["static"].save(pytester.path / "m.onnx")
    without("tensorrt_rtx", "onnx")
    verdict = gate(*OPTIONAL, "--trt-update")
    assert verdict.errors == ["tensorrt-missing"]
    assert "extra `onnx`" in verdict.output


def test_the_commands_read_the_graph(pytester, command):
    spec = DETECTORS["nms"]
    spec.save(pytester.path / "m.onnx")
    for arguments in (["inspect"], ["snapshot", "-o", "m.json"], ["diff", "m.json"]):
        verdict = command(*arguments, "m.onnx", f"--build={spec.flags}")
        assert (verdict.status, verdict.rules()) == (0, [])
        assert "NonMaxSuppression" in verdict.data["not_verified"][0]["reason"]


@pytest.mark.parametrize("flag", ["", "--fp16"])
def test_a_batch_that_the_export_has_baked_in(check, flag):
    graph = f"(float[N,4] x) => (float[N,K] y) {{ s = {constant(1, -1)} y = Reshape(x, s) }}"
    flags = f"{zoo.shapes('x:1x4', 'x:2x4', 'x:4x4')} {flag}"
    verdict = check(Spec(graph, flags), "--trt-update")
    assert (verdict.errors, verdict.data["updates"]) == (["batch-baked-in"], [])
    assert check(Spec(graph, f"--shapes=x:1x4 {flag}"), "-k", "build").rules() == []


def test_what_trtexec_would_do_otherwise_is_said(check):
    flags = "--shapes=x:2x3 --useCudaGraph --streams=2 --weightStreamingBudget=5"
    verdict = check(zoo.HEALTHY["static"], "--trt-update", flags=flags)
    assert verdict.errors == ["trtexec-would-refuse"] * 2
    assert "--useCudaGraph, --streams" in verdict.finding("flag-not-applied")["message"]
    assert "all the model's inputs are fixed" in verdict.output


@pytest.mark.parametrize("flag", ["--refit", "--stripWeights"])
def test_a_refittable_build_needs_no_gpu_for_its_contract(pytester, gate, flag):
    MODELS["retrained"].save(pytester.path / "m.onnx")
    verdict = gate("--trt-onnx=m.onnx", f"--trt-build={flag}", "--trt-gpu=optional", "--trt-update")
    assert (verdict.status, verdict.outcomes["m.onnx::contract"]) == (0, "passed")
