"""Plain text, for the terminal."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.costs import Measurement, amount
from pytest_trt.facts.findings import Finding, Gap, ModelReport, Report, Status, Update
from pytest_trt.facts.text import count, names, quote

MAX_FINDINGS = 50
MAX_LOG_LINES = 12
_FILES_LISTED = 5


def printable(line: str) -> str:
    if line.isprintable():
        return line
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)


def inert(line: str) -> str:
    """Return a line that neither a terminal nor a GitHub Actions runner takes for a command."""
    return re.sub(r"^(\s*)::", r"\1\\::", printable(line)).replace("##[", "##\\[")


def is_for_reviewers(finding: Finding) -> bool:
    """Return whether a finding tells of something that the change has allowed itself."""
    allowances = ("waiver-added", "rule-level-ignored", "native-code-added")
    return bool(finding.waived) or finding.rule in allowances


def finding_lines(finding: Finding) -> Iterator[str]:
    yield from (f"  {line}" for line in finding.message.split("\n"))
    if finding.waived:
        yield f"  Waived: {finding.waived}"
    elif finding.level != "info":
        yield from (f"  {line}" for line in finding.remedy.split("\n"))
    if finding.log:
        yield f"  {finding.log_title}:"
        said = [line for message in finding.log for line in message.split("\n") if line.strip()]
        shown = len(said) if finding.has_output else MAX_LOG_LINES  # That has its own limit.
        yield from (f"    {line}" for line in said[:shown])
        if len(said) > shown:
            yield f"    and {count(len(said) - shown, 'more line')}"


def render_findings(findings: Iterable[Finding], *, whole: bool = False) -> str:
    """Return the findings, errors first. Unless the list has to be `whole`, a long one is cut."""
    ordered = sorted(findings, key=lambda f: ("error", "warning", "info").index(f.level))
    blocks = [
        "\n".join(map(inert, (finding.title, *finding_lines(finding))))
        for finding in ordered[: None if whole else MAX_FINDINGS]
    ]
    if len(ordered) > len(blocks):
        blocks.append(f"and {len(ordered) - MAX_FINDINGS:,} more, which the JSON output lists")
    return "\n\n".join(blocks)


def render_bindings(report: BindingReport) -> str:
    lines = [f"{report.contract}, from the {report.source} ({report.line})"]
    for tensor in report.tensors:
        lines.append(f"  {tensor}")
        lines += (f"      profile {i}: {r}" for i, r in enumerate(tensor.contract.profiles))
    return "\n".join(map(inert, lines))


def gaps_by_cause(gaps: Iterable[Gap]) -> dict[str, list[str]]:
    """Return, for each cause, the checks that it stopped. Files with the same ones share a line."""
    checks: dict[tuple[str, str], list[str]] = {}
    for gap in gaps:
        file, _, check = gap.check.partition("::")
        checks.setdefault((gap.reason, file), []).append(check)
    alike: dict[tuple[str, str], list[str]] = {}
    for (reason, file), stopped in checks.items():
        alike.setdefault((reason, ", ".join(stopped)), []).append(file)
    causes: dict[str, list[str]] = {}
    for (reason, listed), files in alike.items():
        line = ": ".join(filter(None, (names(files, _FILES_LISTED), listed)))
        causes.setdefault(reason, []).append(line)
    return causes


def grouped_gaps(gaps: Iterable[Gap]) -> list[str]:
    causes = gaps_by_cause(gaps).items()
    return [line for cause, lines in causes for line in (cause, *(f"  {each}" for each in lines))]


def reuses(report: Report) -> list[Gap]:
    """Return the checks that were judged on stored facts, each with the day of those."""
    reused = ((check.id, check.reused) for check in report.checks if check.reused)
    return [Gap(id, f"captured on {str(time).partition('T')[0]}") for id, time in reused]


def model_lines(report: Report) -> list[str]:
    outcomes, broken, timed = defaultdict(list), defaultdict(list), defaultdict(list)
    for check in report.checks:
        outcomes[check.id.partition("::")[0]].append(check.outcome)
    for finding in (finding for finding in report.findings if finding.level == "error"):
        broken[finding.model].append(finding.rule)
    for figure in (
        figure for figure in report.measurements if figure.profile == 0 and figure.unit == "ms"
    ):
        timed[figure.file].append(figure)
    files = Counter(model.name for model in report.models)
    return [
        _model_line(m, outcomes[m.id], broken[m.name] if files[m.name] == 1 else [], timed[m.id])
        for m in report.models
    ]


def _model_line(
    model: ModelReport, outcomes: Sequence[Status], broken: list[str], timed: list[Measurement]
) -> str:
    verdict = f"{outcomes.count('passed')} of {count(len(outcomes), 'check')} passed"
    if "failed" in outcomes:
        why = f" ({names(dict.fromkeys(broken))})" if broken else ""
        verdict = f"FAILED{why}, {verdict}"
    facts = [str(model.bindings.contract)] if model.bindings else []
    if timed:
        facts.append(", ".join(f"{m.metric[-3:]} {amount(m.value, m.unit)}" for m in timed[:2]))
    if model.library:
        facts.append(model.machine)
    elif model.file:
        facts.append(str(model.file))
    return "; ".join((f"{model.id}: {verdict}", *facts))


def upgrade_lines(model: ModelReport) -> list[str]:
    """Return the table of today's engine beside the new one, if the model has one."""
    if not model.upgrade:
        return []
    rows = [(quote(model.name), "Today", "New")]
    rows += ((f"  {row.subject}", row.today, row.new) for row in model.upgrade)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [*("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows), ""]


def change_lines(update: Update) -> Iterator[str]:
    for change in update.changes:
        rows = change.message.split("\n") if change.field == "builder_config" else [change.headline]
        yield from (f"  {change.rule}: {row}" for row in rows)


def summary_lines(report: Report, unshown: Iterable[Finding]) -> list[str]:
    """Return the end-of-run summary. `unshown` are the findings that no failure has printed."""
    lines = model_lines(report)
    for update in report.updates:
        verb = "Wrote" if update.created else "Updated"
        lines += ["", f"{verb} {update.file} for {quote(update.model)}. Commit it."]
        lines += change_lines(update)
    for saved in report.saved:
        lines += [
            f"Saved {saved.file} (SHA-256 {saved.sha256}).",
            f"  Its manifest: {saved.manifest}",
        ]
    if rendered := render_findings(unshown):
        lines += ["", *rendered.split("\n")]
    return [inert(line) for line in (*lines, *reservations(report))]


def reservations(report: Report) -> Iterator[str]:
    """Yield the lines on what a run has not seen for itself."""
    for title, checks in (("Reused:", reuses(report)), ("Not verified:", report.not_verified)):
        yield from ("", title, *(f"  {line}" for line in grouped_gaps(checks))) if checks else ()
