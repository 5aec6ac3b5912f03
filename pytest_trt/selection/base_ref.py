"""What `--trt-against` compares with: the snapshots, levels and waivers at a git ref."""

from __future__ import annotations

import glob
from collections.abc import Collection
from pathlib import Path

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.files import snapshots
from pytest_trt.files.git import Ref
from pytest_trt.selection.sources import kind_of
from pytest_trt.settings.project import Project, convert, find_table


class BaseRef:
    def __init__(self, name: str, start: Path, project: Project) -> None:
        self.ref = Ref(name, start)
        self._project = project
        self._current = project.snapshots
        self.ref.read(self._current / "any.json")  # Refuses a folder that git does not hold.
        # A new snapshot folder, or a new configuration file nearer to the working folder, would
        # make every model look new. So the ref's own folder is found as the ref would find it.
        found = find_table(start, self.ref.read, self.ref.label)
        self._folder = (found[0].parent if found else self.ref.root) / snapshots.FOLDER
        if self._stored(self._current):
            self._folder = self._current
        table = found[1] if found and isinstance(found[1], dict) else {}
        # Only these keys are read, so that a change can fix or migrate the others.
        kept = {key: table[key] for key in ("rules", "waivers") if key in table}
        self.settings = convert(kept, self.ref.label(found[0]) if found else name)
        # A project that is new beside, or within, another one has not dropped that one's models.
        same_project = found is not None and (found[0] == project.file or not found[0].exists())
        configured = table.get("models") if same_project else None
        self._configured = set(configured) if isinstance(configured, dict) else set()

    def _stored(self, folder: Path) -> dict[str, Path]:
        return {p.stem: p for p in self.ref.files if p.parent == folder and p.suffix == ".json"}

    def _locate(self, model: str) -> Path | None:
        path = self._folder / f"{model}.json"
        if path in self.ref.files:
            return path
        # A project that moved takes its snapshots along, and they must go on binding it.
        moved = [
            old
            for old in self.ref.files
            if old.name == path.name
            and old.parent.name in (snapshots.FOLDER, self._current.name)
            and not old.exists()
        ]
        if len(moved) > 1:
            places = " and ".join(map(self.ref.label, moved))
            raise UsageError(f"{places} have both moved. Move one project at a time.")
        return moved[0] if moved else None

    def is_new(self, model: str) -> bool:
        return self._locate(model) is None

    def snapshot(self, model: str) -> Snapshot | None:
        """Return the model's snapshot at the ref, or None for a new model."""
        path = self._locate(model)
        if path is None or (data := self.ref.read(path)) is None:
            return None
        return snapshots.loads(data, self.ref.label(path))

    def removed(self, selected: Collection[str]) -> tuple[dict[str, str], list[str]]:
        """Return the ref's models that are gone, with how that shows, and those that may be."""
        stored = self._stored(self._folder)
        for model in selected:  # Where the project has moved, its models tell from where.
            if model not in stored and (path := self._locate(model)):
                stored |= self._stored(path.parent)
        gone, unclaimed = {}, []
        files = {file.stem: file for file in self.ref.files if kind_of(file) and not file.exists()}
        for model, path in stored.items():
            if model in selected:
                continue
            if not path.exists() and not (self._current / path.name).exists():
                gone[model] = f"{self.ref.label(path)} is deleted."
            elif model in self._configured and model not in self._project.settings.models:
                gone[model] = f"It is configured at {self.ref.name}, and no longer is."
            elif model not in self._project.settings.models and path.parent == self._current:
                if model in files and not any(
                    self._project.root.rglob(glob.escape(files[model].name))
                ):
                    gone[model] = f"{self.ref.label(files[model])} is deleted."
                else:
                    unclaimed.append(model)
        return gone, unclaimed
