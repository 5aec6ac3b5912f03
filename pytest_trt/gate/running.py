"""Run one job, and keep the store of `--trt-reuse` in line with what it has found."""

from __future__ import annotations

import contextlib
import datetime
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from pytest_trt.checks import CONTRACT
from pytest_trt.facts.findings import Blocked, ModelReport, has_error
from pytest_trt.gate import Gate
from pytest_trt.gate.evaluator import Outcome
from pytest_trt.gate.jobs import Job
from pytest_trt.gate.saving import PlanFile

if TYPE_CHECKING:
    from pytest_trt.worker.reuse import Reuse


class Result(msgspec.Struct):
    """What a job found. Under xdist, this travels from a worker to the controller."""

    id: str
    outcome: Outcome
    model: ModelReport | None = None
    plan: PlanFile | None = None
    files: dict[str, bytes] = {}  # What an update wrote on a remote worker.
    reused: str | None = None


def run_job(gate: Gate, job: Job) -> Result:
    session = job.session
    outcome, reused = _reusing(gate.reuse, job) if gate.reuse else (job.evaluate(), None)
    if not gate.reuse and _has_fault(gate, outcome):
        _forget_passes(gate, job)
    result = Result(job.id, outcome, reused=reused)
    if session is None:
        return result
    result.model = replace(session.report(), snapshot=outcome.snapshot)
    if gate.saves and job.check is CONTRACT:  # Every file has this check, early on.
        from pytest_trt.gate.passing import plan_file

        result.plan = plan_file(session)
    return result


def _reusing(reuse: Reuse, job: Job) -> tuple[Outcome, str | None]:
    """Return a job's outcome and, if it rests on stored facts, when those were captured."""

    def has_passed(outcome: Outcome) -> bool:
        return outcome.skipped is None and not has_error(outcome.findings)

    outcome, captured = reuse.run(job.name, job.evaluate, has_passed, reusable=job.check.reusable)
    captured = captured or outcome.captured
    if captured is None or (outcome.skipped and not outcome.findings):
        return outcome, None
    time = datetime.datetime.fromtimestamp(captured, datetime.timezone.utc)
    return outcome, time.isoformat(timespec="seconds")


def _has_fault(gate: Gate, outcome: Outcome) -> bool:
    """A fault that is waived or lowered disproves a pass too."""
    rules = (gate.rules.get(finding.rule) for finding in outcome.findings)
    return has_error(outcome.findings) or any(rule and rule.level == "error" for rule in rules)


def _forget_passes(gate: Gate, job: Job) -> None:
    """Delete all that the store has on the engines that a job has used."""
    from pytest_trt.worker.store import FactStore, has_store

    if not has_store():
        return
    for session in job.sessions_used():
        environment = session.known_environment
        built = session.model.source == "engine" or session.known_plan
        if environment and environment.device and built and session not in gate.disproved:
            gate.disproved.add(session)
            with contextlib.suppress(Blocked):
                FactStore().forget_plan(session.plan_path())
