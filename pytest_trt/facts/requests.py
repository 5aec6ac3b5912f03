"""What is asked of TensorRT: how to start it and what to run."""

from __future__ import annotations

from typing import Literal, get_args

from pytest_trt.facts.base import Record, UsageError
from pytest_trt.facts.snapshot import Point

# TensorRT-RTX runs a new shape on generic kernels, and swaps in specialized ones at some point.
Kernels = Literal["generic", "specialized"]


def check_kernels(given: object) -> None:
    if given not in (None, *get_args(Kernels)):
        raise UsageError(f'kernels={given!r} is neither "generic" nor "specialized".')


class Preparer(Record, frozen=True):
    """An implementation of `pytest_trt_prepare_runtime`, and the arguments that it takes."""

    module: str
    path: str
    function: str
    arguments: tuple[str, ...]


class Setup(Record, frozen=True):
    """Which TensorRT to start, and what to load into it before any engine."""

    libraries: tuple[str, ...]  # Module names, best first.
    model: str = ""
    to_build: bool = False
    plugins: tuple[str, ...] = ()
    allow_host_code: bool = False
    preparers: tuple[Preparer, ...] = ()


class ValueRange(Record, frozen=True):
    """The values that a generated input takes, both ends included."""

    min: int | float
    max: int | float


class Array(Record, frozen=True):
    """A NumPy array on its way to the worker."""

    dtype: str
    shape: tuple[int, ...]
    data: bytes


class Case(Record, frozen=True):
    """One execution: a point of a profile or, when `point` is None, the one sample as it is."""

    profile: int
    point: Point | None
    samples: tuple[str, ...] = ()
    ranges: dict[str, ValueRange] = {}  # noqa: RUF012
    supplied: dict[str, Array] = {}  # noqa: RUF012
    kernels: Kernels | None = None
