"""Load the conftest.py files that have our hooks, before the hooks are first called.

Left to pytest, a gate's own checks would depend on the working folder and on `--trt-only`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from pytest_trt.files.git import work_tree
from pytest_trt.session.hooks import users_code
from pytest_trt.settings.monorepo import walk
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import Project

_NAME = "conftest.py"


def load_conftests(config: pytest.Config, projects: Sequence[Project]) -> None:
    """Load those at the root of each project, and those in the folders that pytest is given."""
    if config.option.noconftest:
        return
    for project in projects:
        if _has_hooks(project.root):
            _load(config, project.root)
    for start in _starts(config, projects):
        for folder, _ in walk(start, partial(_is_collected, config)):
            if _has_hooks(folder):
                _descend(config, start, folder)


def _starts(config: pytest.Config, projects: Sequence[Project]) -> Iterator[Path]:
    for argument in config.args:
        start = absolute(config.invocation_params.dir, str(argument))
        # Outside a repository, as in a container's /, there is no end to the folders.
        if work_tree(start) or any(p.file and start.is_relative_to(p.root) for p in projects):
            yield start


def _has_hooks(folder: Path) -> bool:
    with users_code(str(file := folder / _NAME)):
        return file.is_file() and b"pytest_trt_" in file.read_bytes()


def _is_collected(config: pytest.Config, folder: Path) -> bool:
    return not config.hook.pytest_ignore_collect(collection_path=folder, config=config)


def _descend(config: pytest.Config, folder: Path, target: Path) -> None:
    """Load each conftest.py on the way down, since any of them can leave out the next folder."""
    _load(config, folder)
    for name in target.relative_to(folder).parts:
        if not _is_collected(config, folder := folder / name):
            return
        _load(config, folder)


def _load(config: pytest.Config, folder: Path) -> None:
    """Have pytest import a folder's conftest.py, after those above it. It has no public way to."""
    manager, file = config.pluginmanager, folder / _NAME
    arguments = (config.option.importmode, config.rootpath)
    keywords: dict[str, Any] = {}
    if pytest.version_tuple >= (8, 1):
        keywords["consider_namespace_packages"] = config.getini("consider_namespace_packages")
    with users_code(str(file)):
        manager._loadconftestmodules(folder, *arguments, **keywords)
        if file.is_file():  # That stops at pytest's root folder, and a project's can be above it.
            manager._importconftest(file, *arguments, **keywords)
