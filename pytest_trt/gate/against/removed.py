"""`removed-models`: each model that the ref gates is still there."""

from __future__ import annotations

import glob
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_trt.checks import Check
from pytest_trt.facts.events import Events
from pytest_trt.facts.text import names, quote
from pytest_trt.files.snapshots import FOLDER
from pytest_trt.gate.against.base_ref import BaseRef
from pytest_trt.gate.lost import ELSEWHERE, LOST, removed, without_a_file
from pytest_trt.gate.scope import Scope
from pytest_trt.selection.sources import selector_of
from pytest_trt.settings.project import whole_name


def _check(scope: Scope) -> Events:
    base, claimed = scope.base, scope.claimed
    assert base is not None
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
            yield removed(model, f"{ref.label(path)} is deleted.", was=was)
        elif not now.exists() and base.heir(owner) != project.root:
            continue  # A project that is new within another one has not dropped that one's models.
        elif model in owner.settings.models:
            if model not in project.settings.models:
                yield removed(model, f"It is configured at {ref.name}, and no longer is.", was=was)
        elif (whole := whole_name(model)) in owner.settings.models and whole != model:
            if whole not in project.settings.models or whole in scope.names:
                yield removed(model, f"{quote(whole)} had this plan at {ref.name}.", was=was)
        elif (file := deleted.get(model) or deleted.get(whole)) and not any(
            project.root.rglob(glob.escape(file.name))
        ):
            yield removed(model, f"{ref.label(file)} is deleted.", was=was)
        elif scope.folders:
            unselected.append(model)
    yield from _unselected(scope, base, unselected)


def _unselected(scope: Scope, base: BaseRef, unselected: Sequence[str]) -> Events:
    """Judge the models that still have a snapshot, and no file in the selected folders."""
    new = sorted(scope.names - base.located.keys())
    for model in unselected:
        if new:  # That looks like a rename.
            yield removed(model, f"No selected file has this name, and {names(new)} is new.")
        elif any(folder.could_hold(model) for folder in scope.folders):
            yield removed(model, LOST, ELSEWHERE)
    if unselected and not new:
        yield without_a_file(unselected)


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


REMOVED_MODELS = Check(
    "removed-models", _check, applies=lambda scope: scope.base, required=True, subject="project"
)
