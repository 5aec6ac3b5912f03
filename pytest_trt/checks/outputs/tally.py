"""An output check goes on after a fault, or else a waiver of that one would hide the next."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from pytest_trt.facts.events import Event, Events, Note, Skipped
from pytest_trt.facts.findings import Blocked, Finding, GapRule
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor, WrongResult


def tallied(events: Iterable[Event]) -> Events:
    """Keep the first finding of each rule and tensor. The faults among them end the check."""
    first: dict[tuple[str, str | None], Finding] = {}
    faults, notes = [], []
    try:
        for event in events:
            if isinstance(event, Note):
                notes.append(event)
            elif not isinstance(event, Finding):
                yield event
            elif first.setdefault((event.rule, event.tensor), event) is not event:
                continue
            elif event.level == "error" and not isinstance(RULES[event.rule], GapRule):
                faults.append(event)
            else:
                yield event
    except Blocked as blocked:
        if not faults:
            yield from notes
            raise
        faults += (f for f in blocked.findings if (f.rule, f.tensor) not in first)
    if faults:
        raise WrongResult(*faults)
    yield from notes


def on_all_kernels(session: ModelSession, check: Callable[[ModelExecutor], Events]) -> Events:
    """Run a check on each kind of kernel, and say so if only the specialized ones fail."""
    return tallied(_on_all_kernels(session, check))


def _on_all_kernels(session: ModelSession, check: Callable[[ModelExecutor], Events]) -> Events:
    first, *second = ModelExecutor.for_all_kernels(session)
    notes = []
    for event in check(first):
        if isinstance(event, Note):
            notes.append(event.text)
            continue
        yield event
        if isinstance(event, Skipped):
            return
    for executor in second:
        for event in check(executor):
            if not isinstance(event, Note):
                yield _blame_specialized(event) if isinstance(event, Finding) else event
        notes[:1] = (f"{note}, on generic and on specialized kernels" for note in notes[:1])
    yield from map(Note, notes)


def _blame_specialized(finding: Finding) -> Finding:
    gap = isinstance(RULES[finding.rule], GapRule)
    if gap or finding.rule in ("precision-unknown", "gpu-memory-exhausted"):
        return finding
    message = (
        f"{finding.message}\nIt passed on TensorRT-RTX's generic kernels, and failed on the "
        "specialized ones that replace them after a shape's first requests."
    )
    remedies = [
        "Try another release of TensorRT-RTX. Or set the kernel specialization strategy to NONE "
        'in your application, and kernels = "generic" here.'
    ]
    if finding.rule in ("reference-mismatch", "batch-inconsistent"):
        remedies.append("If that much error is fine, set a tolerance in the model's `outputs`.")
    remedies += finding.remedy.split("\n")[1:]  # The sweep says there how to replay a shape.
    return replace(finding, message=message, remedy="\n".join(remedies))
