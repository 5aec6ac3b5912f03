"""The choice between TensorRT-RTX's kinds of kernel."""

import pytest
from support import machine, zoo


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
