"""Annotations for GitHub Actions."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from pytest_trt.facts.findings import Finding, Report
from pytest_trt.facts.text import count, escaped, names
from pytest_trt.reports.text import finding_lines, inert, is_for_reviewers

_COMMANDS = {"error": "error", "warning": "warning", "info": "notice"}
_LIMIT = 10  # How many annotations of one level GitHub shows for a step.


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


def workflow_commands(report: Report, root: Path, checkout: Path) -> list[str]:
    """Return a workflow command for each finding that GitHub has room for, the gravest first.

    The findings' files are relative to `root`.
    """
    commands: list[str] = []
    for level, command in _COMMANDS.items():
        findings = _gravest_first([f for f in report.findings if f.level == level])
        shown = findings if len(findings) <= _LIMIT else findings[: _LIMIT - 1]
        commands += (_annotation(finding, root, checkout) for finding in shown)
        if left_out := findings[len(shown) :]:
            rules = names(dict.fromkeys(finding.rule for finding in left_out))
            message = (
                f"Left out: {count(len(left_out), f'more {command}')} ({rules}). GitHub shows "
                f"{_LIMIT} for each step. See the job summary or the report."
            )
            commands.append(f"::{command} title=pytest-trt::{_data(inert(message))}")
    return commands


def _gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    """Each rule comes once before any comes again, so that one fault does not fill the list."""
    met = Counter[str]()

    def rank(finding: Finding) -> tuple[bool, int, bool]:
        met[finding.rule] += 1
        return not is_for_reviewers(finding), met[finding.rule], finding.witness is None

    return sorted(sorted(findings, key=lambda finding: finding.witness is None), key=rank)


def _annotation(finding: Finding, root: Path, checkout: Path) -> str:
    properties = {}
    if finding.file is not None:
        path = Path(os.path.abspath(root / finding.file))
        if path.is_relative_to(checkout):
            properties["file"] = escaped(path.relative_to(checkout))
            properties["line"] = str(finding.line or 1)
    properties["title"] = inert(finding.title)
    listed = ",".join(f"{key}={_property(value)}" for key, value in properties.items())
    message = "\n".join(inert(line.removeprefix("  ")) for line in finding_lines(finding))
    return f"::{_COMMANDS[finding.level]} {listed}::{_data(message)}"
