"""The part of `diff` that Triton and nvinfer configs decide. The gate's code judges it."""

from __future__ import annotations

import os
from collections import defaultdict
from pathlib import Path

from pytest_trt.cli.sides import Side
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.files.git import Ref
from pytest_trt.gate.against.configs import Served, compare_nvinfer, compare_triton
from pytest_trt.gate.against.named_files import Changes
from pytest_trt.gate.against.trees import Tree, tree_at
from pytest_trt.gate.against.triton_configs import TritonModel
from pytest_trt.settings.project import ModelSettings, Project, Settings, find_table, load_project


class _Projects:
    """The projects of one side, and their Triton models."""

    def __init__(self, side: Side) -> None:
        self._ref = side.ref
        self.tree = tree_at(side.ref) if side.ref else Tree(os.path.relpath)
        self._projects: dict[Path, Project] = {}
        self._triton: dict[Path, dict[str, list[Path]]] = {}

    def served(self, name: str, file: Path, contract: Snapshot) -> Served:
        """`file` is the model's snapshot, its engine or its ONNX file."""
        project = self._project(file.parent)
        return Served(self.tree, project.root, project.settings.of_plan(name), contract)

    def is_project(self, folder: Path) -> bool:
        project = self._project(folder)
        return project.file is not None or (project.root / ".git").exists()

    def _project(self, folder: Path) -> Project:
        if folder not in self._projects:
            found = _project_at(self._ref, folder) if self._ref else load_project(folder)
            self._projects[folder] = found
        return self._projects[folder]

    def in_repositories(self, root: Path, name: str) -> list[Path]:
        """Return a project's configs in folders that are named after a model, from its root."""
        if root not in self._triton:
            self._triton[root] = defaultdict(list)
            for path in self.tree.triton_configs(root):
                self._triton[root][path.parent.name].append(path)
        return [
            path.relative_to(root)
            for path in self._triton[root][name]
            if self._project(path.parent).root == root and not self._is_foreign(path)
        ]

    def _is_foreign(self, path: Path) -> bool:
        model = TritonModel(self.tree, path)
        return not model.is_readable or model.document.config.is_for_another_backend


def _project_at(ref: Ref, folder: Path) -> Project:
    """Return a project with only its models' configs, since an old ref may have any other key."""
    file, table = find_table(folder, ref.read, ref.label) or (None, {})
    settings, models = Settings(), table.get("models") if isinstance(table, dict) else None
    for name, keys in models.items() if isinstance(models, dict) else ():
        paths = (
            keys.get(key) if isinstance(keys, dict) else None for key in ("triton", "deepstream")
        )
        triton, nvinfer = (path if isinstance(path, str) else None for path in paths)
        settings.models[name] = ModelSettings(triton=triton, deepstream=nvinfer)
    return Project(file.parent if file else ref.root, file, settings)


class Configs:
    """The configs of both sides."""

    def __init__(self, old: Side, new: Side) -> None:
        self._old, self._new = _Projects(old), _Projects(new)
        self._on_disk = not (old.ref or new.ref)

    def compare(self, name: str, old: tuple[Path, Snapshot], new: tuple[Path, Snapshot]) -> Changes:
        """Yield what a model's clients lose. Each side is a file of the model, and its contract."""
        was, now = self._old.served(name, *old), self._new.served(name, *new)
        # A loose copy of a snapshot has no configs, and two in one project have the same.
        loose = not (self._old.is_project(old[0].parent) and self._new.is_project(new[0].parent))
        if loose or (self._on_disk and was.root == now.root):
            return
        if now.triton:
            yield from compare_triton(was, now, now.triton)
        else:  # As a run that selects the repository's folder would find it.
            found = self._new.in_repositories(now.root, name)
            for path in found or self._old.in_repositories(was.root, name):
                yield from compare_triton(was, now, now.root / path)
        yield from compare_nvinfer(was, now)
