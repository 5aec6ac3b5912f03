"""Run a job, account for every planned one, and make the report."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from pytest_trt.checks import CONTRACT
from pytest_trt.facts.findings import (
    CheckResult,
    Finding,
    Gap,
    ModelReport,
    Report,
    Status,
    Update,
    has_error,
)
from pytest_trt.facts.text import count
from pytest_trt.gate import Gate
from pytest_trt.gate.evaluator import Outcome
from pytest_trt.gate.jobs import Job
from pytest_trt.gate.review import review
from pytest_trt.gate.saving import PlanFile
from pytest_trt.rules.table import RULES

if TYPE_CHECKING:
    from pytest_trt.worker.reuse import Reuse

_AT_TWO_ENDS = ("triton-ensemble-mismatch", "link-broken")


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
    result = Result(job.id, outcome, reused=reused)
    if session is None:
        return result
    result.model = replace(session.report(), snapshot=outcome.snapshot)
    if plan := session.known_plan:
        result.plan = PlanFile(
            str(plan.path), plan.entry.sha256, bool(plan.entry.built.not_applied)
        )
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


class Results:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._status: dict[str, Status] = {job.id: "not-run" for job in gate.jobs}
        self._results: dict[str, Result] = {}
        self._dropped: list[str] = []
        self.other_gaps: list[Gap] = []  # Of users' own tests.

    def select(self, kept: Iterable[str], deselected: Iterable[str]) -> None:
        """Note which tests the collection has kept, and which an option has left out."""
        absent = self._status.keys() - self._results.keys() - set(kept)
        for id in absent.intersection(deselected):
            self._status[id] = "deselected"
        self._dropped = [id for id, s in self._status.items() if id in absent and s == "not-run"]

    def add(self, result: Result, status: Status) -> None:
        if self._status.get(result.id) != "failed":  # With --dist each, every worker reports it.
            self._results[result.id], self._status[result.id] = result, status

    def add_failure(self, id: str) -> None:
        """Note a test that has failed without a result, if it is one of the jobs."""
        if id in self._status and id not in self._results:
            message, remedy = f"{id} ended without a verdict.", "See pytest's output for why."
            lost = RULES["check-not-run"].finding(message, remedy=remedy)
            self.add(Result(id, Outcome([lost])), "failed")

    def close(self, *, failed: bool) -> tuple[Report, list[Finding]]:
        """Return the report, and those of its findings that no failed check has printed."""
        outcomes = {id: self._results[id].outcome for id in self._status if id in self._results}
        findings = list(_once(f for outcome in outcomes.values() for f in outcome.findings))
        unshown = [
            finding
            for id, outcome in outcomes.items()
            for finding in outcome.findings
            if finding.level != "error" or self._status[id] != "failed"
        ]
        finished = {
            job: job.id in outcomes and not outcomes[job.id].skipped for job in self._gate.jobs
        }
        reviewed, absent = review(self._gate, findings, finished)
        overall = [*self._not_run(failed), *reviewed]
        gaps = [Gap(job.id, reason) for job in self._gate.jobs for reason in self._gaps(job)]
        gaps += (*absent, *sorted(self.other_gaps, key=str))
        report = Report(
            format_version=1,
            verdict="failed"
            if failed or has_error(findings + overall)
            else "incomplete"
            if gaps
            else "passed",
            findings=tuple(findings + overall),
            not_verified=tuple(gaps),
            checks=tuple(map(self._check, self._status)),
            models=self._models(),
            updates=_merged(update for outcome in outcomes.values() for update in outcome.updates),
            saved=(),
            against=self._gate.options.against,
            measurements=tuple(m for outcome in outcomes.values() for m in outcome.measurements),
        )
        return report, unshown + overall

    def _check(self, id: str) -> CheckResult:
        if (result := self._results.get(id)) is None:
            return CheckResult(id, self._status[id])
        return CheckResult(
            id, self._status[id], result.outcome.note, result.reused or msgspec.UNSET
        )

    def plans(self) -> dict[str, list[PlanFile]]:
        """Return the built engines that the checks used, by the id of the model's file."""
        plans: dict[str, list[PlanFile]] = {}
        for result in self._results.values():
            if result.plan and result.model:
                plans.setdefault(result.model.id, []).append(result.plan)
        return plans

    def _gaps(self, job: Job) -> list[str]:
        if (id := job.id) not in self._results:
            reason = self._status[id].replace("-", " ")
            unwritten = self._gate.options.update and job.check is CONTRACT
            return [f"{reason}, so not updated" if unwritten else reason]
        outcome = self._results[id].outcome
        if self._status[id] == "skipped" and outcome.skipped and not outcome.skipped.needless:
            return [outcome.skipped.reason, *outcome.gaps]
        return outcome.gaps

    def _models(self) -> tuple[ModelReport, ...]:
        """Return all that the checks of each file learned."""
        merged = {
            id: ModelReport(id, session.model.title) for id, session in self._gate.sessions.items()
        }
        for part in (result.model for result in self._results.values() if result.model):
            whole = merged.get(part.id, part)
            known = {key: value for key, value in msgspec.structs.asdict(part).items() if value}
            if whole.bindings is not None and whole.bindings.source == "engine":
                known.pop("bindings", None)
            merged[part.id] = replace(whole, **known)
        return tuple(merged.values())

    def _not_run(self, failed: bool) -> Iterator[Finding]:
        # Not at the project's level: whoever deselects the checks could lower this rule as well.
        rule, strict = RULES["check-not-run"], self._gate.options.require_all
        if dropped := self._dropped:
            yield rule.finding(
                f"A hook removed {count(len(dropped), 'check')} from the run: {_some(dropped)}",
                remedy="In pytest_collection_modifyitems of a conftest.py or a plugin, keep the "
                "items that are not a pytest.Function. To leave a check out, use --deselect.",
            )
        wanted = ["deselected"] if strict else []
        wanted += [] if failed or dropped else ["not-run"]
        if absent := [id for id, status in self._status.items() if status in wanted]:
            yield rule.finding(f"{count(len(absent), 'check')} did not run: {_some(absent)}")


def _some(ids: Sequence[str]) -> str:
    return ", ".join(ids[:12])


def _once(findings: Iterable[Finding]) -> Iterator[Finding]:
    """An ensemble's fault fails the models at both its ends, which may be on two workers."""
    met = set()
    for finding in findings:
        if finding.message not in met:
            yield finding
        if finding.rule in _AT_TWO_ENDS and finding.level == "error" and finding.file:
            met.add(finding.message)


def _merged(updates: Iterable[Update]) -> tuple[Update, ...]:
    """Return one update a file. Each budget writes its own part of the baseline."""
    files: dict[str, Update] = {}
    for update in updates:
        first = files.setdefault(update.file, replace(update, changes=()))
        files[update.file] = replace(first, changes=first.changes + update.changes)
    return tuple(files.values())
