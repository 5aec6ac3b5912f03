"""Events in, outcome out. Only here are levels and waivers applied, and updates written."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec
from msgspec import field
from msgspec.structs import replace

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.costs import Measurement
from pytest_trt.facts.events import Event, JudgedAgainst, Note, NotVerified, Reused, Skipped, Write
from pytest_trt.facts.findings import Blocked, Finding, GapRule, Update, has_error
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.files.atomic import write_atomically
from pytest_trt.rules.failures.load import judge_error
from pytest_trt.rules.policy import Policy
from pytest_trt.rules.table import ONCE_PER_TENSOR, RULES
from pytest_trt.settings.targets import without_target

# What can stop a check, and no setting could remove.
_LIMITS = ("needs-own-runtime",)


class Outcome(msgspec.Struct):
    """What became of one check. It has failed if a finding is an error."""

    findings: list[Finding] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # The parts that were not verified.
    skipped: Skipped | None = None
    note: str = ""
    updates: list[Update] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)
    snapshot: Snapshot | None = None  # What the contract was judged against.
    captured: float | None = None  # When, if it rests on a fact from the store.


class _Ended(msgspec.Struct):
    """A check that has run, before any level or waiver. `model` and `file` are those at fault."""

    model: str | None
    file: str | None
    outcome: Outcome = field(default_factory=Outcome)
    found: list[Finding] = field(default_factory=list)
    stopped_by: list[Finding] = field(default_factory=list)


def _cause(finding: Finding) -> tuple[object, ...]:
    """Return what two findings have in common if they report one fault."""
    detail = finding.log if finding.rule in ONCE_PER_TENSOR else finding.message
    return finding.rule, finding.tensor, detail


class Evaluator:
    """Remembers which check reported each cause, so that later ones point to it."""

    def __init__(
        self,
        policy: Policy | None = None,
        label: Callable[[Path], str] = str,
        *,
        gpu_optional: bool = False,
        raising: bool = False,
    ) -> None:
        self._policy = policy or Policy()
        self._label = label
        self._raising = raising  # Whether an exception goes to the caller, or becomes a finding.
        self._gpu_optional = gpu_optional
        self._reported: dict[tuple[object, ...], str] = {}

    def evaluate(
        self,
        events: Callable[[], Iterable[Event]],
        model: str | None = None,
        file: str | None = None,
        check: str | None = None,
        *,
        required: bool = False,
        excuse: str | None = None,
    ) -> Outcome:
        """Run a check to its end. `file` and `check` are ids. Without `check`, nothing is noted.

        A check that is stopped fails, unless the user has allowed the cause by name or no setting
        could remove it. A `required` one fails even then, unless the cause is of the rule `excuse`.
        """
        ended = self._run(events, model, file)
        findings = self._decide(ended)
        if not has_error(findings) and (fault := self._not_judged(ended, required, excuse)):
            findings += Policy(titles=self._policy.titles).apply(
                ended.model, [fault]
            )  # No waivers.
        for finding in findings:
            self._report_once(ended, finding, check)
            if _is_accepted_gap(finding) and not ended.stopped_by:
                _take(NotVerified(finding.headline), ended.outcome)
        return ended.outcome

    def _run(
        self, events: Callable[[], Iterable[Event]], model: str | None, file: str | None
    ) -> _Ended:
        ended = _Ended(model, file)
        try:
            for event in events():
                if isinstance(event, Finding):
                    ended.found.append(event)
                elif isinstance(event, Write):
                    ended.stopped_by += self._write(event, ended.outcome, model or "")
                else:
                    _take(event, ended.outcome)
        except Blocked as blocked:
            ended.stopped_by += blocked.findings
            ended.found = [each for each in ended.found if each not in blocked.findings]
            ended.model, ended.file = blocked.owner or (model, file)
        except Exception as error:
            if self._raising:
                raise
            ended.stopped_by.append(judge_error(error))
        if ended.stopped_by:
            ended.outcome.skipped = Skipped(ended.stopped_by[0].headline)
        return ended

    def _decide(self, ended: _Ended) -> list[Finding]:
        """Return the findings at the project's levels and with its waivers."""
        findings = self._policy.apply(ended.model, ended.found + ended.stopped_by)
        # An error says already that the snapshot differs.
        others = [finding for finding in findings if finding.rule != "snapshot-outdated"]
        return others if has_error(others) else findings

    def _is_allowed(self, finding: Finding) -> bool:
        return finding.rule == "gpu-missing" and self._gpu_optional

    def _not_judged(self, ended: _Ended, required: bool, excuse: str | None) -> Finding | None:
        """Return the error for a check that has been stopped by something less than an error."""
        rule, policy = RULES["check-not-run"], self._policy
        for cause in ended.stopped_by:
            stopped = f"was stopped by {cause.rule}: {cause.headline}"
            if self._is_allowed(cause) or cause.rule == excuse:
                continue
            if required:
                optional = ", or pass --trt-gpu=optional" if cause.rule == "gpu-missing" else ""
                remedy = f"No waiver or level lets that pass. Fix the cause{optional}."
                return rule.finding(
                    f"This check has to give a result, and {stopped}", remedy=remedy
                )
            named = cause.rule in policy.levels or policy.apply(ended.model, [cause])[0].waived
            if not named and cause.rule not in _LIMITS:
                allow = f'To go without the check, set rules.{cause.rule} = "info".'
                return rule.finding(f"This check {stopped}", remedy=f"{cause.remedy}\n{allow}")
        return None

    def _report_once(self, ended: _Ended, finding: Finding, check: str | None) -> None:
        """Add a finding to the outcome or, if another check has reported it, point to that one."""
        if self._is_allowed(finding):
            return
        # A fault in a consumer's config or in a snapshot is the same for all a model's files.
        # Each target reports its own faults, so that none looks healthy.
        target = ended.file and ended.file.removeprefix(without_target(ended.file))
        key = (ended.model, finding.file or ended.file, target or None, *_cause(finding))
        first = self._reported.setdefault(key, check) if check else self._reported.get(key)
        if first in (None, check):
            ended.outcome.findings.append(finding)
        elif finding.level == "error" or ended.stopped_by:
            ended.outcome.skipped = Skipped(f"{finding.rule}, reported by {first}")

    def _write(self, event: Write, outcome: Outcome, model: str) -> list[Finding]:
        label, created = self._label(event.path), not event.path.exists()
        try:
            write_atomically(event.path, event.data, sources=event.sources)
        except OSError as error:
            message = f"{label} cannot be written: {error.strerror}."
            return [RULES["snapshot-not-written"].finding(message)]
        changes = tuple(replace(change, model=model) for change in event.changes)
        outcome.updates.append(Update(model, label, created, changes))
        return []


def _is_accepted_gap(finding: Finding) -> bool:
    return finding.level != "error" and isinstance(RULES.get(finding.rule), GapRule)


def _take(event: Event, outcome: Outcome) -> None:
    if isinstance(event, NotVerified):
        outcome.gaps += [] if event.reason in outcome.gaps else [event.reason]
    elif isinstance(event, Skipped):
        outcome.skipped = event
    elif isinstance(event, Note):
        outcome.note = "; ".join(filter(None, (outcome.note, event.text)))
    elif isinstance(event, Measurement):
        outcome.measurements.append(event)
    elif isinstance(event, Reused):
        outcome.captured = event.captured
    elif isinstance(event, JudgedAgainst):
        outcome.snapshot = event.snapshot
    else:
        raise UsageError(f"A check yielded {event!r}, not a finding, NotVerified, Skipped or Note.")
