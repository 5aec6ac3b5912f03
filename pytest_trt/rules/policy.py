"""What a project has decided about findings: the level of each rule, and waivers."""

from __future__ import annotations

import datetime
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Finding, Level
from pytest_trt.facts.text import nearest, quote, toml_string
from pytest_trt.rules.contract.grouping import grouped
from pytest_trt.rules.table import RULES
from pytest_trt.rules.waivers import WaiverIndex
from pytest_trt.settings.lines import line_of
from pytest_trt.settings.project import OWN_FILE, SHARED_FILE, Project, Waiver
from pytest_trt.settings.reasons import PLACEHOLDER

_OFFERED_TIME = datetime.timedelta(days=30)
_SIMILAR_SHOWN = 3


def _today() -> datetime.date:
    return datetime.datetime.now(datetime.timezone.utc).date()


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
        return [self._with_offer(finding) for finding in decided]

    def used(self, findings: Iterable[Finding]) -> set[Waiver]:
        """Return the waivers that are for some finding that `apply` has returned."""
        used = set[Waiver]()
        for finding in findings:
            used.update(self._covering(finding))
            # A finding about many tensors no longer names those that the waivers were for.
            used.update(
                waiver
                for waiver in self._index.for_some_of(finding)
                if self._is_for_change(waiver, finding)
                and (finding.waived or waiver.expires < self.today)
            )
        return used

    def about(self, waiver: Waiver, rule: str, verdict: str) -> Finding:
        """Return a finding about a waiver. It cannot be waived, or one could hide the next."""
        tense = "expired" if waiver.expires < self.today else "expires"
        finding = RULES[rule].finding(
            f"The {waiver} {verdict}.\nIt {tense} on {waiver.expires}. Its reason: {waiver.reason}",
            tensor=waiver.tensor,
        )
        return self._at_level(waiver.model, finding)

    @cached_property
    def _index(self) -> WaiverIndex:
        return WaiverIndex((self._title(waiver.model), waiver) for waiver in self.waivers)

    @cached_property
    def _names(self) -> dict[str | None, str]:
        return {title: name for name, title in self.titles.items()}

    def _title(self, model: str | None) -> str | None:
        return model and self.titles.get(model, model)

    def _is_for_change(self, waiver: Waiver, finding: Finding) -> bool:
        if waiver.change is not None:
            return waiver.change == finding.change
        # Or else one approval would let every later change of this kind through.
        return finding.change is None or waiver not in (self.merged or ())

    def _covering(self, finding: Finding) -> list[Waiver]:
        return [w for w in self._index.candidates(finding) if self._is_for_change(w, finding)]

    def _at_level(self, model: str | None, finding: Finding) -> Finding:
        level = self.levels.get(finding.rule, finding.level)
        return replace(finding, model=self._title(model), level=level)

    def _decide(self, model: str | None, finding: Finding) -> Finding:
        finding = self._at_level(model, finding)
        if finding.level == "info" or not (covering := self._covering(finding)):
            return finding
        waiver = max(covering, key=lambda waiver: waiver.expires)
        if waiver.expires >= self.today:
            reason = f"{waiver.reason} (until {waiver.expires})"
            return replace(finding, level="info", waived=reason)
        note = f"Its waiver expired on {waiver.expires}: {waiver.reason}"
        return replace(finding, message=f"{finding.message}\n{note}")

    def _with_offer(self, finding: Finding) -> Finding:
        """Return a break with the waiver to paste, and with why a similar one does not apply."""
        if finding.level != "error" or finding.change is None or self.merged is None:
            return finding
        similar = (w for w in self._index.similar(finding) if not self._is_for_change(w, finding))
        lines = [finding.remedy]
        lines += (
            f"The {waiver} does not apply: "
            + ("it is for another change." if waiver.change else "an earlier change added it.")
            for waiver in itertools.islice(similar, _SIMILAR_SHOWN)
        )
        keys = {
            "model": self._names.get(finding.model, finding.model),
            "rule": finding.rule,
            "tensor": finding.tensor,
            "change": finding.change,
            "reason": PLACEHOLDER,
        }
        table = "tool.pytest-trt.waivers" if self.file.endswith(SHARED_FILE) else "waivers"
        lines += [f"If you intend this, add a waiver to {self.file}:", f"  [[{table}]]"]
        lines += (f"  {key} = {toml_string(v)}" for key, v in keys.items() if v is not None)
        lines.append(f"  expires = {self.today + _OFFERED_TIME}")
        return replace(finding, remedy="\n".join(lines))


def at_setting(project: Project, finding: Finding, *keys: str | int) -> Finding:
    """Return the finding at the line of a setting, such as ("waivers", 2, "reason")."""
    if project.file is None:
        return finding
    return replace(finding, file=project.label(project.file), line=line_of(project.file, *keys))
