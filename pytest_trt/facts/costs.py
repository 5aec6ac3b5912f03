"""What an engine costs: as measured, as stored in a baseline, and as a budget allows."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from msgspec import Meta

from pytest_trt.facts.base import Record
from pytest_trt.facts.precision import Precision

Unit = Literal["bytes", "ms", "%", "/s"]  # Of a rate, and of nothing else, more is better.
_Size = Annotated[int, Meta(ge=0)]
_Time = Annotated[float, Meta(ge=0)]

_UNITS: dict[Unit, Mapping[str, float]] = {
    "bytes": {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30},
    "ms": {"us": 1e-3, "µs": 1e-3, "ms": 1, "s": 1e3},
    "%": {"%": 1},
    "/s": {"/s": 1},
}
_EXAMPLES = {"bytes": "120MiB", "ms": "3ms", "%": "10%", "/s": "500/s"}


class Limit(Record, frozen=True):
    """At most `amount` or, if `relative`, at most `amount` percent worse than the baseline.

    A least rate is negative, so that the lower of two limits is always the stricter.
    """

    amount: float
    relative: bool


def parse_limits(written: str | Sequence[str], unit: Unit, example: str = "") -> list[Limit]:
    """Return the limits in `"3ms"`, `"+5%"` or a list of such, or raise a ValueError."""
    factors = {name.casefold(): factor for name, factor in _UNITS[unit].items()}
    limits, (worse, side) = [], ("-", "under") if unit == "/s" else ("+", "over")
    for text in [written] if isinstance(written, str) else written or [""]:
        match = re.fullmatch(r"\s*([+-]?)\s*([0-9]{1,15}(?:\.[0-9]+)?)\s*(\S+)\s*", text)
        if match and match[1] == worse and match[3] == "%":
            limits.append(Limit(float(match[2]), relative=True))
        elif match and not match[1] and match[3].casefold() in factors:
            size = float(match[2]) * factors[match[3].casefold()]
            limits.append(Limit(cost(size, unit), relative=False))
        else:
            raise ValueError(
                f'{text if written else []!r} is not a limit. Write "{example or _EXAMPLES[unit]}" '
                f"(with {', '.join(_UNITS[unit])}),"
                f' or "{worse}5%" for so much {side} the baseline.'
            )
    return limits


def cost(value: float, unit: Unit) -> float:
    """Return a figure in such a way that more is worse. Doing so again gives the figure back."""
    return -value if unit == "/s" else value


def parse_share(written: str) -> Limit:
    """Return `"50%"` as a relative limit and `"2GiB"` as an absolute one, or raise a ValueError."""
    is_share = written.strip().endswith("%")
    with contextlib.suppress(ValueError):
        (limit,) = parse_limits(written, "%" if is_share else "bytes")
        if not limit.relative and not (is_share and limit.amount > 100):
            return Limit(limit.amount, relative=is_share)
    raise ValueError(f'{written!r} is neither a share, such as "50%", nor a size, such as "2GiB".')


def amount(value: float, unit: Unit) -> str:
    """Return `52.1 MiB`, `1.007 ms` or `12.5%`."""
    if unit == "%":
        return f"{value:.3g}%"
    if unit == "/s":
        return f"{value:.4g}/s" if value < 1000 else f"{value:,.0f}/s"
    if unit == "ms":
        return f"{value:.4g} ms" if value < 1000 else f"{value:,.0f} ms"
    name = next((name for name in ("GiB", "MiB", "KiB") if value >= _UNITS[unit][name]), "B")
    return f"{value / _UNITS[unit][name]:.4g} {name}"


class Timing(Record, frozen=True):
    """A percentile in milliseconds, or a rate, and how far it moves between measurements."""

    value: _Time
    noise: _Time


class Latency(Record, frozen=True, omit_defaults=True):
    """The GPU time of one enqueue at a profile's opt shapes. `layers` are in milliseconds."""

    shapes: dict[str, tuple[int, ...]]
    p50: Timing
    p99: Timing
    enqueues: int
    layers: dict[str, float]
    generic: bool = False  # On the generic kernels of TensorRT-RTX.


class Throughput(Record, frozen=True):
    """Requests a second at a profile's opt shapes, from so many contexts at once."""

    shapes: dict[str, tuple[int, ...]]
    contexts: int
    rate: Timing
    generic: bool


class Memory(Record, frozen=True):
    """Bytes on the GPU for an engine and one context, without the caller's buffers."""

    reported: _Size
    measured: _Size | None  # None where the GPU shares the host's memory.
    noise: _Size


class Measured(Record, frozen=True, tag=True):
    """What one fresh load of an engine cost. `latency` has one entry a profile, if it was timed."""

    memory: Memory
    latency: tuple[Latency, ...]


class FirstAnswer(Record, frozen=True, tag=True):
    """What one new process took from a plan's file to its first outputs."""

    milliseconds: float
    before: float  # The milliseconds in which it started CUDA and TensorRT.
    peak: int  # Its resident bytes, beyond what it held before that.


class StartCost(Record, frozen=True, omit_defaults=True):
    """The milliseconds or the bytes of a new process that answers profile 0's opt shapes."""

    shapes: dict[str, tuple[int, ...]]
    value: _Time
    noise: _Time
    kernels: Literal["generic", "specialized"] | None = None


class Costs(Record, frozen=True, omit_defaults=True):
    """A model's baseline on one kind of GPU with one TensorRT, as stored in `budget.json`."""

    format_version: Literal[1]
    file_size: _Size | None = None
    precisions: dict[Precision, _Size] | None = None
    memory: Memory | None = None
    latency: tuple[Latency, ...] | None = None
    throughput: tuple[Throughput, ...] | None = None
    startup: StartCost | None = None
    host_memory: StartCost | None = None


class Measurement(Record, frozen=True):
    """One figure of a report. `file` is the id of the model's file, and `limit` the tightest."""

    file: str
    metric: str
    value: float
    unit: Unit
    noise: float = 0
    baseline: float | None = None
    limit: float | None = None
    profile: int | None = None
    method: str = ""

    @property
    def title(self) -> str:
        return self.metric + ("" if self.profile is None else f" of profile {self.profile}")

    def __str__(self) -> str:
        noise = f" ± {amount(self.noise, self.unit)}" if self.noise else ""
        known = {"baseline": self.baseline, "limit": self.limit}
        rest = (f", {k} {amount(v, self.unit)}" for k, v in known.items() if v is not None)
        return f"{self.title} {amount(self.value, self.unit)}{noise}{''.join(rest)}"
