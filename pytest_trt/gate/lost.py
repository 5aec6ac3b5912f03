"""Models that a project has a snapshot or settings of, and that the run has no file for."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.facts.events import Events, NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import names, quote
from pytest_trt.gate.scope import Scope
from pytest_trt.rules.table import RULES
from pytest_trt.selection.patterns import expand
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import whole_name

LOST = "The selected files should include it, and do not."
ELSEWHERE = "Build or fetch its file. If another job checks it, give it an empty [models.NAME]."


def stray_snapshots(scope: Scope, taken: Collection[Path]) -> list[Path]:
    """Return the snapshots of no configured model, other than those that are `taken`."""
    project = scope.project
    stored = sorted(project.snapshots.glob("*.json"))
    configured = project.settings.models.keys()
    return [
        p for p in stored if p not in taken and configured.isdisjoint((p.stem, whole_name(p.stem)))
    ]


def lost_models(scope: Scope, stray: Collection[str]) -> Events:
    """Yield the models that a failed build or download has left out of a selected folder."""
    options = scope.options
    strict = options.require_all or scope.base is not None
    if scope.folders and stray and scope.base is None:  # With a ref, `removed_models` has these.
        yield without_a_file(stray)
        for model in stray if strict else ():
            if any(folder.could_hold(model) for folder in scope.folders):
                yield removed(model, LOST, ELSEWHERE)
    for model, settings in scope.project.settings.models.items():
        if model in scope.names or not (pattern := settings.pattern):
            continue
        root = scope.project.root
        folders = (folder for folder in scope.folders if folder.selector == settings.selector)
        inside = any(folder.reaches(absolute(root, pattern)) for folder in folders)
        if inside and not expand(root, pattern, settings.selector):
            yield NotVerified(f"{quote(model)}, whose file {quote(pattern)} is not there")
            if strict:
                yield removed(model, f"{quote(pattern)} is not there.", "Build or fetch it.")


def removed(model: str, reason: str, remedy: str | None = None, was: str = "present") -> Finding:
    finding = RULES["model-removed"].finding(reason, remedy=remedy, change=f"{was} -> removed")
    return replace(finding, model=model)


def without_a_file(models: Iterable[str]) -> NotVerified:
    return NotVerified(f"{names(models)}, for which no file is selected or configured")
