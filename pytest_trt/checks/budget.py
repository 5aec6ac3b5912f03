"""`budget`: the engine's size, memory, precisions, speed and start are within their limits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from pytest_trt.checks import startup
from pytest_trt.checks.outputs.serving import contexts_of
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.costs import Latency, Measured, Measurement, Memory, Throughput
from pytest_trt.facts.events import Events, Note, NotVerified, Write
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.precision import Precision
from pytest_trt.files.records import dump, read_costs
from pytest_trt.rules import budget as rules
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import sources_at
from pytest_trt.worker.wire import pack

LOADS = 3
# Each case, and its key in a baseline.
KEYS = {
    "file-size": "file_size",
    "device-memory": "memory",
    "precisions": "precisions",
    "latency": "latency",
    "throughput": "throughput",
    "startup": "startup",
    "host-memory": "host_memory",
}


class _Timed(NamedTuple):
    """How a timed cost is taken from several loads, and judged."""

    best: Callable[[Sequence[Any]], Any]
    typical: Callable[[Sequence[Any]], Any]
    judge: Callable[..., tuple[list[Measurement], list[Finding]]]


_TIMED = {
    "latency": _Timed(rules.best_latency, rules.typical_latency, rules.judge_latency),
    "throughput": _Timed(rules.best_throughput, rules.typical_throughput, rules.judge_throughput),
}


def check(session: ModelSession, name: str) -> Events:
    budget = session.settings.budget
    relative = budget.checks()[name]
    if relative or name != "file-size":  # An absolute size needs no GPU.
        ModelExecutor(session).require_runnable()
    if not relative:
        yield from judge(session, name, None)
        return
    path = session.baseline_path("budget.json")
    label = session.project.label(path)
    try:
        costs = read_costs(path, label)
    except UsageError as error:
        raise Blocked(RULES["snapshot-invalid"].finding(str(error))) from None
    stored = getattr(costs, KEYS[name])
    if session.updates(path):
        now, figures = _new_baseline(session, name)
        # A baseline from a busy GPU would excuse later regressions.
        if noisy := rules.judge_as_baseline(budget, figures):
            yield noisy
        elif stored is None or rules.has_moved(stored, now, budget):
            data = dump(replace(costs, **{KEYS[name]: now}))
            yield Write(path, data, _accepted(session, name, stored) if stored else ())
        stored = now
    elif stored is None:
        lack = f"{label} holds no {name}" if path.exists() else f"There is no {label}"
        raise Blocked(RULES["baseline-missing"].finding(f"{lack} to compare with."))
    yield from judge(session, name, stored)


def judge(session: ModelSession, name: str, baseline: Any) -> Events:
    """Measure one cost, and judge it. `baseline` is the value that is stored for it, if any."""
    id, budget = session.model.id, session.settings.budget
    if name in _TIMED:
        figures, findings = _timed(session, name, baseline)
    elif name == "device-memory":
        now, figures = _memory(session, baseline)
        findings = rules.judge_figures(figures)[-1:]
        if now.measured is None:
            yield NotVerified("the memory in use, since this GPU shares the host's")
    elif name in startup.NAMES:
        figures = [startup.figure(session, name, baseline)]
        findings = rules.judge_figures(figures)
    elif name == "precisions":
        figures = rules.precision_figures(id, budget, _layers(session), baseline)
        findings = rules.judge_figures(figures)
    else:
        figures = rules.size_figures(id, budget, session.plan_path().stat().st_size, baseline)
        findings = rules.judge_figures(figures)
    yield from figures
    yield from findings or map(NotVerified, rules.undecided(figures))
    yield Note("; ".join((*map(str, figures), *dict.fromkeys(f.method for f in figures))))


def _new_baseline(session: ModelSession, name: str) -> tuple[Any, list[Measurement]]:
    """Return the value to store, and those of its figures that can be too noisy for that."""
    if timed := _TIMED.get(name):
        now = tuple(map(timed.typical, _timings(session, name, LOADS)))
        return now, timed.judge(session.model.id, session.settings.budget, now, None, 1)[0]
    if name in startup.NAMES:
        cost, figure = startup.baseline(session, name)
        return cost, [figure]
    if name == "device-memory":
        return rules.typical_memory([each.memory for each in _measured(session, LOADS)]), []
    return _layers(session) if name == "precisions" else session.plan_path().stat().st_size, []


def _accepted(session: ModelSession, name: str, stored: Any) -> tuple[Finding, ...]:
    """Return the regressions that a new baseline accepts, so that the update lists them."""
    try:
        return tuple(event for event in judge(session, name, stored) if isinstance(event, Finding))
    except Blocked as blocked:
        return blocked.findings


def _layers(session: ModelSession) -> dict[Precision, int]:
    if layers := ModelExecutor(session).precisions().layers:
        return layers
    message = "The engine does not tell its layers' precisions."
    remedy = "Build it with --profilingVerbosity=detailed, and use a TensorRT that inspects."
    raise Blocked(RULES["unsupported"].finding(message, remedy=remedy))


def _measured(session: ModelSession, loads: int) -> list[Measured]:
    """Return what so many fresh loads of the engine cost. The cases share them."""

    def measure() -> Measured:
        profiles = range(session.bindings().profile_count)
        feeds = tuple(
            pack(sources_at(session, profile, "opt").feed({}).arrays) for profile in profiles
        )
        return ModelExecutor(session).measure(
            feeds, timed="latency" in session.settings.budget.checks()
        )

    return [session.once(("measured", load), measure) for load in range(loads)]


def _timings(session: ModelSession, name: str, loads: int) -> list[tuple[Any, ...]]:
    """Return each profile's latency or throughput in each of so many loads."""
    if name == "latency":
        return list(zip(*(each.latency for each in _measured(session, loads)), strict=True))

    def measure() -> tuple[Throughput, ...]:
        profiles = range(session.bindings().profile_count)
        feeds = tuple(
            (pack(sources_at(session, profile, "opt").feed({}).arrays),) for profile in profiles
        )
        executor = ModelExecutor(session, session.settings.kernels or "specialized")
        return executor.serve("throughput", feeds, contexts_of(session)).throughput

    return list(zip(*(session.once((name, load), measure) for load in range(loads)), strict=True))


def _memory(session: ModelSession, stored: Memory | None) -> tuple[Memory, list[Measurement]]:
    for loads in (1, LOADS):
        now = rules.typical_memory([each.memory for each in _measured(session, loads)])
        figures = rules.memory_figures(
            session.model.id, session.settings.budget, now, stored, loads
        )
        # With less than TensorRT states, another program has freed some meanwhile.
        if now.measured is None or not (
            rules.is_over(figures[1]) or now.measured + now.noise < now.reported
        ):
            break
    return now, figures


def _timed(
    session: ModelSession, name: str, stored: Sequence[Latency | Throughput] | None
) -> tuple[list[Measurement], list[Finding]]:
    timed = _TIMED[name]
    for loads in range(1, LOADS + 1):
        now = list(map(timed.best, _timings(session, name, loads)))
        if stored and (change := rules.other_work(stored, now)):
            raise Blocked(RULES["baseline-outdated"].finding(change))
        judged = timed.judge(session.model.id, session.settings.budget, now, stored, loads)
        if not any(map(rules.is_over, judged[0])):
            break
    return judged
