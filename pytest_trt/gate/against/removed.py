"""Models that a project has a snapshot or settings of, and that the run has no file for."""

from __future__ import annotations

import glob
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.facts.events import Events, NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import names, quote
from pytest_trt.files.snapshots import FOLDER
from pytest_trt.gate.against.base_ref import BaseRef
from pytest_trt.gate.scope import Scope
from pytest_trt.rules.table import RULES
from pytest_trt.selection.patterns import expand
from pytest_trt.selection.sources import selector_of
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import whole_name

_LOST = "The selected files should include it, and do not."
_ELSEWHERE = "Build or fetch its file. If another job checks it, give it an empty [models.NAME]."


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
        yield _without_a_file(stray)
        for model in stray if strict else ():
            if any(folder.could_hold(model) for folder in scope.folders):
                yield _removed(model, _LOST, _ELSEWHERE)
    for model, settings in scope.project.settings.models.items():
        if model in scope.names or not (pattern := settings.pattern):
            continue
        root = scope.project.root
        folders = (folder for folder in scope.folders if folder.selector == settings.selector)
        inside = any(folder.reaches(absolute(root, pattern)) for folder in folders)
        if inside and not expand(root, pattern, settings.selector):
            yield NotVerified(f"{quote(model)}, whose file {quote(pattern)} is not there")
            if strict:
                yield _removed(model, f"{quote(pattern)} is not there.", "Build or fetch it.")


def removed_models(scope: Scope, base: BaseRef, claimed: Collection[Path]) -> Events:
    """Yield the ref's models that are gone. `claimed` are the ref's snapshots of selected ones."""
    project, ref, unselected = scope.project, base.ref, []
    deleted = {file.stem: file for file in ref.files if selector_of(file) and not file.exists()}
    for path in (path for path in _released(scope, base) if path not in claimed):
        model, now = path.stem, project.snapshot_path(path.stem)
        owner = (
            base.projects[0] if path.parent == project.snapshots else base.project_at(path.parent)
        )
        # Several projects that are gone can have had a model of this name.
        was = "present" if owner.root == project.root else str(path.relative_to(ref.root))
        if not path.exists() and not now.exists():
            yield _removed(model, f"{ref.label(path)} is deleted.", was=was)
        elif not now.exists() and base.heir(owner) != project.root:
            continue  # A project that is new within another one has not dropped that one's models.
        elif model in owner.settings.models:
            if model not in project.settings.models:
                yield _removed(model, f"It is configured at {ref.name}, and no longer is.", was=was)
        elif (whole := whole_name(model)) in owner.settings.models and whole != model:
            if whole not in project.settings.models or whole in scope.names:
                yield _removed(model, f"{quote(whole)} had this plan at {ref.name}.", was=was)
        elif (file := deleted.get(model) or deleted.get(whole)) and not any(
            project.root.rglob(glob.escape(file.name))
        ):
            yield _removed(model, f"{ref.label(file)} is deleted.", was=was)
        elif scope.folders:
            unselected.append(model)
    new = sorted(scope.names - base.located.keys())
    for model in unselected:
        if new:  # That looks like a rename.
            yield _removed(model, f"No selected file has this name, and {names(new)} is new.")
        elif any(folder.could_hold(model) for folder in scope.folders):
            yield _removed(model, _LOST, _ELSEWHERE)
    if unselected and not new:
        yield _without_a_file(unselected)


def _released(scope: Scope, base: BaseRef) -> Iterator[Path]:
    """Yield the snapshots at the ref that this project has to account for."""
    project = scope.project
    folders = {project.snapshots, *(path.parent for path in base.located.values())}
    if base.folder_is_new:
        folders.add(base.projects[0].snapshots)
    # Deleting a project's configuration leaves its models to the project above it.
    for folder in {path.parent for path in base.ref.files if path.parent.name == FOLDER}:
        if folder.is_relative_to(project.root) and (
            scope.options.configured or any(each.reaches(folder.parent) for each in scope.folders)
        ):
            owner = base.project_at(folder)
            if owner.root != base.heir(owner) == project.root:
                folders.add(folder)
    for folder in sorted(folders):
        yield from base.snapshots_in(folder)


def _removed(model: str, reason: str, remedy: str | None = None, was: str = "present") -> Finding:
    finding = RULES["model-removed"].finding(reason, remedy=remedy, change=f"{was} -> removed")
    return replace(finding, model=model)


def _without_a_file(models: Iterable[str]) -> NotVerified:
    return NotVerified(f"{names(models)}, for which no file is selected or configured")
