"""What a project has decided about findings: the level of each rule, and waivers."""

from __future__ import annotations

import datetime
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Finding, Level
from pytest_trt.facts.text import nearest, quote
from pytest_trt.rules.table import RULES
from pytest_trt.settings.project import Project, Waiver


def _today() -> datetime.date:
    return datetime.datetime.now(datetime.timezone.utc).date()


def concerns(waiver: Waiver, finding: Finding) -> bool:
    same = (waiver.model, waiver.rule) == (finding.model, finding.rule)
    return same and waiver.tensor in (None, finding.tensor)


def check_rule_ids(project: Project, known: Collection[str]) -> None:
    settings = project.settings
    for rule in (*settings.rules, *(waiver.rule for waiver in settings.waivers)):
        if rule not in known:
            raise UsageError(
                f"{project.file}: {quote(rule)} is not a rule. {nearest(rule, known)}\n"
                "A rule of your own has to be in a Check's `rules`, or in pytest_trt_rules."
            )


@dataclass(frozen=True)
class Policy:
    levels: Mapping[str, Level] = field(default_factory=dict)
    waivers: Sequence[Waiver] = ()
    today: datetime.date = field(default_factory=_today)

    def apply(self, model: str | None, findings: Iterable[Finding]) -> list[Finding]:
        """Return the findings as `model`'s, at the project's levels. A waived one becomes info."""
        return [
            self._waive(replace(f, model=model or f.model, level=self.levels.get(f.rule, f.level)))
            for f in findings
        ]

    def _waive(self, finding: Finding) -> Finding:
        matching = [waiver for waiver in self.waivers if concerns(waiver, finding)]
        if not matching or finding.level == "info":
            return finding
        waiver = max(matching, key=lambda waiver: waiver.expires)
        if waiver.expires < self.today:
            note = f"Its waiver expired on {waiver.expires}: {waiver.reason}"
            return replace(finding, message=f"{finding.message}\n{note}")
        return replace(finding, level="info", waived=f"{waiver.reason} (until {waiver.expires})")

    def about(self, waiver: Waiver, rule: str, verdict: str) -> Finding:
        """Return a finding about a waiver. It cannot be waived, or one could hide the next."""
        tense = "expired" if waiver.expires < self.today else "expires"
        finding = RULES[rule].finding(
            f"The {waiver} {verdict}.\nIt {tense} on {waiver.expires}. Its reason: {waiver.reason}",
            tensor=waiver.tensor,
        )
        return Policy(self.levels).apply(waiver.model, [finding])[0]
