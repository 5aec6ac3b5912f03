"""Account for every planned check, and make the report. Under xdist, the controller does."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

import msgspec
import pytest
from msgspec.structs import replace

from pytest_trt.checks.remote import receive_files
from pytest_trt.checks.result import NOT_VERIFIED, Result
from pytest_trt.checks.review import absent_models, review
from pytest_trt.checks.run import Run
from pytest_trt.checks.saving import save_engines
from pytest_trt.facts.findings import (
    Check,
    Finding,
    Gap,
    ModelReport,
    Outcome,
    Report,
    Saved,
    Update,
    has_error,
)
from pytest_trt.facts.text import count
from pytest_trt.rules.table import RULES

# The attribute of a TestReport that carries a Result. xdist ships such attributes along.
ATTRIBUTE = "pytest_trt"


class Ledger:
    def __init__(self, run: Run, planned: list[str]) -> None:
        self._run = run
        self._planned = planned
        self._selected: set[str] | None = None  # Until the collection is over.
        self._results: dict[str, Result] = {}
        self._outcomes: dict[str, Outcome] = {}
        self._users_gaps: list[Gap] = []

    def select(self, ids: Collection[str]) -> None:
        self._selected = {*(self._selected or ()), *ids}

    def record(self, report: pytest.TestReport) -> None:
        if carried := getattr(report, ATTRIBUTE, None):
            id, result = msgspec.json.decode(carried, type=tuple[str, Result])
            receive_files(self._run, result)
            if id not in self._results and id not in self._planned:  # A remote checkout differs.
                self._planned.append(id)
            if self._outcomes.get(id) != "failed":  # With --dist each, every worker reports it.
                self._results[id], self._outcomes[id] = result, report.outcome
        elif (
            report.failed and report.nodeid in self._planned and report.nodeid not in self._results
        ):
            lost = RULES["check-not-run"].finding(
                f"{report.nodeid} ended without a verdict.", remedy="See pytest's output for why."
            )
            self._results[report.nodeid], self._outcomes[report.nodeid] = Result([lost]), "failed"
        elif report.skipped and isinstance(report.longrepr, tuple):
            _, marked, reason = report.longrepr[2].partition(NOT_VERIFIED)
            if marked:  # A user's test, skipped by one of our fixtures.
                self._users_gaps.append(Gap(report.nodeid, reason))

    def close(self, *, failed: bool, dry_run: bool) -> tuple[Report, list[Finding]]:
        """Return the report, and those of its findings that no failed check has printed."""
        checks = [self._check(id) for id in self._planned]
        results = {id: self._results[id] for id in self._planned if id in self._results}
        findings = list(_once(f for result in results.values() for f in result.findings))
        unshown = [
            finding
            for id, result in results.items()
            for finding in result.findings
            if finding.level != "error" or self._outcomes[id] != "failed"
        ]
        finished = {id: id in results and results[id].skipped is None for id in self._planned}
        overall = [
            *self._not_run(checks, failed=failed, dry_run=dry_run),
            *review(self._run, findings, finished),
        ]
        gaps = [gap for check in checks for gap in self._gaps(check)]
        gaps += (*absent_models(self._run), *sorted(self._users_gaps, key=str))
        failed = failed or has_error(findings + overall)
        outcomes = [] if dry_run else list(save_engines(self._run, results, failed=failed))
        overall += (outcome for outcome in outcomes if isinstance(outcome, Finding))
        failed = failed or has_error(overall)
        report = Report(
            format_version=1,
            verdict="failed" if failed else "incomplete" if gaps else "passed",
            findings=tuple(findings + overall),
            not_verified=tuple(gaps),
            checks=tuple(checks),
            models=self._models(),
            updates=_merged(update for result in results.values() for update in result.updates),
            saved=tuple(outcome for outcome in outcomes if isinstance(outcome, Saved)),
            against=self._run.config.option.trt_against,
            measurements=tuple(m for result in results.values() for m in result.measurements),
        )
        return report, unshown + overall

    def _check(self, id: str) -> Check:
        if id in self._results:
            return Check(id, self._outcomes[id], self._results[id].note)
        return Check(
            id, "not-run" if self._selected is None or id in self._selected else "deselected"
        )

    def _gaps(self, check: Check) -> list[Gap]:
        result = self._results.get(check.id)
        if result is None:
            unwritten = self._run.config.option.trt_update and check.id.endswith("::contract")
            return [Gap(check.id, check.outcome.replace("-", " ") + ", so not updated" * unwritten)]
        skipped = result.skipped if check.outcome == "skipped" and not result.needless else None
        return [
            Gap(check.id, reason) for reason in dict.fromkeys([skipped, *result.gaps]) if reason
        ]

    def _models(self) -> tuple[ModelReport, ...]:
        """Return all that the checks of each file learned."""
        merged = {id: ModelReport(id, c.model.name) for id, c in self._run.captures.items()}
        for part in (result.model for result in self._results.values() if result.model):
            whole = merged.get(part.id, part)
            known = {key: value for key, value in msgspec.structs.asdict(part).items() if value}
            if whole.bindings is not None and whole.bindings.source == "engine":
                known.pop("bindings", None)
            merged[part.id] = replace(whole, **known)
        return tuple(merged.values())

    def _not_run(self, checks: list[Check], *, failed: bool, dry_run: bool) -> list[Finding]:
        strict = self._run.config.option.trt_require_all
        absent = [
            check.id
            for check in checks
            if (check.outcome == "deselected" and strict)
            or (check.outcome == "not-run" and not failed and (strict or not dry_run))
        ]
        if not absent:
            return []
        message = f"{count(len(absent), 'check')} did not run: {', '.join(absent[:12])}"
        # Not the project's policy: whoever deselects the checks could lower this rule as well.
        return [RULES["check-not-run"].finding(message)]


def _once(findings: Iterable[Finding]) -> Iterator[Finding]:
    """An ensemble's fault fails the models at both its ends, which may be on two workers."""
    met = set()
    for finding in findings:
        shared = finding.rule == "triton-ensemble-mismatch" and finding.level == "error"
        if not shared or finding.message not in met:
            yield finding
        met.add(finding.message if shared else "")


def _merged(updates: Iterable[Update]) -> tuple[Update, ...]:
    """Return one update a file. Each budget writes its own part of the baseline."""
    files: dict[str, Update] = {}
    for update in updates:
        first = files.get(update.file)
        files[update.file] = (
            replace(first, changes=first.changes + update.changes) if first else update
        )
    return tuple(files.values())
