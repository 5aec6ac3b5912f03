"""What `--trt-against` compares a project with: its snapshots and its settings at a git ref.

A change can move the snapshots, the configuration or the whole project. None of that may make a
model look new, so each is looked for where it was.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.costs import parse_share
from pytest_trt.facts.pipelines import Pipeline
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.files import snapshots
from pytest_trt.files.git import Ref
from pytest_trt.gate.against.trees import tree_at
from pytest_trt.selection.scripts import likeness
from pytest_trt.settings.project import (
    OWN_FILE,
    SHARED_FILE,
    ModelSettings,
    Project,
    convert,
    find_table,
    whole_name,
)
from pytest_trt.settings.targets import Target, one_for_each_model, snapshot_name


class BaseRef:
    """`start` is where the search for the configuration starts, and `models` are the selected."""

    def __init__(self, ref: Ref, start: Path, project: Project, models: Collection[str]) -> None:
        self.ref = ref
        self._start, self._current = start, project.snapshots
        self._root, self._real_top = project.root, ref.root.resolve()
        self.project_at = cache(self._read_project)
        self._taken_in = next(filter(self._is_taken_in, (self._root, *self._root.parents)), None)
        self._read(self._current / "any.json")  # Refuses a folder that git does not hold.
        self.folder_is_new = not self.snapshots_in(self._current)
        self.located = {model: path for model in models if (path := self._locate(model))}
        # The projects that this one was, the likeliest first.
        own, others = self.project_at(start), list(self._other_projects())
        self.projects = [own, *others] if own.root == project.root else [*others, own]

    def snapshot(self, model: str, target: Target) -> Snapshot | None:
        """Return a selected model's snapshot for one of the ref's targets, or None if it is new."""
        if (shared := self.located.get(model)) is None:
            return None

        def exists(stem: str) -> bool:
            return shared.with_stem(stem) in self.ref.files

        path = shared.with_stem(snapshot_name(shared.stem, target, self.targets(model), exists))
        data = self.ref.read(path)
        return None if data is None else snapshots.loads(data, self.ref.label(path))

    def targets(self, model: str) -> tuple[Target, ...]:
        """Return the model's targets at the ref. One plan of a wrapper has the wrapper's."""
        whole = self.settings(whole_name(model))[1].targets
        own = self.settings(model)[1].targets
        return whole if own == (Target(),) else own

    def settings(self, model: str) -> tuple[Path, ModelSettings]:
        """Return the model's settings at the ref, and the folder that their paths start at."""
        for project in self.projects:
            if model in project.settings.models:
                return project.root, project.settings.models[model]
        return self._root, ModelSettings()

    def snapshots_in(self, folder: Path) -> list[Path]:
        return one_for_each_model([p for p in self.ref.files.inside(folder) if p.suffix == ".json"])

    def heir(self, project: Project) -> Path:
        """Return the root of the project that now has the folder of a project at the ref."""
        found = find_table(project.root)
        return found[0].parent if found else self.ref.root

    def _is_taken_in(self, folder: Path) -> bool:
        """Return whether a link or a submodule of the ref has become an ordinary folder."""
        is_ordinary = not folder.is_symlink() and not (folder / ".git").exists()
        return bool(self.ref.files.get(folder)) and is_ordinary

    def _read(self, path: Path) -> bytes | None:
        """Return a file of the ref, which has none in a folder that was taken in since."""
        return None if self._taken_in in path.parents else self.ref.read(path)

    def _read_project(self, folder: Path) -> Project:
        found = find_table(folder, self._read, self.ref.label)
        file, table = found if found and isinstance(found[1], dict) else (None, {})
        # A change has to be able to fix or migrate any other key.
        kept = {key: table[key] for key in ("rules", "waivers") if key in table}
        settings = convert(kept, self.ref.label(file) if file else self.ref.name)
        if isinstance(table.get("models"), dict):
            settings.models.update((name, _valid_part(t)) for name, t in table["models"].items())
        pipelines = table.get("pipelines")
        for name, each in pipelines.items() if isinstance(pipelines, dict) else ():
            with contextlib.suppress(msgspec.ValidationError, ValueError):
                (pipeline := msgspec.convert(each, Pipeline)).parsed()
                settings.pipelines[name] = pipeline
        return Project(file.parent if file else self.ref.root, file, settings)

    def _other_projects(self) -> Iterator[Project]:
        """Yield the projects that the selected models have come from."""
        for path in self.located.values():
            if path.parent != self._current:
                yield self.project_at(path.parent)
        for path in sorted(p for n in (OWN_FILE, SHARED_FILE) for p in self.ref.files.named(n)):
            if self._has_moved(path):
                with contextlib.suppress(UsageError):  # It may be no configuration of ours.
                    project = self.project_at(path.parent)
                    if project.file == path and self.located.keys() & project.settings.models:
                        yield project

    def _locate(self, model: str) -> Path | None:
        path = self._current / f"{model}.json"
        if path in self.ref.files:
            return path
        if self._taken_in and (linked := tree_at(self.ref).resolve(path)) in self.ref.files:
            return linked
        found = list(filter(self._is_snapshot, self.ref.files.named(path.name)))
        moved = self._nearest(list(filter(self._has_moved, found)))
        if len(moved) > 1:
            places = " and ".join(map(self.ref.label, moved))
            raise UsageError(
                f"{places} have both moved, and their models have one name. Move one at a time."
            )
        return next(iter(moved or self._nearest(list(filter(self._was_left_behind, found)))), None)

    def _has_moved(self, path: Path) -> bool:
        """Return whether a file of the ref is gone, or is reached by a link into this project."""
        if not path.exists():
            return True
        real = path.resolve()
        linked = real != self._real_top / path.relative_to(self.ref.root)
        return linked and real.parent in (self._root.resolve(), self._current.resolve())

    def _is_snapshot(self, path: Path) -> bool:
        if path.parent.name in (snapshots.FOLDER, self._current.name):
            return True
        try:
            snapshots.loads(self.ref.read(path) or b"", "")
        except (snapshots.SnapshotError, UsageError):
            return False
        return True

    def _was_left_behind(self, snapshot: Path) -> bool:
        """Return whether a snapshot that is still in its old folder was this project's."""
        owner = self.project_at(snapshot.parent)
        if self.heir(owner) != owner.root:
            return self.heir(owner) == self._root
        return self.folder_is_new and self._start.is_relative_to(owner.root)

    def _nearest(self, paths: list[Path]) -> list[Path]:
        shared = {
            path: (
                len(os.path.commonpath([path, self._current])),
                likeness(path.parent, self._current),
            )
            for path in paths
        }
        most = max(shared.values(), default=None)
        return [path for path in paths if shared[path] == most]


def _valid_part(table: Any) -> ModelSettings:
    """Return a model's settings without the keys that are wrong."""
    valid = {}
    for key, value in table.items() if isinstance(table, dict) else ():
        with contextlib.suppress(msgspec.ValidationError, ValueError):
            alone = msgspec.convert({key: value}, ModelSettings)
            alone.budget.checks(), parse_share(alone.serving.weight_streaming or "0%")
            valid[key] = value
    return msgspec.convert(valid, ModelSettings)
