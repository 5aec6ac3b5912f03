"""Merge the reports of a CI matrix, and judge whether a model has one contract throughout."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from pytest_trt.facts.findings import Finding, ModelReport, Report, has_error
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import count, quote
from pytest_trt.reports import targets
from pytest_trt.rules.contract.changes import compare
from pytest_trt.rules.policy import Policy
from pytest_trt.rules.table import RULES

_CHANGES_SHOWN = 5


def merge(reports: Mapping[str, Report], policy: Policy) -> Report:
    """Return one report of all. With several, each id ends in the name of its report."""
    every = list(reports.values())
    reports = {label: targets.without_gaps_closed(r, every) for label, r in reports.items()}
    parts = [_marked(label, r) if len(reports) > 1 else r for label, r in reports.items()]
    said: dict[str, tuple[Finding, list[str]]] = {}
    for label, report in reports.items():
        for finding in (*report.findings, *_unexplained(label, report)):
            said.setdefault(finding.to_json(), (finding, []))[1].append(label)
    findings = [
        replace(f, message=f"{f.message}\nIn {', '.join(map(quote, dict.fromkeys(labels)))}.")
        if len(reports) > 1
        else f
        for f, labels in said.values()
    ]
    models = tuple(model for part in parts for model in part.models)
    # These two would be of an earlier merge.
    findings = [f for f in findings if f.rule not in ("contract-differs", "target-not-covered")]
    across = (*_differences(models), *targets.not_covered(every))
    findings += (f for name, each in across for f in policy.apply(name, [each]))
    gaps = tuple(gap for part in parts for gap in part.not_verified)
    refs = dict.fromkeys(part.against or "no ref" for part in parts)
    return Report(
        format_version=1,
        verdict="failed" if has_error(findings) else "incomplete" if gaps else "passed",
        findings=tuple(findings),
        not_verified=gaps,
        checks=tuple(check for part in parts for check in part.checks),
        models=models,
        updates=tuple(update for part in parts for update in part.updates),
        saved=tuple(saved for part in parts for saved in part.saved),
        against=" or ".join(refs) if any(part.against for part in parts) else None,
        measurements=tuple(figure for part in parts for figure in part.measurements),
    )


def _unexplained(label: str, report: Report) -> list[Finding]:
    if report.verdict != "failed" or has_error(report.findings):
        return []
    return [RULES["run-failed"].finding(f"The run of {quote(label)} failed, with no finding.")]


def _marked(label: str, report: Report) -> Report:
    def mark(id: str) -> str:
        file, separator, check = id.partition("::")
        return f"{file} [{label}]{separator}{check}"

    # A file that was never loaded still belongs to its runner's column.
    known = next((model for model in report.models if model.library), None)
    models = [
        replace(m, library=known.library, device=known.device) if known and not m.library else m
        for m in report.models
    ]
    return replace(
        report,
        not_verified=tuple(replace(gap, check=mark(gap.check)) for gap in report.not_verified),
        checks=tuple(replace(check, id=mark(check.id)) for check in report.checks),
        models=tuple(replace(model, id=mark(model.id)) for model in models),
        measurements=tuple(replace(m, file=mark(m.file)) for m in report.measurements),
    )


def _differences(models: tuple[ModelReport, ...]) -> Iterator[tuple[str, Finding]]:
    distinct: dict[object, list[tuple[ModelReport, Snapshot]]] = defaultdict(list)
    for model in models:
        if model.bindings is None:
            continue
        release = (model.target or "").partition("-")[0]  # Each may have a contract of its own.
        contract = model.bindings.contract
        seen = distinct[model.name, release.startswith("trt") and release]
        if any(contract == other for _, other in seen):
            continue
        # Against all before it: one that leaves a field unknown agrees with two that differ there.
        for earlier, other in seen:
            if changes := compare(other, contract):
                yield model.name, _differs(earlier, model, changes)
                break
        seen.append((model, contract))


def _differs(one: ModelReport, other: ModelReport, changes: list[Finding]) -> Finding:
    lines = [f"From {one.id} ({one.machine})", f"to {other.id} ({other.machine}):"]
    lines = [f"The contract has {count(len(changes), 'difference')}.", *lines]
    lines += (f"  {change.rule}: {change.headline}" for change in changes[:_CHANGES_SHOWN])
    return RULES["contract-differs"].finding("\n".join(lines), tensor=changes[0].tensor)
