"""Annotations for GitHub Actions."""

from __future__ import annotations

import os
from pathlib import Path

from pytest_trt.facts.findings import Finding, Report
from pytest_trt.reports.text import finding_lines, inert

_COMMANDS = {"error": "error", "warning": "warning", "info": "notice"}


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


def workflow_commands(report: Report, root: Path, checkout: Path) -> list[str]:
    """Return one workflow command a finding. Their files are relative to `root`."""
    return [_annotation(finding, root, checkout) for finding in report.findings]


def _annotation(finding: Finding, root: Path, checkout: Path) -> str:
    properties = {}
    if finding.file is not None:
        path = Path(os.path.abspath(root / finding.file))
        if path.is_relative_to(checkout):
            properties["file"] = path.relative_to(checkout).as_posix()
            properties["line"] = str(finding.line or 1)
    properties["title"] = inert(finding.title)
    listed = ",".join(f"{key}={_property(value)}" for key, value in properties.items())
    message = "\n".join(inert(line.removeprefix("  ")) for line in finding_lines(finding))
    return f"::{_COMMANDS[finding.level]} {listed}::{_data(message)}"
