"""`run`: the engine runs at every profile's min, opt and max, and on every sample."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_trt.engine.executor import Executor
from pytest_trt.engine.session import Session
from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.events import Events, Note, NotVerified, Skipped
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.requests import Case
from pytest_trt.facts.snapshot import POINTS, Point
from pytest_trt.facts.text import count, quote
from pytest_trt.rules.run import describe_inputs


@dataclass(frozen=True)
class _AtPoint:
    profile: int
    point: Point
    last: bool  # The last profile's checks also run any further ones that the engine has.

    def __str__(self) -> str:
        return f"profile{self.profile}-{self.point}"


def cases(session: Session) -> Iterator[_AtPoint | str]:
    profiles = len(session.model.build.profiles) or 1
    with contextlib.suppress(Blocked):
        if session.model.source == "engine" and (stored := session.snapshot()):
            profiles = stored.profile_count
    for profile in range(profiles):
        yield from (_AtPoint(profile, point, profile == profiles - 1) for point in POINTS)
    yield from (f"sample-{name}" for name in session.model.samples)


def check(session: Session, case: _AtPoint | str) -> Events:
    executor, ranges = Executor(session, session.settings.kernels), session.settings.inputs
    contract = executor.require_runnable()
    samples = {f"sample-{name}": str(path) for name, path in session.model.samples.items()}
    if isinstance(case, str):
        yield from _run(executor, Case(0, None, (samples[case],), ranges))
    elif case.profile >= contract.profile_count:
        reason = f"the engine has only {count(contract.profile_count, 'profile')}"
        yield Skipped(reason, needless=True)
    else:
        for profile in range(
            case.profile, contract.profile_count if case.last else case.profile + 1
        ):
            supplied = executor.supplied(profile, contract.request_at(profile, case.point))
            inputs = Case(profile, case.point, tuple(samples.values()), ranges, supplied)
            yield from _run(executor, inputs)


def _run(executor: Executor, inputs: Case) -> Events:
    executed, findings = executor.execute(inputs)
    ran = executed.ran
    if not ran.outputs:
        yield Skipped(findings[0].headline if findings else "the engine has no outputs")
    yield from findings
    if executor.session.loaded().stripped is UNKNOWN:
        yield NotVerified("this TensorRT cannot tell whether a refittable plan has its weights")
    for name in (quote(output.name) for output in ran.outputs if output.unwritten is UNKNOWN):
        yield NotVerified(f"whether {name} is written, since it shares an input's memory")
    yield Note(f"profile {ran.profile}: {describe_inputs(ran)}")
