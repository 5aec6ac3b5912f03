"""Events in, outcome out. Only here are levels and waivers applied, and updates written."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec
from msgspec import field
from msgspec.structs import replace

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.costs import Measurement
from pytest_trt.facts.events import Event, JudgedAgainst, Note, NotVerified, Skipped, Write
from pytest_trt.facts.findings import Blocked, Finding, Update, has_error
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.files.atomic import write_atomically
from pytest_trt.rules.failures.load import judge_error
from pytest_trt.rules.policy import Policy
from pytest_trt.rules.table import ONCE_PER_TENSOR, RULES


class Outcome(msgspec.Struct):
    """What became of one check. It has failed if a finding is an error."""

    findings: list[Finding] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # The parts that were not verified.
    skipped: Skipped | None = None
    note: str = ""
    updates: list[Update] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)
    snapshot: Snapshot | None = None  # What the contract was judged against.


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

        A `required` check that is stopped fails, even if what stopped it is waived or lowered,
        unless that is of the rule `excuse`.
        """
        outcome, found, stopped_by = Outcome(), list[Finding](), list[Finding]()
        try:
            for event in events():
                if isinstance(event, Finding):
                    found.append(event)
                elif isinstance(event, Write):
                    stopped_by += self._write(event, outcome, model or "")
                else:
                    _take(event, outcome)
        except Blocked as blocked:
            stopped_by += blocked.findings
            model, file = blocked.owner or (model, file)
        except Exception as error:
            if self._raising:
                raise
            stopped_by.append(judge_error(error))
        if stopped_by:
            outcome.skipped = Skipped(stopped_by[0].headline)
        findings = self._policy.apply(model, found + stopped_by)
        # An error says already that the snapshot differs.
        if has_error(f for f in findings if f.rule != "snapshot-outdated"):
            findings = [f for f in findings if f.rule != "snapshot-outdated"]
        excuses = (excuse, "gpu-missing" if self._gpu_optional else None)
        allowed = all(finding.rule in excuses for finding in stopped_by)
        if required and stopped_by and not allowed and not has_error(findings):
            findings += Policy(titles=self._policy.titles).apply(
                model, [_not_judged(stopped_by[0])]
            )
        for finding in findings:
            if finding.rule == "gpu-missing" and self._gpu_optional:
                continue
            # A fault in a consumer's config or in a snapshot is the same for all a model's files.
            key = (model, finding.file or file, *_cause(finding))
            first = self._reported.setdefault(key, check) if check else self._reported.get(key)
            if first in (None, check):
                outcome.findings.append(finding)
            elif finding.level == "error" or stopped_by:
                outcome.skipped = Skipped(f"{finding.rule}, reported by {first}")
        return outcome

    def _write(self, event: Write, outcome: Outcome, model: str) -> list[Finding]:
        label, created = self._label(event.path), not event.path.exists()
        try:
            write_atomically(event.path, event.data)
        except OSError as error:
            message = f"{label} cannot be written: {error.strerror}."
            return [RULES["snapshot-not-written"].finding(message)]
        changes = tuple(replace(change, model=model) for change in event.changes)
        outcome.updates.append(Update(model, label, created, changes))
        return []


def _not_judged(cause: Finding) -> Finding:
    optional = ", or pass --trt-gpu=optional" if cause.rule == "gpu-missing" else ""
    return RULES["check-not-run"].finding(
        f"The contract was not judged, because of {cause.rule}: {cause.headline}",
        remedy=f"No waiver or level lets that pass. Fix the cause{optional}.",
    )


def _take(event: Event, outcome: Outcome) -> None:
    if isinstance(event, NotVerified):
        outcome.gaps += [] if event.reason in outcome.gaps else [event.reason]
    elif isinstance(event, Skipped):
        outcome.skipped = event
    elif isinstance(event, Note):
        outcome.note = "; ".join(filter(None, (outcome.note, event.text)))
    elif isinstance(event, Measurement):
        outcome.measurements.append(event)
    elif isinstance(event, JudgedAgainst):
        outcome.snapshot = event.snapshot
    else:
        raise UsageError(f"A check yielded {event!r}, not a finding, NotVerified, Skipped or Note.")
