"""Measure a new process: the time from a plan's file to its first answer, and its peak memory."""

from __future__ import annotations

import contextlib
import importlib
import re
import time
from collections.abc import Callable
from pathlib import Path

from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.costs import FirstAnswer
from pytest_trt.facts.requests import Kernels, Setup
from pytest_trt.runtime import cuda
from pytest_trt.runtime.dtypes import Array, numpy_dtype
from pytest_trt.runtime.engine import Engine
from pytest_trt.runtime.host import Host


def first_answer(
    start: Callable[[], Host],
    setup: Setup,
    plan: Path,
    bindings: BindingReport,
    feed: dict[str, Array],
    kernels: Kernels | None,
) -> FirstAnswer:
    """`start` starts CUDA and TensorRT, which this process must not have done yet."""
    # What we would import on the way is not the engine's cost.
    for tensor in bindings.tensors:
        numpy_dtype(tensor.dtype)
    for module in ("cuda.bindings.driver", "pytest_trt.runtime.refit"):
        importlib.import_module(module)
    with contextlib.suppress(OSError):  # Forget the peak at which the inputs were received.
        Path("/proc/self/clear_refs").write_text("5")
    ours, began = _status("VmRSS"), time.perf_counter()
    host = start()
    cuda.activate()
    opened = time.perf_counter()
    engine = Engine(
        host,
        plan,
        allow_host_code=setup.allow_host_code,
        bindings=bindings,
        stored_kernels=False,
        refit=setup.refit,
    )
    engine.create_context_with(kernels).run(feed)
    answered, peak = time.perf_counter(), _status("VmHWM")
    engine.close()
    return FirstAnswer(
        milliseconds=round(1000 * (answered - opened), 1),
        before=round(1000 * (opened - began), 1),
        peak=peak - ours,
    )


def _status(field: str) -> int:
    """Return one of this process's sizes in bytes. getrusage's peak can be its parent's."""
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)".encode(), Path("/proc/self/status").read_bytes())
    return int(kibibytes) << 10
