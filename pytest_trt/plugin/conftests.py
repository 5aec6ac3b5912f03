"""Load the conftest.py files that have our hooks, before the hooks are first called.

Left to pytest, a gate's own checks would depend on the working folder and on `--trt-only`.
"""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_trt.facts.base import UsageError
from pytest_trt.files.git import work_tree
from pytest_trt.plugin.hook_search import may_have_hooks
from pytest_trt.plugin.typed import NOT_TYPED, typed
from pytest_trt.selection.sources import selector_of, split_part
from pytest_trt.session.hooks import users_code
from pytest_trt.settings.monorepo import ENVIRONMENT_MARKS, is_passed_over
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import Project

MAX_FOLDERS = 20_000  # Outside a project, as in a container's /, there is no end to them.
_NAME = "conftest.py"


def load_conftests(config: pytest.Config, projects: Sequence[Project]) -> None:
    """Load those at the root of each project, and those in the folders that pytest is given."""
    if typed(config).noconftest:
        return
    for root in (project.root for project in projects):
        if _has_hooks(root):
            _load(config, root)
    for start in _starts(config):
        bounded = work_tree(start) or any(p.file and start.is_relative_to(p.root) for p in projects)
        for folder in _with_conftest(config, start, None if bounded else MAX_FOLDERS):
            if _has_hooks(folder):
                _descend(config, start, folder)


def _starts(config: pytest.Config) -> list[Path]:
    """Return where pytest would look for tests. A check's id is no such place."""
    here = config.invocation_params.dir
    files = (split_part(str(word).partition("::")[0], here)[0] for word in config.args)
    paths = [absolute(here, file) for file in files]
    if given := [path for path in paths if path.is_dir() or not selector_of(path)]:
        return given
    usual = config.getini("testpaths") if here == config.rootpath else ()
    found = (name for each in usual for name in glob.glob(each, root_dir=here, recursive=True))
    return [absolute(here, name) for name in found] or [here]


def _with_conftest(config: pytest.Config, start: Path, limit: int | None) -> list[Path]:
    found = []
    for number, (folder, files) in enumerate(_collected(config, start, set())):
        if number == limit:
            raise UsageError(
                f"{start} has over {limit:,} folders, too many to search for a conftest.py with "
                "checks of your own. Start pytest in your project's folder, or pass --noconftest."
            )
        found += [folder] if _NAME in files else []
    return found


def _collected(
    config: pytest.Config, start: Path, followed: set[Path]
) -> Iterator[tuple[Path, list[str]]]:
    """Yield the folders that pytest collects, each with the names of its files."""
    for name, folders, files in os.walk(start):
        folder = Path(name)
        # Another checkout, such as a copy of pytest-trt itself, has hooks for its own models.
        if folder != start and not {".git", *ENVIRONMENT_MARKS}.isdisjoint((*folders, *files)):
            folders.clear()
            continue
        yield folder, files
        visible = (f for f in folders if not is_passed_over(f))
        folders[:] = sorted(f for f in visible if _is_collected(config, folder / f))
        # A link to a data set is not worth the search.
        for link in (folder / f for f in folders if (folder / f).is_symlink()):
            if os.path.lexists(link / _NAME) and (real := link.resolve()) not in followed:
                followed.add(real)
                if not folder.resolve().is_relative_to(real):
                    yield from _collected(config, link, followed)


def _has_hooks(folder: Path) -> bool:
    with users_code(str(file := folder / _NAME)):
        return file.is_file() and may_have_hooks(file)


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
    if config.option.noconftest:
        raise UsageError(
            f"--noconftest {NOT_TYPED}. It would leave out any checks in {file}. Remove it."
        )
    arguments = (config.option.importmode, config.rootpath)
    keywords: dict[str, Any] = {}
    if pytest.version_tuple >= (8, 1):
        keywords["consider_namespace_packages"] = config.getini("consider_namespace_packages")
    with users_code(str(file)):
        manager._loadconftestmodules(folder, *arguments, **keywords)
        if file.is_file():  # That stops at pytest's root folder, and a project's can be above it.
            manager._importconftest(file, *arguments, **keywords)
