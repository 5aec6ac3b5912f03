"""Judge what an engine costs against its budget and its baseline."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from pytest_trt.facts.costs import Latency, Limit, Measurement, Memory, Timing, amount
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import count, quote
from pytest_trt.rules.table import RULES

# Past this share of its value, a figure's noise could hide a regression that matters.
MAX_NOISE = {"latency-p50": 0.1, "latency-p99": 0.25}
_LAYERS_NAMED = 5


def with_limit(figure: Measurement, limits: Sequence[Limit]) -> Measurement:
    """Return the figure with its tightest limit. A relative one needs the figure's baseline."""
    ceilings = [limit.amount for limit in limits if not limit.relative]
    if (baseline := figure.baseline) is not None:
        percent = 1 if figure.unit == "%" else baseline / 100  # Shares grow by points.
        ceilings += (baseline + limit.amount * percent for limit in limits if limit.relative)
    return replace(figure, limit=min(ceilings, default=None))


def is_noisy(figure: Measurement) -> bool:
    share = MAX_NOISE.get(figure.metric)
    return share is not None and figure.noise > max(share * figure.value, 0.005)


def is_over(figure: Measurement, margin: float = 0) -> bool:
    return figure.limit is not None and figure.value > (figure.limit + margin) * (1 + 1e-9)


def judge_figure(figure: Measurement, explanation: Sequence[str] = ()) -> Finding | None:
    """A figure passes below its limit, and within its noise of it unless that noise is large."""
    if figure.limit is None or not is_over(figure):
        return None
    if not is_over(figure, figure.noise):
        return too_noisy(figure, "whether it is over its limit") if is_noisy(figure) else None
    value, limit = (amount(each, figure.unit) for each in (figure.value, figure.limit))
    if figure.unit == "bytes" and value == limit:
        value, limit = f"{figure.value:,.0f} bytes", f"{figure.limit:,.0f}"
    lines = [f"{figure.title} is {value}, over its limit of {limit}."]
    if figure.baseline is not None:
        was = f"The baseline is {amount(figure.baseline, figure.unit)}"
        growth = figure.unit != "%" and figure.baseline and figure.value / figure.baseline - 1
        lines.append(f"{was}: {growth:+.1%}." if growth else f"{was}.")
    if figure.noise:
        lines.append(f"The measurement's noise is {amount(figure.noise, figure.unit)}.")
    lines += (*explanation, f"Method: {figure.method}.")
    remedy = None
    if figure.baseline is not None:
        remedy = "Find what grew. If it is meant, record a new baseline with --trt-update."
    finding = RULES["budget-exceeded"].finding
    return finding("\n".join(lines), remedy=remedy, profile=figure.profile)


def undecided(figures: Iterable[Measurement]) -> list[str]:
    over = (figure for figure in figures if is_over(figure) and not is_over(figure, figure.noise))
    return [f"{figure}, which is over by less than its noise" for figure in over]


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
        was = f"was {amount(old[name], 'ms')}" if name in old else "new"
        return f"  {quote(name[:200])}: {amount(new[name], 'ms')}{f', {was}' * bool(old)}"

    title = "The layers that slowed most" if old else "The slowest layers"
    return [f"{title}, under TensorRT's profiler:", *map(row, worst[:_LAYERS_NAMED])]


def memory_figures(file: str, now: Memory, old: Memory | None, loads: int) -> list[Measurement]:
    figure = partial(Measurement, file, unit="bytes")
    reported = figure(
        "device-memory, reported",
        now.reported,
        baseline=old.reported if old else None,
        method="what TensorRT states for a context's scratch memory and, if it can, the weights",
    )
    if now.measured is None:
        return [reported]
    measured = figure(
        "device-memory, measured",
        now.measured,
        noise=now.noise,
        baseline=old.measured if old else None,
        method="the fall in the GPU's free memory once every profile has run, without inputs and "
        f"outputs; the median of {count(loads, 'load')}",
    )
    return [reported, measured]


def same_memory(old: Memory, new: Memory) -> bool:
    difference = (old.measured or 0) - (new.measured or 0)
    return old.reported == new.reported and abs(difference) <= new.noise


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
