"""`run`: the engine runs at every profile's min, opt and max, and on every sample."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.events import Events, Note, NotVerified, Skipped
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.requests import Case
from pytest_trt.facts.snapshot import POINTS, Point
from pytest_trt.facts.text import count, quote
from pytest_trt.rules.failures.run import describe_choice, describe_inputs
from pytest_trt.session import ModelSession
from pytest_trt.session.dry_run import dry_run
from pytest_trt.session.executor import ModelExecutor


@dataclass(frozen=True)
class _AtPoint:
    profile: int
    point: Point
    last: bool  # The last profile's checks also run any further ones that the engine has.

    def __str__(self) -> str:
        return f"profile{self.profile}-{self.point}"


def cases(session: ModelSession) -> Iterator[_AtPoint | str]:
    profiles = len(session.model.build.profiles) or 1
    with contextlib.suppress(Blocked):
        if session.model.source == "engine" and (stored := session.snapshot()):
            profiles = stored.profile_count
    for profile in range(profiles):
        yield from (_AtPoint(profile, point, profile == profiles - 1) for point in POINTS)
    yield from (f"sample-{name}" for name in session.model.samples)


def check(session: ModelSession, case: _AtPoint | str) -> Events:
    dry_run(session, lambda dry: _make_inputs(dry, case))
    executor = ModelExecutor(session, session.settings.kernels)
    profiles = executor.require_runnable().profile_count
    if isinstance(case, _AtPoint) and case.profile >= profiles:
        yield Skipped(f"the engine has only {count(profiles, 'profile')}", needless=True)
    for inputs in _inputs(session, case):
        yield from _run(executor, inputs)


def _inputs(session: ModelSession, case: _AtPoint | str) -> Iterator[Case]:
    contract, ranges = session.bindings().contract, session.settings.inputs
    samples = {f"sample-{name}": str(path) for name, path in session.model.samples.items()}
    # With no reference, the model may be one that is too large for the CPU.
    chosen = session.choice().values if session.reference() else {}
    if isinstance(case, str):
        yield Case(0, None, (samples[case],), ranges, {}, chosen)
        return
    for profile in range(contract.profile_count)[case.profile :][: None if case.last else 1]:
        supplied = ModelExecutor(session).supplied(
            profile, contract.request_at(profile, case.point)
        )
        yield Case(profile, case.point, tuple(samples.values()), ranges, supplied, chosen)


def _make_inputs(session: ModelSession, case: _AtPoint | str) -> None:
    """Make the inputs as the worker would, if the user has a say in them."""
    for inputs in _inputs(session, case):
        if inputs.samples or inputs.ranges or inputs.supplied:
            from pytest_trt.inputs.arrays import for_case  # It needs NumPy.

            for_case(session.bindings(), inputs)


def _run(executor: ModelExecutor, inputs: Case) -> Events:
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
    yield Note(describe_choice(ran.inputs))
