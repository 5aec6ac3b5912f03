"""TensorRT-RTX's compiled kernels: which kind runs, and their cache."""

import pytest
from support import machine, zoo

UPDATE = ("--trt-engine=m.engine", "--trt-update")


@pytest.mark.gpu
@pytest.mark.builder
def test_rtx_never_falls_back_to_other_kernels(pytester, gate):
    machine.require("TensorRT-RTX")
    zoo.relu().build(pytester.path / "m.engine")
    pytester.makeconftest("""
        def pytest_trt_prepare_runtime(trt):
            default = trt.DynamicShapesKernelSpecializationStrategy.LAZY
            stuck = property(lambda config: default, lambda config, strategy: None)
            trt.IRuntimeConfig.dynamic_shapes_kernel_specialization_strategy = stuck
    """)
    (pytester.path / "pytest-trt.toml").write_text("models.m.repeatability = true")
    assert gate("--trt-engine=m.engine", "--trt-update").errors == ["runner-broken"]


@pytest.mark.gpu
@pytest.mark.builder
def test_compiled_kernels_are_kept_and_a_damaged_cache_is_replaced(
    pytester, gate, monkeypatch, tmp_path
):
    machine.require("TensorRT-RTX")
    monkeypatch.setenv("PYTEST_TRT_CACHE_DIR", str(tmp_path))
    zoo.CONVOLUTION.build(pytester.path / "m.engine")
    gate(*UPDATE)
    (entry,) = tmp_path.glob("kernels/*")
    assert entry.stat().st_size > 1000
    broken = entry.read_bytes()[:-100]
    entry.write_bytes(broken)
    assert gate(*UPDATE).status == 0
    assert entry.read_bytes() != broken
