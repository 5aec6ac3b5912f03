"""What a project has decided about findings: the level of each rule, and waivers."""

from __future__ import annotations

import datetime
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Finding, Level
from pytest_trt.facts.text import nearest, quote, toml_string
from pytest_trt.rules.contract.grouping import grouped
from pytest_trt.rules.table import RULES
from pytest_trt.settings.project import OWN_FILE, SHARED_FILE, Project, Waiver, line_of

_OFFERED_TIME = datetime.timedelta(days=30)


def _today() -> datetime.date:
    return datetime.datetime.now(datetime.timezone.utc).date()


def _fits(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(re.escape(pattern).replace(r"\*", ".*"), name, re.DOTALL))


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
    merged: Collection[Waiver] | None = None  # Under --trt-against, the ref's waivers.
    file: str = OWN_FILE  # Where waivers go.
    titles: Mapping[str, str] = field(default_factory=dict)  # What reports call the models.

    def apply(self, model: str | None, findings: Iterable[Finding]) -> list[Finding]:
        """Return the findings as `model`'s, at the project's levels. A waived one becomes info."""
        decided = grouped(self._decide(model or finding.model, finding) for finding in findings)
        return [self._with_offer(model, finding) for finding in decided]

    def covers(self, waiver: Waiver, finding: Finding) -> bool:
        """Return whether the waiver is for a finding that `apply` has returned."""
        if not self._concerns(waiver, finding):
            return False
        if waiver.change is not None:
            return waiver.change == finding.change
        # Or else one approval would let every later change of this kind through.
        return finding.change is None or waiver not in (self.merged or ())

    def about(self, waiver: Waiver, rule: str, verdict: str) -> Finding:
        """Return a finding about a waiver. It cannot be waived, or one could hide the next."""
        tense = "expired" if waiver.expires < self.today else "expires"
        finding = RULES[rule].finding(
            f"The {waiver} {verdict}.\nIt {tense} on {waiver.expires}. Its reason: {waiver.reason}",
            tensor=waiver.tensor,
        )
        return Policy(self.levels, titles=self.titles).apply(waiver.model, [finding])[0]

    def _title(self, model: str | None) -> str | None:
        return model and self.titles.get(model, model)

    def _concerns(self, waiver: Waiver, finding: Finding) -> bool:
        same = (self._title(waiver.model), waiver.rule) == (finding.model, finding.rule)
        pair = waiver.tensor or "*", finding.tensor or ""
        # A finding about many tensors is a pattern itself, and stands for the waivers of each.
        return same and (_fits(*pair) or (finding.waived is not None and _fits(*pair[::-1])))

    def _decide(self, model: str | None, finding: Finding) -> Finding:
        level = self.levels.get(finding.rule, finding.level)
        finding = replace(finding, model=self._title(model), level=level)
        if level == "info":
            return finding
        if covering := [waiver for waiver in self.waivers if self.covers(waiver, finding)]:
            waiver = max(covering, key=lambda waiver: waiver.expires)
            if waiver.expires >= self.today:
                reason = f"{waiver.reason} (until {waiver.expires})"
                return replace(finding, level="info", waived=reason)
            note = f"Its waiver expired on {waiver.expires}: {waiver.reason}"
            finding = replace(finding, message=f"{finding.message}\n{note}")
        return finding

    def _with_offer(self, model: str | None, finding: Finding) -> Finding:
        model = model or next(
            (n for n, t in self.titles.items() if t == finding.model), finding.model
        )
        if finding.level == "error" and finding.change is not None and self.merged is not None:
            return replace(finding, remedy=f"{finding.remedy}\n{self._offer(model, finding)}")
        return finding

    def _offer(self, model: str | None, finding: Finding) -> str:
        """Return the waiver to paste, and why a similar one does not apply."""
        lines = [
            f"The {waiver} does not apply: "
            + ("it is for another change." if waiver.change else "an earlier change added it.")
            for waiver in self.waivers
            if self._concerns(waiver, finding) and not self.covers(waiver, finding)
        ]
        keys = {
            "model": model,
            "rule": finding.rule,
            "tensor": finding.tensor,
            "change": finding.change,
            "reason": "say why this is safe",
        }
        table = "tool.pytest-trt.waivers" if self.file.endswith(SHARED_FILE) else "waivers"
        lines += [f"If you intend this, add a waiver to {self.file}:", f"  [[{table}]]"]
        lines += (f"  {key} = {toml_string(v)}" for key, v in keys.items() if v is not None)
        return "\n".join((*lines, f"  expires = {self.today + _OFFERED_TIME}"))


def at_setting(project: Project, finding: Finding, *keys: str | int) -> Finding:
    """Return the finding at the line of a setting, such as ("waivers", 2, "reason")."""
    if project.file is None:
        return finding
    return replace(finding, file=project.label(project.file), line=line_of(project.file, *keys))
