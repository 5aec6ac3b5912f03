"""Judge what an engine costs against its budget and its baseline."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from pytest_trt.facts.costs import (
    Latency,
    Limit,
    Measurement,
    Memory,
    StartCost,
    Throughput,
    Timing,
    amount,
    cost,
)
from pytest_trt.facts.expectations import Budget
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.precision import Precision
from pytest_trt.facts.text import count, named_dims, quote
from pytest_trt.rules.table import RULES

# Past both this share of its value and this amount, a figure's noise could hide a regression.
MAX_NOISE = {
    "latency-p50": (0.1, 0.005),
    "latency-p99": (0.25, 0.005),
    "throughput": (0.1, 0.005),
    "startup": (0.25, 10),
    "host-memory": (0.1, 8 << 20),
}
_LAYERS_NAMED = 5

_Timed = Latency | Throughput
_Cost = int | Mapping[Precision, int] | Memory | StartCost | tuple[_Timed, ...]


def with_limit(figure: Measurement, limits: Sequence[Limit]) -> Measurement:
    """Return the figure with its tightest limit. A relative one needs the figure's baseline."""
    ceilings = [limit.amount for limit in limits if not limit.relative]
    if (baseline := figure.baseline) is not None:
        percent = 1 if figure.unit == "%" else baseline / 100  # Shares grow by points.
        was = cost(baseline, figure.unit)
        ceilings += (was + limit.amount * percent for limit in limits if limit.relative)
    return replace(figure, limit=cost(min(ceilings), figure.unit) if ceilings else None)


def is_noisy(figure: Measurement) -> bool:
    share, least = MAX_NOISE.get(figure.metric, (0, math.inf))
    return figure.noise > max(share * figure.value, least)


def is_over(figure: Measurement, margin: float = 0) -> bool:
    """Return whether a figure is on the wrong side of its limit, by more than `margin`."""
    if figure.limit is None:
        return False
    return cost(figure.value - figure.limit, figure.unit) > margin + abs(figure.limit) * 1e-9


def _side(figure: Measurement) -> str:
    return "under" if figure.unit == "/s" else "over"


def judge_figure(figure: Measurement, explanation: Sequence[str] = ()) -> Finding | None:
    """A figure passes below its limit, and within its noise of it unless that noise is large."""
    if figure.limit is None or not is_over(figure):
        return None
    if not is_over(figure, figure.noise):
        what = f"whether it is {_side(figure)} its limit"
        return too_noisy(figure, what) if is_noisy(figure) else None
    value, limit = (amount(each, figure.unit) for each in (figure.value, figure.limit))
    if figure.unit == "bytes" and value == limit:
        value, limit = f"{figure.value:,.0f} bytes", f"{figure.limit:,.0f}"
    lines = [f"{figure.title} is {value}, {_side(figure)} its limit of {limit}."]
    if figure.baseline is not None:
        was = f"The baseline is {amount(figure.baseline, figure.unit)}"
        growth = figure.unit != "%" and figure.baseline and figure.value / figure.baseline - 1
        lines.append(f"{was}: {growth:+.1%}." if growth else f"{was}.")
    if figure.noise:
        lines.append(f"The measurement's noise is {amount(figure.noise, figure.unit)}.")
    lines += (*explanation, f"Method: {figure.method}.")
    remedy = None
    if figure.baseline is not None:
        remedy = "Find what grew. If you intend this, record a new baseline with --trt-update."
    finding = RULES["budget-exceeded"].finding
    return finding("\n".join(lines), remedy=remedy, profile=figure.profile)


def judge_figures(figures: Iterable[Measurement], explanation: Sequence[str] = ()) -> list[Finding]:
    return [finding for figure in figures if (finding := judge_figure(figure, explanation))]


def undecided(figures: Iterable[Measurement]) -> list[str]:
    over = (figure for figure in figures if is_over(figure) and not is_over(figure, figure.noise))
    return [f"{figure}, which is {_side(figure)} by less than its noise" for figure in over]


def too_noisy(figure: Measurement, what: str) -> Finding:
    message = f"{figure}.\nWith that much noise, this does not show {what}."
    return RULES["latency-unsteady"].finding(message, profile=figure.profile)


