"""Which of TensorRT's Python modules to try, and in what order."""

from __future__ import annotations

import os
from collections.abc import Sequence

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.text import nearest

__tracebackhide__ = True

FULL, RTX, LEAN, DISPATCH = "tensorrt", "tensorrt_rtx", "tensorrt_lean", "tensorrt_dispatch"
MODULES = (FULL, RTX, LEAN, DISPATCH)


def forced() -> str | None:
    """Return the module that PYTEST_TRT_LIBRARY names."""
    name = os.environ.get("PYTEST_TRT_LIBRARY") or None
    if name is not None and name not in MODULES:
        raise UsageError(f"PYTEST_TRT_LIBRARY={name} is not a TensorRT. {nearest(name, MODULES)}")
    return name


def candidates() -> tuple[str, ...]:
    """Return the modules to try where no plan decides."""
    return (name,) if (name := forced()) else MODULES


def for_plan(rtx: bool) -> tuple[str, ...]:
    """Return the modules to try for a plan. The wrong product comes last, to name the mismatch."""
    return (RTX, FULL, LEAN, DISPATCH) if rtx else (FULL, LEAN, DISPATCH, RTX)


def builders(candidates: Sequence[str], gpu: bool) -> list[str]:
    """Return the candidates that can build. Only RTX does so without a GPU."""
    return [name for name in candidates if name == RTX or (gpu and name == FULL)]
