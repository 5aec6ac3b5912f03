"""What the new engine costs, with today's as its baseline. Only the model's `budget` fails it."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from pytest_trt.facts.costs import Latency, Measured, Measurement, amount
from pytest_trt.facts.events import Events, NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import names
from pytest_trt.rules import budget as rules
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import sources_at
from pytest_trt.worker.wire import pack

LOADS = 3
# With no limit of the user's, growth is a warning past a quarter, and past these amounts.
_GROWTH, _TRIFLES = 1.25, {"ms": 0.05, "bytes": 128 << 20}
_JUDGED = ("file-size", "device-memory", "latency", "precisions")
_WATCHED = ("latency-p50", "device-memory, measured")


def judge_costs(today: ModelSession, new: ModelSession) -> Events:
    """Each side is measured once, and again while a limit is exceeded."""
    id, budget, old, now = new.model.id, new.settings.budget, list[Measured](), list[Measured]()
    sizes = (each.plan_path().stat().st_size for each in (new, today))
    size = rules.size_figures(id, budget, *sizes)
    for loads in range(1, LOADS + 1):
        old.append(_measure(today, beside=new))
        now.append(_measure(new, beside=today))
        had, has = (rules.typical_memory([each.memory for each in side]) for side in (old, now))
        # What TensorRT states has the weights in some releases, and not in others.
        memory = rules.memory_figures(id, budget, has, had, loads)[-1:]
        was, took = (_best(side) for side in (old, now))
        is_alike = [each.shapes for each in was] == [each.shapes for each in took]
        times, findings = rules.judge_latency(id, budget, took, was if is_alike else None, loads)
        if not any(map(rules.is_over, (*memory, *times))):
            break
    figures = [*size, *memory, *times]
    yield from figures
    remedy = "Find what grew. If you accept that, raise the limit in the model's `budget`."
    for finding in (*rules.judge_figures((*size, *memory)), *findings):
        yield replace(finding, remedy=remedy) if finding.rule == "budget-exceeded" else finding
    yield from filter(None, map(judge_growth, figures))
    yield from map(NotVerified, rules.undecided(figures))
    if others := [name for name in budget.checks() if name not in _JUDGED]:
        yield NotVerified(f"the budget for {names(others)}, which only the gate measures")
    if not is_alike:
        yield NotVerified("the change in latency, since the engines have other shapes at opt")


def judge_growth(figure: Measurement) -> Finding | None:
    was = figure.baseline
    if figure.limit is not None or figure.metric not in _WATCHED or was is None:
        return None
    if figure.value - figure.noise <= max(was * _GROWTH, was + _TRIFLES[figure.unit]):
        return None
    old, new = (amount(each, figure.unit) for each in (was, figure.value))
    return RULES["upgrade-costlier"].finding(f"{figure.title}: was {old}, is {new}.")


def _measure(session: ModelSession, beside: ModelSession) -> Measured:
    profiles = range(session.bindings().profile_count)
    feeds = tuple(pack(sources_at(session, each, "opt").feed({}).arrays) for each in profiles)
    beside.stop_worker()  # The GPU's lock does not keep this process's other workers off it.
    return ModelExecutor(session).measure(feeds, timed=True)


def _best(tries: Sequence[Measured]) -> list[Latency]:
    return list(map(rules.best_latency, zip(*(each.latency for each in tries), strict=True)))
