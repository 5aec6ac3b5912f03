"""Say which of a model's several targets a finding is for."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from pytest_trt.facts.findings import Finding

_FOR = "\nThis is for the target"


def of_target(finding: Finding, label: str) -> Finding:
    if f"target {label}" in finding.message:
        return finding
    return replace(finding, message=f"{finding.message}{_FOR} {label}.")


def once_for_all_targets(findings: Iterable[Finding]) -> list[Finding]:
    """Return the findings, with one for those that differ only in their target."""
    alike: dict[object, tuple[Finding, list[str]]] = {}
    for index, finding in enumerate(findings):
        message, _, label = finding.message.partition(f"{_FOR} ")
        key = replace(finding, message=message).to_json() if label else index
        alike.setdefault(key, (replace(finding, message=message), []))[1].append(label[:-1])
    return [_for_all(finding, list(dict.fromkeys(labels))) for finding, labels in alike.values()]


def _for_all(finding: Finding, labels: list[str]) -> Finding:
    if not labels[0]:
        return finding
    ending = f"{_FOR}{'s' * (len(labels) > 1)} {', '.join(labels)}."
    return replace(finding, message=finding.message + ending)
