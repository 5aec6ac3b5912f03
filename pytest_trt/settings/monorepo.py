"""The projects of a run. In a monorepo, each folder with a configuration file is one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from pytest_trt.files.git import work_tree
from pytest_trt.settings.project import (
    MISNAMED_FILES,
    OUR_NAME,
    OWN_FILE,
    SHARED_FILE,
    Project,
    load_project,
    read_file,
)

ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def is_passed_over(name: str) -> bool:
    """Return whether no folder of this name is searched for projects."""
    return name.startswith(".") or name in ("node_modules", "site-packages")


def may_be_project(folder: Path) -> bool:
    # Another tool's pyproject.toml need not even be valid, as in a template.
    shared = (read_file(folder / SHARED_FILE) or b"").decode(errors="replace")
    own = (OWN_FILE, *MISNAMED_FILES)
    return bool(OUR_NAME.search(shared)) or any((folder / name).is_file() for name in own)


def walk(start: Path, enter: Callable[[Path], bool] = bool) -> Iterator[tuple[Path, list[str]]]:
    """Yield the repository's own folders that `enter` lets in, each with the names of its files.

    That leaves out links, other checkouts, and environments that are not also a project.
    """
    for name, folders, files in os.walk(start):
        folder, entries = Path(name), {*folders, *files}
        environment = not entries.isdisjoint(ENVIRONMENT_MARKS) and not may_be_project(folder)
        if folder != start and (environment or ".git" in entries):
            folders.clear()
            continue
        yield folder, sorted(files)
        folders[:] = sorted(f for f in folders if not is_passed_over(f) and enter(folder / f))


class Projects:
    """`working` is the working folder's project. The others are read as they are met."""

    def __init__(self, working: Project) -> None:
        self.working = working
        self._checkout = work_tree(working.root) or working.root
        self._by_folder = {working.root: working}

    def nearest(self, folder: Path) -> Project:
        """Return a folder's project. One above the working project does not take its files."""
        if folder not in self._by_folder:
            self._by_folder[folder] = self._find(folder)
        return self._by_folder[folder]

    def below(self, start: Path, enter: Callable[[Path], bool] = bool) -> list[Project]:
        """Return the projects of `start`, and of the folders below it that `enter` lets in."""
        found = (
            self.nearest(folder)
            for folder, files in walk(start, enter)
            if folder == start or not {OWN_FILE, SHARED_FILE, *MISNAMED_FILES}.isdisjoint(files)
        )
        return list({project.root: project for project in found}.values())

    def _find(self, folder: Path) -> Project:
        if not folder.is_relative_to(self._checkout) or self.working.root.is_relative_to(folder):
            return self.working
        if may_be_project(folder):
            project = load_project(folder, self.working.snapshot_dir)
            if project.file is not None and project.root == folder:
                return replace(project, top=self.working.root)
        return self.nearest(folder.parent)
