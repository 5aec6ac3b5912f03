"""What a command has to say, as text or as JSON, and its exit status."""

from __future__ import annotations

import io
import sys
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec

from pytest_trt.facts.findings import Finding, Gap, has_error
from pytest_trt.files.records import encode
from pytest_trt.reports.text import inert, render_findings
from pytest_trt.rules.table import COULD_NOT_CHECK

if TYPE_CHECKING:  # `verify` has to start without the gate.
    from pytest_trt.gate.evaluator import Outcome


@dataclass
class Answer:
    before: list[str] = field(default_factory=list)  # The text above the findings,
    after: list[str] = field(default_factory=list)  # and below them.
    data: dict[str, object] = field(default_factory=dict)  # The same, for JSON.
    markdown: str = ""  # All of it as Markdown, from a command that has that format.
    findings: list[Finding] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    checked: bool = True
    of_other_runs: bool = False  # Then no finding says that this command could not check.
    of_all_models: bool = False  # Then no finding is left out, and a gap names its check.
    findings_to_stderr: bool = False  # For a command whose output is meant to be redirected.

    def add(self, command: str, outcome: Outcome) -> None:
        self.findings += outcome.findings
        reasons = list(outcome.gaps)
        if outcome.skipped and not has_error(outcome.findings):  # Its rule is lowered or waived.
            reasons.append(outcome.skipped.reason)
            self.checked = False
        self.gaps += (Gap(command, reason) for reason in reasons)

    def deliver(self, format: str) -> int:
        if isinstance(sys.stdout, io.TextIOWrapper):  # Snapshots and configs are UTF-8 anywhere.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        own = [f for f in self.findings if f.level == "error" and not self.of_other_runs]
        checked = self.checked and not any(finding.rule in COULD_NOT_CHECK for finding in own)
        if format == "json":
            document = {"findings": self.findings, "not_verified": self.gaps, **self.data}
            print(msgspec.json.format(encode(document)).decode())
        elif format == "markdown" and checked:
            print(self.markdown)
        else:
            reasons = (gap if self.of_all_models else gap.reason for gap in self.gaps)
            gaps = "\n".join(inert(f"Not verified: {reason}") for reason in reasons)
            aside = sys.stderr if self.findings_to_stderr or not checked else sys.stdout
            parts = [
                "\n".join(self.before),
                render_findings(self.findings, whole=self.of_all_models),
                gaps,
                "\n".join(self.after),
            ]
            for text, stream in zip(parts, (sys.stdout, aside, aside, sys.stdout), strict=True):
                if text:
                    print(text, file=stream, flush=True)
        return 2 if not checked else int(has_error(self.findings))
