"""Which targets the jobs of a CI matrix have verified between them."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from pytest_trt.facts.findings import Finding, ModelReport, Report
from pytest_trt.rules.table import RULES


def verified(report: Report) -> list[ModelReport]:
    """Return the files, each for one of several targets, whose `target` check has no gap."""
    passed = {check.id for check in report.checks if check.outcome == "passed"}
    passed -= {gap.check for gap in report.not_verified}
    return [model for model in report.models if model.target and f"{model.id}::target" in passed]


def without_gaps_closed(report: Report, reports: Collection[Report]) -> Report:
    """Return a report without the gaps of each target that another job has run on a GPU."""
    elsewhere = {model.id for other in reports for model in verified(other) if model.device}
    elsewhere -= {model.id for model in report.models if model.device}
    gaps = (gap for gap in report.not_verified if gap.check.partition("::")[0] not in elsewhere)
    return replace(report, not_verified=tuple(gaps))


def not_covered(reports: Collection[Report]) -> Iterator[tuple[str, Finding]]:
    """Yield each target that no job has verified, with its model. Jobs with no GPU verify none."""
    on_a_gpu = [report for report in reports if any(model.device for model in report.models)]
    done = {(model.name, model.target) for report in reports for model in verified(report)}
    named = ((m.name, m.target) for report in on_a_gpu for m in report.models if m.target)
    for name, target in (each for each in dict.fromkeys(named) if each not in done):
        yield name, RULES["target-not-covered"].finding(f"No job has verified the target {target}.")
