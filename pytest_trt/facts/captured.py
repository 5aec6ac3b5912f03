"""What was observed: in a file's header, on the runner, and of a build, a load and a run."""

from __future__ import annotations

import errno
from typing import Literal

from pytest_trt.facts.base import (
    InputError,
    Record,
    RunError,
    Unknown,
    UnsupportedError,
    UsageError,
)
from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.context import Readiness
from pytest_trt.facts.values import Values

FileKind = Literal[
    "engine", "timing-cache", "calibration-cache", "onnx", "lfs-pointer", "empty", "unknown"
]
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
Origin = Literal[
    "generated", "chosen", "range", "sample", "fitted sample", "hook", "profile", "link"
]


class FileFacts(Record, frozen=True):
    """What a file's first bytes say. Sizes are in bytes."""

    kind: FileKind
    size: int
    description: str
    tensorrt: str | None = None
    rtx: bool = False
    prefix_size: int = 0
    declared_size: int | None = None  # Of the plan alone, without a prefix.

    def __str__(self) -> str:
        return self.description


class ExternalData(Record, frozen=True):
    """A file with an ONNX model's weights, and how many bytes of it the model needs."""

    location: str
    needed: int
    file: FileFacts | None  # None if there is no file to read.


class Library(Record, frozen=True):
    """A TensorRT Python module."""

    module: str
    version: str

    @property
    def rtx(self) -> bool:
        return self.module == "tensorrt_rtx"

    def __str__(self) -> str:
        return f"{self.module} {self.version}"


def specializes(library: Library | None, bindings: BindingReport) -> bool:
    """Return whether this TensorRT replaces an engine's generic kernels with specialized ones."""
    return library is not None and library.rtx and bindings.contract.has_ranges


class Device(Record, frozen=True):
    """A GPU. `cuda_version` is the newest CUDA that its driver supports."""

    name: str
    compute_capability: str
    multiprocessors: int
    total_memory: int
    cuda_version: str

    def __str__(self) -> str:
        return f"{self.name} (compute capability {self.compute_capability})"


class Obstacle(Record, frozen=True):
    """Why a runner cannot do its part."""

    kind: Literal["no-gpu", "no-cuda-bindings", "driver", "no-tensorrt", "plugin", "hook"]
    reason: str


class Environment(Record, frozen=True):
    library: Library | None
    device: Device | None
    gpu_obstacle: Obstacle | None = None
    library_obstacle: Obstacle | None = None
    gpu: str | None = None  # The device's UUID.


class Failure(Record, frozen=True, tag=True, omit_defaults=True):
    """A step that did not succeed. `rule` and `remedy` are set where the cause is known.

    `options` means that the request was at fault, and `internal` that pytest-trt was.
    """

    kind: Literal["tensorrt", "options", "unsupported", "internal", "disk", "crashed", "timed-out"]
    summary: str
    log: tuple[str, ...] = ()
    rule: str | None = None
    remedy: str | None = None

    @classmethod
    def of(cls, error: Exception) -> Failure:
        if isinstance(error, RunError):
            return cls("tensorrt", error.summary, error.log, error.rule, error.remedy)
        if isinstance(error, UsageError | InputError):
            return cls("options", str(error))
        if isinstance(error, UnsupportedError):
            return cls("unsupported", str(error))
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            return cls("disk", str(error))
        import traceback

        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{'/'.join(frame.filename.split('/')[-2:])}, line {frame.lineno}"
        return cls("internal", f"{type(error).__name__}: {error} (in {place})")


class Loaded(Record, frozen=True, tag=True):
    bindings: BindingReport
    stripped: bool | Unknown
    hardware_compatibility: str
    warnings: tuple[str, ...]


class InputFacts(Record, frozen=True, omit_defaults=True):
    name: str
    sizes: tuple[int, ...]  # The shape or, for a shape tensor, the values.
    origin: Origin
    values: Values | None = None  # Those that were chosen from the ONNX model.


class OutputFacts(Record, frozen=True):
    """Counts of elements. An aliased output starts as its input, so `unwritten` is unknown."""

    name: str
    shape: tuple[int, ...]
    unwritten: int | Unknown
    first_unwritten: tuple[int, ...] | None
    nan: int
    infinite: int
    first_not_finite: tuple[int, ...] | None
    all_zero: bool


class Overrun(Record, frozen=True):
    """How many bytes before and past a buffer of `size` bytes the engine's writes reached."""

    name: str
    size: int
    before: int
    after: int


class Ran(Record, frozen=True):
    """One execution, as far as it got."""

    profile: int
    inputs: tuple[InputFacts, ...]
    readiness: Readiness | None = None
    outputs: tuple[OutputFacts, ...] = ()
    failure: Failure | None = None
    gpu_usable: bool = True  # False after an error that CUDA repeats on every later call.
    overruns: tuple[Overrun, ...] = ()
