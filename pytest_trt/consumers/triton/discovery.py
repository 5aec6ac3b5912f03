"""Find the Triton models below a folder, and the plans that Triton would load of them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path

from pytest_trt.consumers.source import ConfigError, read_text
from pytest_trt.consumers.triton.names import FILE, PLAN
from pytest_trt.consumers.triton.repository import (
    ModelFolder,
    is_model_folder,
    plans,
    version_folders,
)
from pytest_trt.facts.base import UsageError


def model_folders(root: Path, inside: Iterable[Path]) -> set[Path]:
    """Return the models' folders at or below `root`, given all the paths that are below it."""
    inside = list(inside)
    configured = {path.parent for path in inside if path.name == FILE}
    usual = {p.parent.parent for p in inside if p.name == PLAN and p.parent != root}
    found = set(filter(is_model_folder, configured | usual))
    # In what is surely a repository, a folder that Triton would trip over is a model too.
    repositories = {folder.parent for folder in found}
    for folder in (path for path in inside if path.parent == root or path in configured):
        if folder in configured:
            misplaced = any(p.name == PLAN for p in (*plans(folder), *plans(folder, "*")))
            if folder.parent in repositories or (folder.parent == root and misplaced):
                found.add(folder)
        elif version_folders(folder) and any(f.parent == root for f in found & configured):
            found.add(folder)
    return {folder for folder in found if found.isdisjoint(folder.parents)}


def served_files(folder: Path) -> list[Path] | None:
    """Return the model's plans that are to be checked, or None if it is of another backend."""
    try:
        layout = ModelFolder.read(folder, FILE)
    except (ConfigError, UsageError):  # The model's `triton` check reports that.
        found = plans(folder) or plans(folder, "*")
        with contextlib.suppress(ConfigError):
            if re.search(r"""["']tensorrt(_plan)?["']""", read_text(folder / FILE, FILE, None)[0]):
                return found
        return found or None
    return layout.files() if layout.is_tensorrt else None