def slower_layers(old: Mapping[str, float], new: Mapping[str, float]) -> list[str]:
    """Return lines that name the layers that gained most or, with no baseline, that take most."""
    gains = {name: time - old.get(name, 0) for name, time in new.items()}
    least = max(sum(new.values()) * 0.005, 0.002)
    worst = sorted((n for n in gains if gains[n] > least), key=gains.__getitem__, reverse=True)
    if not new:
        return ["TensorRT gave no times of layers."]
    if not worst:
        return ["No one layer stands out."]

    def row(name: str) -> str:
        time = f"  {quote(name[:200])}: {amount(new[name], 'ms')}"
        if not old:
            return time
        return f"{time}, was {amount(old[name], 'ms')}" if name in old else f"{time}, new"

    title = "The layers that slowed most" if old else "The slowest layers"
    return [f"{title}, under TensorRT's profiler:", *map(row, worst[:_LAYERS_NAMED])]


def size_figures(file: str, budget: Budget, size: int, old: int | None) -> list[Measurement]:
    figure = Measurement(file, "file-size", size, "bytes", baseline=old, method="the plan")
    return [with_limit(figure, budget.limits("file-size"))]


def precision_figures(
    file: str, budget: Budget, layers: Mapping[Precision, int], old: Mapping[Precision, int] | None
) -> list[Measurement]:
    def share(mix: Mapping[Precision, int], name: Precision) -> float:
        return 100 * mix.get(name, 0) / max(sum(mix.values()), 1)

    def figure(name: Precision) -> Measurement:
        mix = ", ".join(f"{number} {precision}" for precision, number in layers.items())
        return Measurement(
            file,
            f"{name} layers",
            share(layers, name),
            "%",
            baseline=share(old, name) if old else None,
            method=f"the layers by the type that they read, from the inspector ({mix})",
        )

    return [with_limit(figure(name), limits) for name, limits in budget.precision_limits().items()]


def memory_figures(
    file: str, budget: Budget, now: Memory, old: Memory | None, loads: int
) -> list[Measurement]:
    limits = budget.limits("device-memory")
    figure = partial(Measurement, file, unit="bytes")
    reported = figure(
        "device-memory, reported",
        now.reported,
        baseline=old.reported if old else None,
        method="what TensorRT states for a context's scratch memory and, if it can, the weights",
    )
    if now.measured is None:
        return [with_limit(reported, limits)]
    measured = figure(
        "device-memory, measured",
        now.measured,
        noise=now.noise,
        baseline=old.measured if old else None,
        method="the fall in the GPU's free memory once every profile has run, without inputs and "
        f"outputs; the median of {count(loads, 'load')}",
    )
    return [with_limit(reported, limits), with_limit(measured, limits)]


def judge_latency(
    file: str, budget: Budget, now: Sequence[Latency], stored: Sequence[Latency] | None, loads: int
) -> tuple[list[Measurement], list[Finding]]:
    """Return each profile's figures, and at most one finding a profile."""
    figures, findings = list[Measurement](), list[Finding]()
    for profile, new in enumerate(now):
        old = stored[profile] if stored else None
        method = (
            f"CUDA events around each of {new.enqueues:,} enqueues of {_work(new)} after a "
            f"warm-up, without copies; the best of {count(loads, 'load')}"
        )
        for key, timing in _timings(new).items():
            figure = Measurement(
                file, key, timing.value, "ms", timing.noise, None, None, profile, method
            )
            if was := old and _timings(old)[key]:
                figure = replace(figure, baseline=was.value, noise=timing.noise + was.noise)
            figures.append(with_limit(figure, budget.limits(key)))
        layers = slower_layers(old.layers if old else {}, new.layers)
        findings += judge_figures(figures[-2:], layers)[:1]
    return figures, findings


def judge_throughput(
    file: str,
    budget: Budget,
    now: Sequence[Throughput],
    stored: Sequence[Throughput] | None,
    loads: int,
) -> tuple[list[Measurement], list[Finding]]:
    figures = []
    for profile, new in enumerate(now):
        method = (
            f"requests of {_work(new)}, each enqueued and waited for, without copies; "
            f"the best of {count(loads, 'load')}"
        )
        rate = new.rate
        figure = Measurement(
            file, "throughput", rate.value, "/s", rate.noise, None, None, profile, method
        )
        if was := stored and stored[profile].rate:
            figure = replace(figure, baseline=was.value, noise=rate.noise + was.noise)
        figures.append(with_limit(figure, budget.limits("throughput")))
    return figures, judge_figures(figures)


