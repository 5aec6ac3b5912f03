"""Budgets: measure as often as it takes, and judge against limits and a baseline."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_trt.facts.costs import Costs, Latency, Measured, Measurement, Memory
from pytest_trt.facts.demands import Budget
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.precision import Precision
from pytest_trt.facts.text import count, named_dims
from pytest_trt.rules import budget as rules
from pytest_trt.rules.table import RULES

LOADS = 3
# Each check, and its key in a baseline.
CHECKS = {
    "file-size": "file_size",
    "device-memory": "memory",
    "precisions": "precisions",
    "latency": "latency",
}
_PERCENTILES = ("latency-p50", "latency-p99")


@dataclass
class Verdict:
    """`record` is what the baseline should now hold, if that is to be written and has changed."""

    figures: list[Measurement] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    record: Any = None
    gaps: list[str] = field(default_factory=list)


@dataclass
class Meter:
    """One engine's costs. `measure` loads it afresh, and is called at most `LOADS` times."""

    id: str
    budget: Budget
    file_size: Callable[[], int]
    precisions: Callable[[], dict[Precision, int]]
    measure: Callable[[], Measured]
    _loads: list[Measured] = field(default_factory=list)

    def check(self, name: str, baseline: Costs, *, record: bool = False) -> Verdict:
        """With `record`, relative limits hold against what is measured now, and so pass."""
        stored = getattr(baseline, CHECKS[name])
        if name == "file-size":
            return self._file_size(stored, record)
        if name == "precisions":
            return self._precisions(stored, record)
        return (self._latency if name == "latency" else self._memory)(stored, record)

    def _measured(self, loads: int) -> list[Measured]:
        while len(self._loads) < loads:
            self._loads.append(self.measure())
        return self._loads[:loads]

    def _file_size(self, stored: int | None, record: bool) -> Verdict:
        size = self.file_size()
        baseline = size if record else stored
        figure = Measurement(self.id, "file-size", size, "bytes", 0, baseline, method="the plan")
        figures = [rules.with_limit(figure, self.budget.limits("file-size"))]
        return Verdict(figures, _judged(figures), size if record and size != stored else None)

    def _precisions(self, stored: dict[Precision, int] | None, record: bool) -> Verdict:
        layers = self.precisions()
        if not layers:
            remedy = (
                "Build it with --profilingVerbosity=detailed, and use a TensorRT that inspects."
            )
            message = "The engine does not tell its layers' precisions."
            raise Blocked(RULES["unsupported"].finding(message, remedy=remedy))
        baseline = layers if record else stored

        def share(mix: dict[Precision, int], name: Precision) -> float:
            return 100 * mix.get(name, 0) / max(sum(mix.values()), 1)

        mix = ", ".join(f"{number} {name}" for name, number in layers.items())
        figures = [
            rules.with_limit(
                Measurement(
                    self.id,
                    f"{name} layers",
                    share(layers, name),
                    "%",
                    baseline=share(baseline, name) if baseline else None,
                    method=f"the layers by the type that they read, from the inspector ({mix})",
                ),
                limits,
            )
            for name, limits in self.budget.precision_limits().items()
        ]
        return Verdict(figures, _judged(figures), layers if record and layers != stored else None)

    def _memory(self, stored: Memory | None, record: bool) -> Verdict:
        def figures(loads: int) -> tuple[Memory, list[Measurement]]:
            now = rules.typical_memory([each.memory for each in self._measured(loads)])
            found = rules.memory_figures(self.id, now, now if record else stored, loads)
            return now, [rules.with_limit(f, self.budget.limits("device-memory")) for f in found]

        now, found = figures(LOADS if record else 1)
        # Less than nothing, or than TensorRT states: another program has freed some meanwhile.
        if now.measured is not None and (
            rules.is_over(found[1]) or now.measured + now.noise < now.reported
        ):
            now, found = figures(LOADS)
        changed = stored is None or not rules.same_memory(stored, now)
        verdict = Verdict(found, _judged(found)[-1:], now if record and changed else None)
        if now.measured is None:
            verdict.gaps.append("the memory in use, since this GPU shares the host's")
        return verdict

    def _latency(self, stored: Sequence[Latency] | None, record: bool) -> Verdict:
        if record:
            return self._record_latency(stored)
        verdict = Verdict()
        for loads in range(1, LOADS + 1):
            tries = zip(*(each.latency for each in self._measured(loads)), strict=True)
            now = [rules.best_latency(each) for each in tries]
            if stored is not None and (change := _other_work(stored, now)):
                raise Blocked(RULES["baseline-outdated"].finding(change))
            verdict = self._judge_latency(now, stored, f"the best of {count(loads, 'load')}")
            if not any(map(rules.is_over, verdict.figures)):
                break
        return verdict

    def _record_latency(self, stored: Sequence[Latency] | None) -> Verdict:
        tries = zip(*(each.latency for each in self._measured(LOADS)), strict=True)
        now = tuple(rules.typical_latency(each) for each in tries)
        verdict = self._judge_latency(now, now, f"the median of {LOADS} loads")
        # A baseline from a busy GPU would excuse later regressions.
        noisy = [f for f in verdict.figures if f.limit is not None and rules.is_noisy(f)]
        verdict.findings += (rules.too_noisy(figure, "a baseline") for figure in noisy[:1])
        moved = stored is None or _other_work(stored, now) is not None
        for old, new in zip(stored or (), now, strict=False):
            for key in (key for key in _PERCENTILES if self.budget.limits(key)):
                was, timing = getattr(old, key[-3:]), getattr(new, key[-3:])
                moved = moved or abs(was.value - timing.value) > was.noise + timing.noise
        verdict.record = now if moved and not noisy else None
        return verdict

    def _judge_latency(
        self, now: Sequence[Latency], stored: Sequence[Latency] | None, loads: str
    ) -> Verdict:
        verdict = Verdict()
        for profile, new in enumerate(now):
            old = stored[profile] if stored else None
            method = (
                f"CUDA events around each of {new.enqueues:,} enqueues of {_listed(new)} after a "
                f"warm-up, without copies; {loads}"
            )
            figures = []
            for key in _PERCENTILES:
                timing, was = getattr(new, key[-3:]), getattr(old, key[-3:], None)
                noise = timing.noise + (was.noise if was and old is not new else 0)
                figure = Measurement(
                    self.id,
                    key,
                    timing.value,
                    "ms",
                    noise,
                    was.value if was else None,
                    None,
                    profile,
                    method,
                )
                figures.append(rules.with_limit(figure, self.budget.limits(key)))
            before = old.layers if old and old is not new else {}
            verdict.figures += figures
            verdict.findings += _judged(figures, rules.slower_layers(before, new.layers))[:1]
        return verdict


def _judged(figures: Sequence[Measurement], explanation: Sequence[str] = ()) -> list[Finding]:
    return [f for figure in figures if (f := rules.judge_figure(figure, explanation))]


def _listed(latency: Latency) -> str:
    return (named_dims(latency.shapes) or "no inputs") + " on generic kernels" * latency.generic


def _other_work(stored: Sequence[Latency], now: Sequence[Latency]) -> str | None:
    if [(e.shapes, e.generic) for e in stored] == [(e.shapes, e.generic) for e in now]:
        return None
    was, are = ("; ".join(map(_listed, side)) for side in (stored, now))
    return f"The baseline was timed with {was}.\nIt is now timed with {are}."
