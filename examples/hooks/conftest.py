"""Every hook of pytest-trt. This belongs in the project's root, where pytest loads it first."""

from pathlib import Path

import numpy as np

from pytest_trt import Rule

NO_INT64 = Rule(
    id="no-int64",
    level="error",
    summary="A tensor is INT64.",
    why="Our C++ server has no 64-bit buffers.",
    remedy="Cast it to INT32 inside the model.",
)


def pytest_trt_rules():
    return [NO_INT64]


def pytest_trt_check(contract):
    for tensor in contract.tensors:
        if tensor.dtype == "INT64":
            yield NO_INT64.finding(f"{tensor} is INT64", tensor=tensor.name, field="dtype")


def pytest_trt_inputs(shapes):
    if "ids" in shapes:
        return {"ids": np.random.default_rng(0).integers(0, 2, shapes["ids"], dtype=np.int32)}
    return None


def pytest_trt_prepare_runtime(trt):
    """Called in the worker, and for the fixtures in pytest's own process."""
    registry = trt.get_plugin_registry()
    for library in sorted(Path(__file__).parent.glob("plugins/*.so")):
        if registry.load_library(str(library)) is None:
            raise RuntimeError(f"TensorRT refused {library.name}")


def pytest_trt_report(report):
    Path("verdict.txt").write_text(f"{report}\n")
