"""What `diff` compares: files, folders of snapshots, or either of them at a git ref."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.files import snapshots
from pytest_trt.files.git import Ref
from pytest_trt.files.reading import refuse_url
from pytest_trt.selection.sources import selector_of
from pytest_trt.settings.monorepo import walk
from pytest_trt.settings.options import absolute
from pytest_trt.wrappers import tensorrt_llm


@dataclass(frozen=True)
class Side:
    """`path` is None for a bare `git:REF`, which stands for whatever the other side is."""

    path: Path | None
    ref: Ref | None = None

    @classmethod
    def parse(cls, text: str) -> Side:
        refuse_url(text)
        if not text.startswith("git:") or os.path.lexists(text):
            if not os.path.lexists(text) and re.fullmatch(r"[\w~^/-]+|v[\d.]+", text):
                raise UsageError(f"There is no file or folder {text}. Write a ref as git:{text}.")
            return cls(Path(text))
        name, _, path = text.removeprefix("git:").partition(":")
        if selector_of(Path(path)):
            raise UsageError(f"{text}: only snapshots are read from git. Write git:{name}.")
        return cls(absolute(Path.cwd(), path) if path else None, Ref(name, Path.cwd(), "git:"))

    @property
    def is_file(self) -> bool:
        if self.path is None:
            return False
        if self.ref:
            return self.path in self.ref.files
        return not self.path.is_dir() or tensorrt_llm.is_folder(self.path)

    def read(self, path: Path) -> Snapshot:
        """Return a snapshot of this side, or raise a SnapshotError."""
        label = self.ref.label(path) if self.ref else os.path.relpath(path)
        if self.ref is None:
            found = snapshots.read(path, label)
        else:
            found = None if (data := self.ref.read(path)) is None else snapshots.loads(data, label)
        if found is None:
            raise UsageError(f"There is no {label}.")
        return found

    def snapshots(self, default: Path) -> dict[str, Path]:
        """Return a folder's snapshots, or those of the projects in it, by their models' titles."""
        folder = absolute(Path.cwd(), self.path or default)
        files: Iterable[Path] = self.ref.files if self.ref else _files_below(folder)
        stored = [path for path in files if path.suffix == ".json" and folder in path.parents]
        found = {
            (path.parent.parent / path.stem).relative_to(folder).as_posix(): path
            for path in stored
            if path.parent.name == snapshots.FOLDER and path.parent != folder
        }
        if not found and (self.path or folder.name == snapshots.FOLDER):
            inside = [path for path in stored if path.parent == folder]
            # The folder of --trt-save may hold a report too.
            manifests = [path for path in inside if path.name.endswith(snapshots.MANIFEST_SUFFIX)]
            found = {snapshots.model_name(path): path for path in manifests or inside}
        if not found:
            where = f"git:{self.ref.name}" if self.ref else str(self.path)
            hint = f" If they are elsewhere, give {where}:FOLDER." if self.ref else ""
            raise UsageError(f"{where} has no snapshots.{hint}")
        return found


def _files_below(folder: Path) -> list[Path]:
    return [inside / name for inside, names in walk(folder) for name in names]
