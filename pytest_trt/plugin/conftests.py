"""Load the conftest.py files that have our hooks, before the hooks are first called.

Left to pytest, a gate's own checks would depend on the working folder and on `--trt-only`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_trt.engine.hooks import users_code
from pytest_trt.files.git import work_tree
from pytest_trt.settings.monorepo import walk
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import Project

_NAME = "conftest.py"


def load_conftests(config: pytest.Config, projects: Sequence[Project]) -> None:
    """Load those at the root of each project, and those in the folders that pytest is given."""
    if config.option.noconftest:
        return
    for project in projects:
        _load(config, project.root / _NAME)
    for folder in _test_folders(config, projects):
        _load(config, folder / _NAME)


def _test_folders(config: pytest.Config, projects: Sequence[Project]) -> Iterator[Path]:
    def is_collected(folder: Path) -> bool:
        return not config.hook.pytest_ignore_collect(collection_path=folder, config=config)

    for argument in config.args:
        start = absolute(config.invocation_params.dir, str(argument))
        # Outside a repository, as in a container's /, there is no end to the folders.
        if work_tree(start) or any(p.file and start.is_relative_to(p.root) for p in projects):
            yield from (folder for folder, _ in walk(start, is_collected))


def _load(config: pytest.Config, file: Path) -> None:
    """Have pytest import a file as it would during collection. It has no public way to."""
    keywords: dict[str, Any] = {}
    if pytest.version_tuple >= (8, 1):
        keywords["consider_namespace_packages"] = config.getini("consider_namespace_packages")
    with users_code(str(file)):
        if file.is_file() and b"pytest_trt_" in file.read_bytes():
            manager = config.pluginmanager
            manager._importconftest(file, config.option.importmode, config.rootpath, **keywords)
