"""The files that a file, a folder or a glob stands for."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from pytest_trt.consumers.triton.names import FILE, PLAN
from pytest_trt.facts.base import UsageError
from pytest_trt.files.git import ignored_below
from pytest_trt.selection import triton
from pytest_trt.selection.sources import files_for
from pytest_trt.settings.options import Selector, absolute
from pytest_trt.settings.project import Project

# Each path that a pattern matches and, for a folder, all that is below it.
_Matches = dict[Path, list[Path] | None]


def expand(base: Path, pattern: str, selector: Selector) -> list[Path]:
    """Return the models' files that a pattern stands for. A broken link counts as a file."""
    return _files(_matches(base, pattern), partial(files_for, selector))


def expand_samples(base: Path, pattern: str) -> list[Path]:
    def samples(paths: Iterable[Path]) -> set[Path]:
        return {path for path in paths if path.suffix.lower() == ".npz" and not path.is_dir()}

    return _files(_matches(base, pattern), samples)


def expand_all(base: Path, pattern: str) -> list[Path]:
    """Return the regular files, of any kind, that a pattern stands for."""
    matches = _matches(base, pattern)
    paths = {*_files(matches, set)}
    for folder in (path for path in matches if path.is_dir() and path.parent not in matches):
        paths.update(_with_hidden(folder))
    return sorted(filter(os.path.isfile, paths))


def _with_hidden(top: Path) -> Iterator[Path]:
    """Yield a folder's files, but not git's own, or hidden ones that it ignores, such as .venv."""
    ignored = ignored_below(top)
    for folder, folders, files in os.walk(top):
        folders[:] = [n for n in folders if n != ".git" and Path(folder, n) not in ignored]
        yield from {Path(folder, name) for name in files} - ignored


def find(project: Project, base: Path, pattern: str, selector: Selector) -> dict[Path, Path | None]:
    """Return the files to check. One that Triton's rules chose comes with its model's folder."""
    matches = _matches(base, pattern)
    below = [path for inside in matches.values() for path in inside or ()]
    _refuse_unreadable(base, pattern, (*matches, *below))
    files = _files(matches, partial(files_for, selector))
    if selector == "engine" and any(path.name in (FILE, PLAN) for path in below):
        return triton.select_served(project, matches, files)
    return dict.fromkeys(files)


def no_match(what: str, suffixes: tuple[str, ...]) -> UsageError:
    searched = ", ".join(f"*{suffix}" for suffix in suffixes)
    return UsageError(f"{what} matches no file. Give a file, a glob or a folder with {searched}.")


def _matches(base: Path, pattern: str) -> _Matches:
    pattern = os.path.expanduser(pattern)
    literal = os.path.lexists(base / pattern)
    names = [pattern] if literal else glob.glob(pattern, root_dir=base, recursive=True)
    return {
        path: [path / name for name in glob.glob("**", root_dir=path, recursive=True)]
        if path.is_dir()
        else None
        for path in (absolute(base, base / name) for name in names)
    }


def _files(matches: _Matches, choose: Callable[[Iterable[Path]], set[Path]]) -> list[Path]:
    found = choose(path for inside in matches.values() for path in inside or ())
    return sorted(found | {path for path, inside in matches.items() if inside is None})


def _refuse_unreadable(base: Path, pattern: str, matched: Iterable[Path]) -> None:
    """`glob` skips a folder that it may not list, and so the files in it."""
    ways = filter(glob.has_magic, map(str, Path(os.path.expanduser(pattern)).parents))
    passed = [base / name for way in ways for name in glob.glob(way, root_dir=base, recursive=True)]
    for path in (*passed, *matched):
        folder = os.path.isdir(path)  # noqa: PTH112  (Path.is_dir can raise)
        if folder and path.name != "lost+found" and not os.access(path, os.R_OK | os.X_OK):
            raise UsageError(f"The folder {path} cannot be read, and may hold files to check.")
