"""An engine file's manifest, once the file and its pointers are found to be of that engine."""

from __future__ import annotations

import os
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.manifest import Hashed, Manifest, Pointer
from pytest_trt.facts.snapshot import Labels, Snapshot
from pytest_trt.files import manifests
from pytest_trt.files.pointers import dvc_pointers, lfs_pointer
from pytest_trt.rules.manifest.contents import judge_engine, reading_manifests
from pytest_trt.selection.models import Model


def read_manifest(model: Model) -> Manifest:
    assert model.manifest is not None
    label = model.project.label
    with reading_manifests():
        manifest = manifests.read(model.manifest, label(model.manifest))
        files = [(model.path, manifest.engine)]
        files += ((model.path.parent / each.file, each) for each in manifest.companions)
        findings: list[Finding] = []
        for path, passed in files:
            for found in evidence(path):
                name = label(Path(found.file) if isinstance(found, Pointer) else path)
                findings += judge_engine(name, found, passed, label(model.manifest))
    if findings:
        raise Blocked(replace(findings[0], file=label(model.manifest)))
    return manifest


def evidence(path: Path) -> list[Hashed | Pointer]:
    """Return all that tells which bytes a path stands for: the file, and pointers to it."""
    here = [lfs_pointer(path) or manifests.hashed(path)] if os.path.lexists(path) else []
    return [*here, *dvc_pointers(path)]


def with_labels(contract: Snapshot, given: Labels | None) -> Snapshot:
    """Return a manifest's contract with the names of today's `labels` file, and not of its own."""
    known = contract.labels
    own = () if known is None else known.own if known.source == "file" else known.names
    if given:
        return replace(contract, labels=replace(given, own=own))
    if known and known.source == "file":
        return replace(contract, labels=Labels("onnx", own) if own else None)
    return contract
