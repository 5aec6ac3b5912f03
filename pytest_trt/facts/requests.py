"""What is asked of TensorRT: how to start it and what to run."""

from __future__ import annotations

from typing import Literal, get_args

from pytest_trt.facts.base import Record, UsageError
from pytest_trt.facts.captured import InputFacts
from pytest_trt.facts.snapshot import Point
from pytest_trt.facts.values import Values

# TensorRT-RTX runs a new shape on generic kernels, and swaps in specialized ones at some point.
Kernels = Literal["generic", "specialized"]
ServingMode = Literal["cuda-graph", "contexts", "weight-streaming", "throughput"]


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
    refit: str | None = None  # An ONNX model, whose weights every engine gets when it is loaded.
    embedded: tuple[str, ...] = ()  # The plugin libraries that the plan is known to hold.
    hides_gpu: bool = False  # For a target that is left to another runner.

    @property
    def only_tensorrt(self) -> bool:
        """Whether the worker only loads a plan, and runs no code but TensorRT's and ours."""
        others = self.plugins or self.allow_host_code or self.preparers
        return not (self.to_build or self.hides_gpu or others)


class ValueRange(Record, frozen=True):
    """The values that a generated input takes, both ends included."""

    min: int | float
    max: int | float


class PackedArray(Record, frozen=True):
    """A NumPy array on its way to the worker."""

    dtype: str
    shape: tuple[int, ...]
    data: bytes


class Case(Record, frozen=True, tag=True):
    """Inputs for the worker to make: at a point of a profile or, with none, from the one sample."""

    profile: int
    point: Point | None
    samples: tuple[str, ...] = ()
    ranges: dict[str, ValueRange] = {}  # noqa: RUF012
    supplied: dict[str, PackedArray] = {}  # noqa: RUF012
    chosen: dict[str, Values] = {}  # noqa: RUF012

    def __str__(self) -> str:
        return f"profile {self.profile} at {self.point}" if self.point else "a sample"


class Given(Record, frozen=True, tag=True):
    """Inputs that are made already. `facts` say where each came from."""

    profile: int
    arrays: dict[str, PackedArray]
    facts: tuple[InputFacts, ...]

    def __str__(self) -> str:
        return f"profile {self.profile}"
