"""The fixtures, as users' tests meet them. The tests themselves are in tests/users/."""

from pathlib import Path

import pytest
from support import faults, machine, zoo

pytestmark = [pytest.mark.gpu, pytest.mark.builder]

USERS = Path(__file__).parents[1] / "users"
MODELS = ("relu", "two-profiles", "shared-dimension", "types", "shape-tensor", "scalar")


def test_users_tests_pass(pytester, gate):
    for name in (*MODELS, "empty-batch", "bfloat16", "aliased", *zoo.FORMATS):
        if machine.provides(machine.installed(), zoo.HEALTHY[name].needs):
            zoo.HEALTHY[name].build(pytester.path / f"{name}.engine")
    absent = {name for name in zoo.HEALTHY if not (pytester.path / f"{name}.engine").exists()}
    wanted = " and not ".join(["test_users", *absent & {"bfloat16", "aliased"}])
    pytester.makepyfile(test_users=(USERS / "fixtures.py").read_text())
    verdict = gate("--trt-engine=.", "-k", wanted, "-rs", "-W", "error", isolated=True)
    assert verdict.status == 0, verdict.output
    assert "skipped" not in verdict.output


@pytest.mark.parametrize(
    ("file", "needs"),
    [
        ("builder.py", ""),
        ("answers.py", ""),
        ("kernels.py", "TensorRT-RTX"),
        ("timing_caches.py", "full TensorRT"),
        ("selector.py", "TensorRT 8"),
        ("tensorrt_8.py", "TensorRT 8"),
    ],
)
def test_users_tests_that_build_their_engines(pytester, file, needs):
    machine.require(needs)
    pytester.makepyfile(test_users=(USERS / file).read_text())
    result = pytester.runpytest_subprocess("-rs", "-W", "error")
    assert result.parseoutcomes().keys() <= {"passed", "skipped"}
    assert result.ret == 0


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


def test_a_data_dependent_output_goes_through_an_allocator(pytester, gate):
    zoo.relu().build(pytester.path / "m.engine")
    pytester.makeconftest(faults.DATA_DEPENDENT)
    pytester.makepyfile("""
        import numpy as np

        def test_values(trt_context):
            trt_context.raw.set_input_shape("x", (2, 3))
            assert trt_context.readiness().missing == {"x": ("address",), "y": ("allocator",)}
            for rows in (1, 4, 2):
                x = np.arange(-2, rows * 3 - 2, dtype=np.float32).reshape(rows, 3)
                np.testing.assert_array_equal(trt_context.run(x=x)["y"], np.maximum(x, 0))
            assert trt_context.diagnostics("y").has_output_allocator is True
    """)
    verdict = gate("--trt-engine=m.engine", "--trt-update", isolated=True)
    assert verdict.data["verdict"] == "passed", verdict.output


def test_gpu_memory_is_released_when_fixtures_end(pytester, gate):
    zoo.CONVOLUTION.build(pytester.path / "m.engine")
    # Free memory also moves with other processes, so the driver is asked about our own addresses.
    pytester.makeconftest("""
        import weakref, pytest
        from cuda.bindings import driver

        SEEN = {}

        @pytest.fixture
        def seen():
            return SEEN

        def allocated(address):
            return int(driver.cuMemGetAddressRange(address)[0]) == 0

        @pytest.hookimpl(trylast=True)
        def pytest_sessionfinish():
            print("engine alive:", SEEN["engine"]() is not None)
    """)
    pytester.makepyfile("""
        import weakref
        import numpy as np
        from conftest import allocated

        def test_uses(trt_engine, trt_context, seen):
            trt_context.run(x=np.ones((4, 16, 32, 32), np.float32))
            seen["addresses"] = [trt_context.raw.get_tensor_address(name) for name in "xy"]
            seen["context"], seen["engine"] = map(weakref.ref, (trt_context.raw, trt_engine.raw))
            assert all(map(allocated, seen["addresses"]))

        def test_afterwards(trt_engine, seen):
            assert not any(map(allocated, seen["addresses"]))
            assert seen["context"]() is None
    """)
    verdict = gate("--trt-engine=m.engine", "--trt-update", isolated=True)
    assert verdict.status == 0, verdict.output
    assert "engine alive: False" in verdict.output
