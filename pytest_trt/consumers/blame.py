"""Say which consumers a change to the contract would break."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from pytest_trt.consumers.source import ConfigError, Consumer
from pytest_trt.consumers.triton.names import AFTER_LOADING
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot

# The changes that can show on another tensor than their own.
_FAR_REACHING = ("dimension-", "rank-", "profile-", "tensor-", "output-removed", "labels-")


def name_broken(
    consumers: Iterable[Consumer], old: Snapshot, new: Snapshot, changes: list[Finding]
) -> list[Finding]:
    """Return the changes, each with the consumers that it breaks as their configs now stand."""
    for consumer in consumers if changes else ():
        try:
            before, after = _errors(consumer, old), _errors(consumer, new)
        except (ConfigError, UsageError):  # The consumer's own check reports that.
            continue
        known = {(finding.rule, finding.tensor) for finding in before}
        # A model that did not load hides its failing requests, so those may not be new.
        loaded = all(finding.rule in AFTER_LOADING for finding in before)
        faults = [
            fault
            for fault in after
            if (fault.rule, fault.tensor) not in known
            and (loaded or fault.rule not in AFTER_LOADING)
        ]
        changes = list(_blame(changes, consumer.name, faults))
    return changes


def _errors(consumer: Consumer, engine: Snapshot) -> list[Finding]:
    return [e for e in consumer.judge(engine) if isinstance(e, Finding) and e.level == "error"]


def _blame(changes: list[Finding], name: str, faults: list[Finding]) -> Iterator[Finding]:
    first = {fault.tensor: fault for fault in reversed(faults) if fault.tensor}
    explained = {change.tensor for change in changes} - {None}
    unexplained = next((fault for fault in faults if fault.tensor not in explained), None)
    for change in changes:
        fault = first.get(change.tensor or "")
        if not fault and change.rule.startswith(_FAR_REACHING) and change.level == "error":
            fault = unexplained
        breaks = f"\nIt breaks {name}: {fault.headline}" if fault else ""
        yield replace(change, message=change.message + breaks)
