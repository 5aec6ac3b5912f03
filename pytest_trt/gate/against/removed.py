"""`removed-models`: each model that the ref gates is still there."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_trt.checks import Check
from pytest_trt.facts.events import Events
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import names, quote
from pytest_trt.files.snapshots import FOLDER
from pytest_trt.gate.against.base_ref import BaseRef
from pytest_trt.gate.lost import left_out, removed
from pytest_trt.gate.scope import Scope
from pytest_trt.selection.sources import selector_of
from pytest_trt.settings.monorepo import ENVIRONMENT_MARKS, is_passed_over
from pytest_trt.settings.project import whole_name


def _check(scope: Scope) -> Events:
    base, claimed = scope.base, scope.claimed
    assert base is not None
    project, ref, unselected = scope.project, base.ref, []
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
        elif (file := _deleted(base, model) or _deleted(base, whole)) and not any(
            project.root.rglob(glob.escape(file.name))
        ):
            yield removed(model, f"{ref.label(file)} is deleted.", was=was)
        elif scope.folders:
            unselected.append(model)
    yield from _unselected(scope, base, unselected)
    yield from _out_of_reach(scope, base)


def _deleted(base: BaseRef, model: str) -> Path | None:
    files = base.ref.files.with_stem(model)
    return next((file for file in files if selector_of(file) and not file.exists()), None)


def _unselected(scope: Scope, base: BaseRef, unselected: Sequence[str]) -> Events:
    """Judge the models that still have a snapshot, and no file in the selected folders."""
    if new := sorted(scope.names - base.located.keys()):  # That looks like a rename.
        reason = f"No selected file has this name, and {names(new)} is new."
        yield from (removed(model, reason) for model in unselected)
    else:
        yield from left_out(scope, unselected)


def _out_of_reach(scope: Scope, base: BaseRef) -> Iterator[Finding]:
    """Yield the models of each project that is still there, and that the search no longer finds."""
    root, ref = scope.project.root, base.ref
    for folder in _snapshot_folders(scope, base):
        above = next(each for each in folder.parents if each in scope.roots)
        if above != root or base.heir(base.project_at(folder)) in scope.roots:
            continue
        way = [root / each for each in reversed(folder.relative_to(root).parents)][1:]
        if any(_was_passed_over(base, each) for each in way):
            continue
        reason = next(filter(None, (_obstacle(scope, each) for each in way)), None)
        remedy = "Make it an ordinary folder of this repository again, or gate it in its new place."
        for path in base.snapshots_in(folder) if reason else ():
            if path not in scope.claimed:
                message = f"{reason}, so the projects in it are no longer checked."
                yield removed(path.stem, message, remedy, str(path.relative_to(ref.root)))


def _was_passed_over(base: BaseRef, folder: Path) -> bool:
    marks = (base.ref.files.matching(folder / mark) for mark in ENVIRONMENT_MARKS)
    return is_passed_over(folder.name) or (any(marks) and base.project_at(folder).root != folder)


def _obstacle(scope: Scope, folder: Path) -> str | None:
    """Return why the search for projects does not enter a folder."""
    label = quote(scope.project.label(folder))
    if folder.is_symlink():
        return f"{label} has become a symbolic link"
    if not os.access(folder, os.R_OK | os.X_OK):
        return f"{label} cannot be read"
    if (folder / ".git").exists():
        return f"{label} has become a submodule or another checkout"
    mark = next((mark for mark in ENVIRONMENT_MARKS if (folder / mark).exists()), None)
    return mark and f"{label} has gained a {mark}, which makes it a Python environment"


def _snapshot_folders(scope: Scope, base: BaseRef) -> Iterator[Path]:
    """Yield the ref's folders of snapshots in this project, wherever the selection reaches."""
    for folder in base.ref.files.folders_named(FOLDER):
        if folder.is_relative_to(scope.project.root) and (
            scope.options.configured or any(each.reaches(folder.parent) for each in scope.folders)
        ):
            yield folder


def _released(scope: Scope, base: BaseRef) -> Iterator[Path]:
    """Yield the snapshots at the ref that this project has to account for."""
    project = scope.project
    folders = {project.snapshots, *(path.parent for path in base.located.values())}
    if base.folder_is_new:
        folders.add(base.projects[0].snapshots)
    # Deleting a project's configuration leaves its models to the project above it.
    for folder in _snapshot_folders(scope, base):
        owner = base.project_at(folder)
        if owner.root != base.heir(owner) == project.root:
            folders.add(folder)
    for folder in sorted(folders):
        yield from base.snapshots_in(folder)


REMOVED_MODELS = Check(
    "removed-models", _check, applies=lambda scope: scope.base, required=True, subject="project"
)
