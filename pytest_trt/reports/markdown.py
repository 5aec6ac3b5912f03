"""A report as Markdown, for a file or a GitHub job summary."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from pytest_trt.facts.findings import Finding, Gap, Report, has_error
from pytest_trt.facts.text import quote
from pytest_trt.reports.matrix import Matrix
from pytest_trt.reports.text import (
    change_lines,
    finding_lines,
    grouped_gaps,
    inert,
    is_for_reviewers,
    model_lines,
    reuses,
    upgrade_lines,
)
from pytest_trt.rules.contract.changes import bump

# GitHub drops a step's summary that is over 1 MiB.
MAX_CHARACTERS = 200_000

_HEADINGS = {
    "passed": "passed",
    "incomplete": "nothing failed, but not everything was verified",
    "failed": "failed",
}
_STEPS = {"major": "Breaking changes", "minor": "Compatible changes", "patch": "Tuning"}
_BUMPS = {step: f"a {step} version" for step in _STEPS} | {"none": "no change"}


def _block(lines: list[str]) -> list[str]:
    """Users' text goes in a code fence, where nothing is markup, a link or a mention."""
    text = "\n".join(map(inert, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return [f"{fence}text\n{text}\n{fence}"]


def _section(title: str, entries: list[str]) -> list[str]:
    size = 0
    for index, entry in enumerate(entries):
        size += len(entry)
        if size > MAX_CHARACTERS // 8:
            entries = [*entries[:index], f"and {len(entries) - index:,} more, in the JSON report"]
            break
    return [f"### {title}", *_block("\n".join(entries).split("\n"))] if entries else []


def _entry(finding: Finding) -> str:
    return "\n".join(map(inert, (finding.title, *finding_lines(finding))))


def render_markdown(report: Report) -> str:
    groups: dict[str, list[str]] = {"For reviewers": [], "Errors": [], "Warnings": [], "Notes": []}
    for finding in report.findings:
        title = {"error": "Errors", "warning": "Warnings", "info": "Notes"}[finding.level]
        if is_for_reviewers(finding):
            title = "For reviewers"
        groups[title].append(_entry(finding))
    updates = [line for update in report.updates for line in (update.file, *change_lines(update))]
    parts = [f"## pytest-trt: {_HEADINGS[report.verdict]}"]
    if report.verdict == "failed" and not has_error(report.findings):
        parts.append("No check failed. Another test did, or the run was cut short. See the log.")
    if report.against is not None:
        parts += _section("Compared with", [report.against])
    if len((matrix := Matrix(report)).columns) > 1:
        parts += _section("By GPU and TensorRT", matrix.lines())
    parts += _section("Models", model_lines(report))
    parts += _section("Upgrade", [line for model in report.models for line in upgrade_lines(model)])
    for title, entries in groups.items():
        parts += _section(title, entries)
    figures = [f"{m.file}: {m}\n  {m.method}" for m in report.measurements]
    parts += _section("Measured", figures)
    parts += _section("Snapshots written", updates)
    parts += _section("Engines saved", [f"{s.file}  {s.sha256}" for s in report.saved])
    parts += _section("Reused", grouped_gaps(reuses(report)))
    parts += _section("Not verified", grouped_gaps(report.not_verified))
    return "\n\n".join(parts) + "\n"


def render_release_notes(changes: Mapping[str, Sequence[Finding]], gaps: Sequence[Gap]) -> str:
    """Return what the callers of each model need to know, the gravest first."""
    found = [change for each in changes.values() for change in each]
    parts = [f"## Model contracts: {_BUMPS[bump(found)]}"]
    for step, title in _STEPS.items():
        entries = [_note(change) for change in found if bump([change]) == step]
        parts += _section(title, entries)
    parts += _section("Unchanged", [quote(name) for name, each in changes.items() if not each])
    parts += _section("Not verified", [gap.reason for gap in gaps])
    return "\n\n".join(parts)


def _note(change: Finding) -> str:
    reason = [f"Reason: {change.waived}"] if change.waived else []
    lines = (f"  {line}" for line in (*change.message.split("\n"), *reason))
    return "\n".join(map(inert, (f"{quote(change.model or '')}: {change.rule}", *lines)))
