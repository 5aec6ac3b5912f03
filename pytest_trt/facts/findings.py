"""Rules, their findings, and the report of a whole run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, NoReturn

from msgspec import UNSET, UnsetType

from pytest_trt.facts.base import Record, TrtError
from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.build import BuilderConfig
from pytest_trt.facts.captured import Device, FileFacts, Library
from pytest_trt.facts.commands import CommandReport
from pytest_trt.facts.costs import Measurement
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import quote

Level = Literal["error", "warning", "info"]
Status = Literal["passed", "failed", "skipped", "deselected", "not-run"]


class Excerpt(Record, frozen=True):
    """Consecutive elements of an output, around its worst. What is not finite is null."""

    first: tuple[int, ...]  # The index of the first one.
    expected: tuple[float | None, ...]
    actual: tuple[float | None, ...]
    allowed: tuple[float | None, ...]  # Each one's share of the error that would still pass.


class NodeError(Record, frozen=True):
    """How far off an engine is after a node: 1 is the limit, and null is not finite."""

    node: str
    position: int
    error: float | None


class Finding(Record, frozen=True, omit_defaults=True):
    """One cause and its remedy. The fields after `remedy` are left out of JSON when empty."""

    rule: str
    level: Level
    model: str | None
    tensor: str | None
    message: str
    remedy: str
    log: tuple[str, ...] = ()  # TensorRT's own words.
    witness: dict[str, tuple[int, ...]] | None = None  # A shape that worked and now fails.
    field: str | None = None  # The snapshot's key that the finding concerns,
    profile: int | None = None  # and in which profile.
    file: str | None = None
    line: int | None = None
    waived: str | None = None  # The waiver's reason.
    change: str | None = None  # Of a change: the old value and the new, as a waiver names them.
    excerpt: Excerpt | None = None
    nodes: tuple[NodeError, ...] = ()  # What `bisect` saw.

    @property
    def title(self) -> str:
        model = "" if self.model is None else f"{quote(self.model)}: "
        return f"{model}{self.rule} ({'waived' if self.waived else self.level})"

    @property
    def has_output(self) -> bool:
        """Whether `log` is the end of a command's output."""
        return self.rule in ("command-failed", "engine-not-written")

    @property
    def log_title(self) -> str:
        return "Its output ended with" if self.has_output else "TensorRT said"

    @property
    def headline(self) -> str:
        return self.message.partition("\n")[0]

    def __str__(self) -> str:
        return f"{self.title}: {self.headline}"


class Blocked(TrtError):
    """A check cannot go on, for the reasons that `findings` give."""

    owner: tuple[str, str] | None = None  # The model and the file at fault, if not the check's.

    def __init__(self, *findings: Finding) -> None:
        super().__init__(str(findings[0]))
        self.findings = findings
        self.finding = findings[0]

    def throw(self) -> NoReturn:
        raise self


def has_error(findings: Iterable[Finding]) -> bool:
    return any(finding.level == "error" for finding in findings)


class Rule(Record, frozen=True):
    """Something that can be wrong: what it is, why it matters and what to do."""

    id: str
    level: Level
    summary: str
    why: str
    remedy: str

    def finding(
        self,
        message: str,
        *,
        tensor: str | None = None,
        remedy: str | None = None,
        log: Sequence[str] = (),
        witness: dict[str, tuple[int, ...]] | None = None,
        field: str | None = None,
        profile: int | None = None,
        change: str | None = None,
    ) -> Finding:
        """Return a finding of this rule, with the rule's remedy unless one is given."""
        return Finding(
            self.id,
            self.level,
            None,
            tensor,
            message,
            remedy or self.remedy,
            tuple(log),
            witness,
            field,
            profile,
            change=change,
        )

    def __str__(self) -> str:
        return f"{self.id} ({self.level}): {self.summary}"


class GapRule(Rule, frozen=True):
    """A rule about something that was not verified, and that the remedy would have verified.

    Where its finding is waived or lowered, the first line of the message is listed as a gap.
    """


class Gap(Record, frozen=True):
    """Something that was not verified. `check` is a node id, or a command's name."""

    check: str
    reason: str

    def __str__(self) -> str:
        return f"{self.check}: {self.reason}"


class Update(Record, frozen=True):
    """A snapshot or a baseline that `--trt-update` wrote."""

    model: str
    file: str
    created: bool
    changes: tuple[Finding, ...]


class Saved(Record, frozen=True):
    """An engine that was saved, byte for byte as it was checked, and its manifest."""

    model: str
    file: str
    sha256: str
    manifest: str | UnsetType = UNSET


class CheckResult(Record, frozen=True):
    id: str
    outcome: Status
    note: str = ""
    reused: str | UnsetType = UNSET  # With --trt-reuse: when its facts were captured, in ISO 8601.


class UpgradeRow(Record, frozen=True):
    """A row of the table of `upgrade --with`."""

    subject: str
    today: str
    new: str


class ModelReport(Record, frozen=True):
    """One file of a model. A field is null when no check that ran needed it."""

    id: str
    name: str
    file: FileFacts | None = None
    library: Library | None = None
    device: Device | None = None
    bindings: BindingReport | None = None
    builder_config: BuilderConfig | None = None
    command: CommandReport | UnsetType = UNSET
    target: str | UnsetType = UNSET  # Its label, if the model has several.
    snapshot: Snapshot | None = None  # What it was judged against: the ref's, or the stored one.
    upgrade: tuple[UpgradeRow, ...] | UnsetType = UNSET  # Today's engine beside the new one.

    @property
    def machine(self) -> str:
        return f"{self.library}{f' on {self.device.name}' if self.device else ', no GPU'}"


class Report(Record, frozen=True):
    """A whole pytest run. `incomplete`: nothing failed, but `not_verified` has entries."""

    format_version: Literal[1]
    verdict: Literal["passed", "incomplete", "failed"]
    findings: tuple[Finding, ...]
    not_verified: tuple[Gap, ...]
    checks: tuple[CheckResult, ...]
    models: tuple[ModelReport, ...]
    updates: tuple[Update, ...]
    saved: tuple[Saved, ...]
    against: str | None
    measurements: tuple[Measurement, ...] = ()

    def __str__(self) -> str:
        passed = sum(check.outcome == "passed" for check in self.checks)
        return f"{self.verdict}: {passed} of {len(self.checks)} checks passed"
