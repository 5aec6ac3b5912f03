"""Judge whether an engine still serves a caller that was written against a snapshot."""

from __future__ import annotations

from msgspec.structs import replace

from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.rules.contract.changes import compare, unverified
from pytest_trt.rules.contract.labels import for_bare_plan
from pytest_trt.rules.contract.unknowns import became_unknown

_REMEDY = "Deploy an engine that keeps this contract, or change the caller and then its snapshot."


def judge_caller(written_against: Snapshot, engine: Snapshot) -> tuple[list[Finding], list[str]]:
    """Return the changes that the caller meets, and what cannot be compared."""
    whole = for_bare_plan(engine, written_against)
    gaps = [] if whole is engine else ["the class names, which only the ONNX model has"]
    changes = [
        # Another precision has passed the engine's own gate, and is bound in the same way.
        replace(change, level="warning" if change.rule == "precision-changed" else change.level)
        for change in (*compare(written_against, whole), *became_unknown(written_against, whole))
    ]
    findings = [replace(change, remedy=_REMEDY) for change in changes]
    return findings, gaps + unverified(written_against, whole)
