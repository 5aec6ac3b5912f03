"""Other people's plans, on TensorRT 11.0."""

import pytest
from support import machine
from support.plans import public

PORTABLE = "trt11.0.0.114-hwcompat-rtx5090.plan"
OLDER = (
    "trt5-triton-addsub.plan",
    "trt7.0-cookbook-int8.trt",
    "trt8.0-triton-control-int32.plan",
    "trt8.2-triton-reshape.plan",
    "trt8.6.1.6-hwcompat-a100.plan",
    "trt10.0.1.6-hwcompat-a40.plan",
    "trt10.0.1.6-plugin-addscalar.plan",
    "trt10.5.0.18-mnist.engine",
)


@pytest.mark.parametrize("file", OLDER)
def test_an_older_plan_is_called_older(lean_repo, file):
    lean_repo.public_engine(file)
    verdict = lean_repo.gate()
    assert (verdict.errors, verdict.ids("failed")) == (["version-mismatch"], ["m.engine::load"])
    assert "older than the runner's" in verdict.finding("version-mismatch")["message"]


def test_a_hardware_compatible_plan_passes_and_names_no_tactic(lean_repo):
    lean_repo.public_engine(PORTABLE)
    assert lean_repo.gate("--trt-update").data["verdict"] == "passed"
    lean_repo.configure('tactics = "compare"')
    assert lean_repo.gate().errors == ["unsupported"]


@pytest.mark.gpu
def test_its_fixtures(pytester, gate):
    machine.require("TensorRT 11.0")
    pytester.makepyfile("""
        import numpy as np

        def test_runs(trt_engine, trt_context):
            report = trt_engine.bindings
            assert {tensor.format for tensor in report.tensors} == {"LINEAR"}
            arrays = {t.name: np.ones(t.profiles[0].opt, np.float32) for t in report.inputs}
            assert all(np.isfinite(output).all() for output in trt_context.run(arrays).values())
            diagnostics = trt_context.diagnostics()
            assert diagnostics.diagnostics == ()
            assert diagnostics.is_output_tensor_address_set
    """)
    pytester.makefile(".toml", **{"pytest-trt": 'models.m.target.compute-capability = "8.6"'})
    option = f"--trt-engine=m={public(f'engines/{PORTABLE}')}"
    assert gate(option, "--trt-update", isolated=True).data["verdict"] == "passed"
    assert gate(option, "--trt-only").data["verdict"] == "passed"


@pytest.mark.gpu
@pytest.mark.alone
def test_its_answers_and_costs(pytester, gate):
    machine.require("TensorRT 11.0")
    (pytester.path / "pytest-trt.toml").write_text("""
        [models.m]
        reference = "golden"
        repeatability = true
        guard-bytes = true
        budget = { device-memory = "+25%", latency-p50 = "1s" }
    """)
    option = f"--trt-engine=m={public(f'engines/{PORTABLE}')}"
    for verdict in (gate(option, "--trt-update"), gate(option)):
        assert verdict.data["verdict"] == "passed", verdict.output
        assert all(figure["value"] > 0 for figure in verdict.data["measurements"])
    with (pytester.path / "pytest-trt.toml").open("a") as settings:
        settings.write("inputs.x = { min = 2, max = 3 }")
    assert gate(option, "-k", "reference").errors == ["baseline-outdated"]
