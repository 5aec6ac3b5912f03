"""What a model's settings, or an assertion, expect of its outputs and its costs."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, field, structs

from pytest_trt.facts.base import Record
from pytest_trt.facts.costs import Limit, Unit, parse_limits
from pytest_trt.facts.precision import PRECISIONS, Precision, precision_of
from pytest_trt.facts.snapshot import POINTS, Point
from pytest_trt.facts.text import nearest, quote

MAX_SWEEP = 10_000
MAX_CONTEXTS = 256

_Bound = Annotated[float, Meta(ge=0, le=1e300)]
_Limits = str | tuple[str, ...]
Function = Annotated[str, Meta(pattern=r"^.+:\w+$")]  # A Python file, and a name in it.
SweepCount = Annotated[int, Meta(ge=1, le=MAX_SWEEP)]


class Detections(Record, frozen=True):
    """What belongs to an output's boxes. Names are those of other outputs."""

    scores: str | Annotated[int, Meta(ge=0)] | None = None  # A number is one of its own columns.
    classes: str | None = None
    count: str | None = None  # The output that says how many rows of each image are used.
    others: tuple[str, ...] = ()  # Further outputs with one row for each box, such as masks.
    threshold: float | None = None  # The least score that the model keeps.

    @property
    def members(self) -> list[str]:
        """The outputs that have a row for each box."""
        return [name for name in (self.scores, self.classes, *self.others) if isinstance(name, str)]

    @property
    def outputs(self) -> list[str]:
        return [*self.members, self.count] if self.count else self.members


class OutputSettings(Record, frozen=True, rename="kebab"):
    """What an output does by design, and how close it has to be. Any tolerance ends the default."""

    non_finite: bool = False
    partly_written: bool = False
    absolute: _Bound | None = None
    relative: _Bound | None = None
    cosine: Annotated[float, Meta(gt=0, le=1)] | None = None
    top_k: Annotated[int, Meta(ge=1)] | None = None
    outliers: Annotated[float, Meta(ge=0, lt=1)] = 0  # The share of elements that may differ.
    compare: bool = True
    detections: bool | Detections | None = None  # None leaves it to what is recognized.

    @property
    def has_tolerance(self) -> bool:
        return (self.absolute, self.relative, self.cosine, self.top_k) != (None,) * 4


class Reference(Record, frozen=True):
    """An ONNX model, an engine or a place for golden files, and where to compare with it."""

    path: Annotated[str, Meta(min_length=1)]
    points: tuple[Point, ...] = POINTS


class Dataset(Record, frozen=True, rename="kebab"):
    """Labelled samples, and how far the engine's metric on them may be below the reference's."""

    samples: Annotated[str, Meta(min_length=1)]
    metric: Function
    max_drop: _Bound


class Sweep(Record, frozen=True, rename="kebab"):
    """How many shapes of each profile are run, and what each axis of an input is a multiple of."""

    shapes: SweepCount = 16
    seed: int = 0
    multiple_of: dict[str, tuple[Annotated[int, Meta(ge=1)], ...]] = field(default_factory=dict)


class Serving(Record, frozen=True, rename="kebab"):
    """How production runs the engine. `contexts = true` takes Triton's instance count."""

    cuda_graph: bool = False
    contexts: bool | Annotated[int, Meta(ge=1, le=MAX_CONTEXTS)] = False
    refit: Annotated[str, Meta(min_length=1)] | None = None
    weight_streaming: str | None = None

    def modes(self) -> list[str]:
        return [name.replace("_", "-") for name, value in structs.asdict(self).items() if value]


class Budget(Record, frozen=True, rename="kebab"):
    """Each limit is absolute (`"3ms"`), relative to the baseline (`"+5%"`), or a list of both."""

    file_size: _Limits | None = None
    device_memory: _Limits | None = None
    latency_p50: _Limits | None = None
    latency_p99: _Limits | None = None
    precisions: dict[str, _Limits] = field(default_factory=dict)
    throughput: _Limits | None = None
    startup: _Limits | None = None
    host_memory: _Limits | None = None

    def limits(self, key: str) -> list[Limit]:
        written = getattr(self, key.replace("-", "_"))
        return [] if written is None else _parsed(key, written, _UNITS[key])

    def precision_limits(self) -> dict[Precision, list[Limit]]:
        limits: dict[Precision, list[Limit]] = {}
        for name, written in self.precisions.items():
            if (precision := precision_of(name)) is None:
                raise ValueError(
                    f"precisions: {quote(name)} is not a precision. {nearest(name, PRECISIONS)}"
                )
            limits.setdefault(precision, []).extend(_parsed(f"precisions.{name}", written, "%"))
        return limits

    def checks(self) -> dict[str, bool]:
        """Return the checks that this asks for, and whether each needs a baseline.

        Raises a ValueError that names the first key whose value is not a limit.
        """
        limits = {
            "file-size": self.limits("file-size"),
            "device-memory": self.limits("device-memory"),
            "precisions": [limit for each in self.precision_limits().values() for limit in each],
            "latency": self.limits("latency-p50") + self.limits("latency-p99"),
            "throughput": self.limits("throughput"),
            "startup": self.limits("startup"),
            "host-memory": self.limits("host-memory"),
        }
        return {name: any(x.relative for x in each) for name, each in limits.items() if each}


_UNITS: dict[str, Unit] = {
    "file-size": "bytes",
    "device-memory": "bytes",
    "latency-p50": "ms",
    "latency-p99": "ms",
    "throughput": "/s",
    "startup": "ms",
    "host-memory": "bytes",
}
_OF_A_PROCESS = {"startup": "2s", "host-memory": "500MiB"}  # Each with an example.


def _parsed(key: str, written: _Limits, unit: Unit) -> list[Limit]:
    try:
        limits = parse_limits(written, unit, _OF_A_PROCESS.get(key, ""))
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None
    if key in _OF_A_PROCESS and Limit(0, relative=False) in limits:
        raise ValueError(f'{key}: no process meets a limit of 0. Write "{_OF_A_PROCESS[key]}".')
    return limits
