"""A network's bindings, held to those of its real engine."""

import pytest
from support import machine, zoo


@pytest.mark.parametrize("name", zoo.HEALTHY)
@pytest.mark.gpu
@pytest.mark.builder
def test_a_healthy_model_passes_and_agrees_with_its_network(pytester, gate, monkeypatch, name):
    machine.require("TensorRT-RTX")  # Only it builds without a GPU.
    spec = zoo.HEALTHY[name]
    spec.save(pytester.path / "m.onnx")
    # Some of these have an unused input, or a format that TensorRT-RTX 1.4 gets wrong.
    (pytester.path / "pytest-trt.toml").write_text("models.m.reference = false")
    options = ("--trt-onnx=m.onnx", f"--trt-build={spec.flags}")
    verdict = gate(*options, "--trt-update")
    assert set(verdict.outcomes.values()) == {"passed"}, verdict.output
    assert verdict.data["models"][0]["bindings"]["source"] == "engine"
    stored = pytester.path / "trt-snapshots/m.json"
    from_engine = stored.read_text()

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    verdict = gate(*options, "--trt-gpu=optional")
    assert verdict.data["models"][0]["bindings"]["source"] == "network"
    assert (verdict.status, verdict.rules()) == (0, []), verdict.output
    if name != "clamped":  # There the network leaves a size unknown, which the update has to keep.
        stored.unlink()
    gate(*options, "--trt-gpu=optional", "--trt-update")
    assert stored.read_text() == from_engine