def judge_as_baseline(budget: Budget, figures: Iterable[Measurement]) -> Finding | None:
    noisy = (figure for figure in figures if budget.limits(figure.metric) and is_noisy(figure))
    return next((too_noisy(figure, "a baseline") for figure in noisy), None)


def other_work(stored: Sequence[_Timed], now: Sequence[_Timed]) -> str | None:
    """Return how the baseline was timed, if that is not how the engine is timed now."""
    if list(map(_conditions, stored)) == list(map(_conditions, now)):
        return None
    was, are = ("; ".join(map(_work, side)) for side in (stored, now))
    return f"The baseline was timed with {was}.\nIt is now timed with {are}."


def _conditions(timed: _Timed) -> tuple[object, ...]:
    return timed.shapes, timed.generic, isinstance(timed, Throughput) and timed.contexts


def _work(timed: _Timed) -> str:
    words = named_dims(timed.shapes) or "no inputs"
    words += f" in {count(timed.contexts, 'context')}" if isinstance(timed, Throughput) else ""
    return f"{words} on generic kernels" if timed.generic else words


def _timings(timed: _Timed) -> dict[str, Timing]:
    if isinstance(timed, Throughput):
        return {"throughput": timed.rate}
    return {"latency-p50": timed.p50, "latency-p99": timed.p99}


def has_moved(old: _Cost, new: _Cost, budget: Budget) -> bool:
    """Return whether a part of a baseline differs from what is measured now by more than noise."""
    if isinstance(old, Memory) and isinstance(new, Memory):
        difference = (old.measured or 0) - (new.measured or 0)
        return old.reported != new.reported or abs(difference) > new.noise
    if isinstance(old, StartCost) and isinstance(new, StartCost):
        same_work = (old.shapes, old.kernels) == (new.shapes, new.kernels)
        return not same_work or abs(old.value - new.value) > old.noise + new.noise
    if isinstance(old, tuple) and isinstance(new, tuple):
        return other_work(old, new) is not None or any(
            abs(was[key].value - now[key].value) > was[key].noise + now[key].noise
            for was, now in zip(map(_timings, old), map(_timings, new), strict=True)
            for key in filter(budget.limits, now)
        )
    return old != new


def typical_memory(tries: Sequence[Memory]) -> Memory:
    """Another program can take or free memory meanwhile, so the median counts."""
    measured = [each.measured for each in tries if each.measured is not None]
    return replace(tries[0], measured=statistics.median_low(measured) if measured else None)


def best_latency(tries: Sequence[Latency]) -> Latency:
    """Whatever disturbs a measurement slows it, so the best counts."""
    best = min(tries, key=lambda each: each.p50.value)
    return replace(best, p99=min((each.p99 for each in tries), key=lambda timing: timing.value))


def typical_latency(tries: Sequence[Latency]) -> Latency:
    """Return a baseline: the median of some loads, with the noise between them."""

    def middle(timings: list[Timing]) -> Timing:
        ordered = sorted(timings, key=lambda timing: timing.value)
        median = ordered[(len(ordered) - 1) // 2]
        # Of the spread, only the lower half is the engine's own: the upper may be a disturbance.
        return Timing(median.value, round(max(median.noise, median.value - ordered[0].value), 4))

    p50, p99 = middle([each.p50 for each in tries]), middle([each.p99 for each in tries])
    return replace(next(each for each in tries if each.p50.value == p50.value), p50=p50, p99=p99)


def best_throughput(tries: Sequence[Throughput]) -> Throughput:
    return max(tries, key=lambda each: each.rate.value)


def typical_throughput(tries: Sequence[Throughput]) -> Throughput:
    """As for latency, only the spread towards the best load is the engine's own."""
    median = sorted(tries, key=lambda each: each.rate.value)[len(tries) // 2]
    noise = max(median.rate.noise, best_throughput(tries).rate.value - median.rate.value)
    return replace(median, rate=Timing(median.rate.value, round(noise, 4)))
