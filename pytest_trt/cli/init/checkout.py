"""The files of a project that a clone of it has, and which of them are models."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from pytest_trt import wrappers
from pytest_trt.facts.text import escaped
from pytest_trt.files.git import ignored_below
from pytest_trt.files.headers import read_header
from pytest_trt.selection.scripts import endings
from pytest_trt.selection.sources import SUFFIXES, files_for
from pytest_trt.settings.monorepo import Projects, walk
from pytest_trt.settings.options import Selector, absolute
from pytest_trt.settings.project import Project


class Checkout:
    """`lookalikes` have the suffix of a model, and another content."""

    def __init__(self, project: Project) -> None:
        self.root = project.root
        self._ignored = ignored = ignored_below(project.root)
        projects = Projects(project)
        inside = walk(self.root, lambda f: f not in ignored and projects.nearest(f) is project)
        files = (folder / name for folder, names in inside for name in names)
        self.files = [p for p in files if p not in ignored and escaped(p) == str(p) and p.is_file()]
        engines = files_for("engine", self.files)
        onnx = files_for("onnx", self.files) - engines
        self.engines = sorted(path for path in engines if _holds(path, "engine"))
        self.onnx = sorted(path for path in onnx if _holds(path, "onnx"))
        others = (engines | onnx).difference(self.engines, self.onnx)
        self.lookalikes = sorted(p for p in others if p.suffix.lower() in (".onnx", ".engine"))

    def ignores(self, path: Path) -> bool:
        return not self._ignored.isdisjoint((path, *path.parents))


def _holds(path: Path, kind: Selector) -> bool:
    if path.suffix.lower() not in SUFFIXES[kind]:
        return any(plan.wrapper != wrappers.DAMAGED for plan in wrappers.plans_in(path))
    try:
        return read_header(path).kind in (kind, "lfs-pointer")
    except OSError:  # The model's own check says why.
        return True


class Paths:
    """Finds the file that a script or a config means, wherever that runs from."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._ending_in: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for file in dict.fromkeys(files):
            for end in endings(file):
                self._ending_in[end].append(file)

    def meant(self, written: Path, *starts: Path) -> Path | None:
        """Return the file at that path from one of `starts`, or the one that ends most like it."""
        paths = [absolute(start, written) for start in starts]
        exact = next((path for path in paths if path.parts in self._ending_in), None)
        if exact or any(map(os.path.isfile, paths)):  # A file that git ignores is no other one.
            return exact
        alike = next(filter(None, map(self._ending_in.get, endings(written))), [])
        return alike[0] if len(alike) == 1 else None
