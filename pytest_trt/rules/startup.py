"""The figures of `startup` and `host-memory`. A process gives one of each, so several are run."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from msgspec.structs import replace

from pytest_trt.facts.costs import FirstAnswer, Measurement, StartCost, amount
from pytest_trt.facts.expectations import Budget
from pytest_trt.facts.requests import Kernels
from pytest_trt.facts.snapshot import Shapes
from pytest_trt.facts.text import named_dims
from pytest_trt.rules.budget import with_limit

PROCESSES = 5
# One process shows no noise, and a few may agree by chance.
_LEAST_SHARE, _LEAST_MS, _LEAST_BYTES = 0.03, 1.0, 2 << 20


def cost_of(
    name: str,
    tries: Sequence[FirstAnswer],
    shapes: Shapes,
    kernels: Kernels | None,
    *,
    typical: bool = False,
) -> StartCost:
    """Return a figure to judge or, if `typical`, to store.

    Whatever disturbs a start slows it. So the best is judged, and its noise is how far the median
    is from it. Memory moves both ways, so there the median counts.
    """
    if name == "host-memory":
        peaks = sorted(each.peak for each in tries)
        inner = peaks[1:-1] or peaks
        noise = max((inner[-1] - inner[0]) // 2, _LEAST_BYTES)
        return StartCost(shapes, statistics.median_low(peaks), noise, kernels)
    times = [each.milliseconds for each in tries]
    best, median = min(times), statistics.median_low(times)
    spread = round(max(median - best, _LEAST_SHARE * best, _LEAST_MS), 1)
    return StartCost(shapes, median if typical else best, spread, kernels)


def figure_of(
    file: str,
    name: str,
    budget: Budget,
    now: StartCost,
    stored: StartCost | None,
    tries: Sequence[FirstAnswer],
) -> Measurement:
    among = f"{len(tries)} new processes"
    if name == "startup":
        before = amount(min(each.before for each in tries), "ms")
        method = (
            f"from opening the plan to the outputs for {_work(now)}, with no stored kernels, once "
            f"CUDA and TensorRT have started, which took {before}"
        )
        figure, among = Measurement(file, name, now.value, "ms"), f"the best of {among}"
    else:
        method = (
            f"the peak of resident memory until the outputs for {_work(now)}, with CUDA and "
            "TensorRT, and without Python and pytest-trt"
        )
        figure, among = Measurement(file, name, now.value, "bytes"), f"the median of {among}"
    method += f"; {among if tries[1:] else 'in a new process'}"
    figure = replace(figure, noise=now.noise, method=method)
    if stored:
        figure = replace(figure, baseline=stored.value, noise=now.noise + stored.noise)
    return with_limit(figure, budget.limits(name))


def other_work(stored: StartCost, now: StartCost) -> str | None:
    """Return how the baseline was measured, if that is not how the engine is measured now."""
    if (stored.shapes, stored.kernels) == (now.shapes, now.kernels):
        return None
    return f"The baseline was measured with {_work(stored)}.\nIt is now measured with {_work(now)}."


def _work(cost: StartCost) -> str:
    words = named_dims(cost.shapes) or "no inputs"
    return f"{words} on {cost.kernels} kernels" if cost.kernels else words
