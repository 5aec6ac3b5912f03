"""Account for every planned job, and make the report."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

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
from pytest_trt.gate.running import Result
from pytest_trt.gate.saving import PlanFile
from pytest_trt.rules.table import RULES
from pytest_trt.rules.target.sharing import once_for_all_targets

_AT_TWO_ENDS = ("triton-ensemble-mismatch", "link-broken")


class Results:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._status: dict[str, Status] = {job.id: "not-run" for job in gate.jobs}
        self._results: dict[str, Result] = {}
        self._dropped: list[str] = []
        self._unasked: dict[str, list[str]] = {}  # Deselected, by each cause that is not allowed.
        self.other_gaps: list[Gap] = []  # Of users' own tests.

    def select(self, kept: Iterable[str], deselected: Mapping[str, str | None]) -> None:
        """Note which tests the collection has kept, and which an option has left out.

        Each of those comes with its cause, or with None if that was typed on the command line.
        """
        absent = self._status.keys() - self._results.keys() - set(kept)
        self._unasked = {}
        for id in (id for id in self._status if id in absent and id in deselected):
            self._status[id] = "deselected"
            if cause := deselected[id]:
                self._unasked.setdefault(cause, []).append(id)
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
        findings = once_for_all_targets(_once(f for o in outcomes.values() for f in o.findings))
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
        return report, once_for_all_targets(unshown) + overall

    def _check(self, id: str) -> CheckResult:
        if (result := self._results.get(id)) is None:
            return CheckResult(id, self._status[id])
        return CheckResult(
            id, self._status[id], result.outcome.note, result.reused or msgspec.UNSET
        )

    def plans(self) -> dict[str, list[PlanFile]]:
        """Return the engines that the checks used, by the id of the model's file."""
        plans: dict[str, list[PlanFile]] = {}
        for result in self._results.values():
            if result.plan and result.model:
                plans.setdefault(result.model.id, []).append(result.plan)
        return plans

    def outcomes(self) -> dict[str, Outcome]:
        return {id: result.outcome for id, result in self._results.items()}

    def _gaps(self, job: Job) -> list[str]:
        if (id := job.id) not in self._results:
            reason = self._status[id].replace("-", " ")
            unwritten = self._gate.options.update and job.check is CONTRACT
            return [f"{reason}, so not updated" if unwritten else reason]
        outcome = self._results[id].outcome
        if self._status[id] != "failed" and outcome.skipped and not outcome.skipped.needless:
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
        for cause, ids in self._unasked.items():
            yield rule.finding(
                f"{cause}.\nIt has deselected {count(len(ids), 'check')}: {_some(ids)}",
                remedy="Move it to the command line of the runs that need it. Or override it in "
                "the gate's command, as with -m '', -k '' or -o addopts=.",
            )
        said = {id for ids in self._unasked.values() for id in ids}
        wanted = ["deselected"] if strict else []
        wanted += [] if failed or dropped else ["not-run"]
        if absent := [id for id, s in self._status.items() if s in wanted and id not in said]:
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
