"""Copies of a checkout, in which a command may write any file."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.costs import amount
from pytest_trt.facts.text import quote
from pytest_trt.recorder.inside.backups import signature
from pytest_trt.settings.monorepo import ENVIRONMENT_MARKS, may_be_project

_FICLONE = 0x40049409  # From linux/fs.h.
_PLANS = (".engine", ".plan", ".trt")


class Copies:
    """Each file is copied once: the next copy takes it over, unless a command has changed it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder  # It has all the copies.
        self._spare: dict[Path, tuple[Path, list[int] | None]] = {}

    def make(self, checkout: Path, copy: Path) -> None:
        sizes: dict[Path, int] = {}
        for path in self._lay_out(checkout, copy, checkout, copy):
            if not self._take_over(path, copy / path.relative_to(checkout)):
                sizes[path] = path.stat().st_size
        has_room = sum(sizes.values()) <= shutil.disk_usage(copy).free / 2
        for path in sizes:
            twin = copy / path.relative_to(checkout)
            if not _clone(path, twin):
                if not has_room:
                    raise self._too_large(checkout, sizes)
                shutil.copyfile(path, twin)
            shutil.copystat(path, twin)
            self._spare[path] = twin, signature(twin)
        with contextlib.suppress(OSError):  # For a command that reads ../weights.
            for neighbour in (each for each in checkout.parent.iterdir() if each != checkout):
                (copy.parent / neighbour.name).symlink_to(neighbour)

    def keep(self, twins: Iterable[Path]) -> None:
        """Leave these files where they are. ONNX reads no weights through a link."""
        kept = {twin.resolve() for twin in twins}
        self._spare = {path: each for path, each in self._spare.items() if each[0] not in kept}

    def _lay_out(self, folder: Path, twin: Path, checkout: Path, copy: Path) -> Iterator[Path]:
        """Make the folders and links, and yield the files.

        Plans are left out: they are today's, and Make would take them for up to date.
        """
        twin.mkdir(parents=True)
        for path in (each for each in folder.iterdir() if each != self._folder):
            if path.suffix.lower() in _PLANS and not path.is_dir():
                continue
            if path.is_symlink():
                real = Path(os.path.realpath(path))
                inside = real.is_relative_to(home := checkout.resolve())
                (twin / path.name).symlink_to(copy / real.relative_to(home) if inside else real)
            elif not os.access(path, os.R_OK):
                continue
            elif path.is_file():
                yield path
            elif path.is_dir() and _is_shared(path):
                (twin / path.name).symlink_to(path)
            elif path.is_dir():
                yield from self._lay_out(path, twin / path.name, checkout, copy)

    def _take_over(self, path: Path, twin: Path) -> bool:
        last, was = self._spare.get(path, (None, None))
        if last is None or signature(last) != was:
            return False
        last.rename(twin)
        last.symlink_to(path)  # No command runs there again.
        self._spare[path] = twin, signature(twin)
        return True

    def _too_large(self, checkout: Path, sizes: dict[Path, int]) -> UsageError:
        parts: dict[str, int] = {}
        for path, size in sizes.items():
            name = path.relative_to(checkout).parts[0]
            parts[name] = parts.get(name, 0) + size
        total = amount(sum(sizes.values()), "bytes")
        return UsageError(
            f"A `command` runs in a copy of the checkout, and {total} "
            f"is over half of what is free in {self._folder.parent}. The largest part is "
            f"{quote(max(parts, key=parts.__getitem__))}.\n"
            "Set TMPDIR to a folder with more room, or run this in a clone that lacks the data."
        )


def _clone(path: Path, twin: Path) -> bool:
    """Return whether the file system has made a copy that takes no room, as XFS and Btrfs can."""
    with path.open("rb") as source, twin.open("wb") as target, contextlib.suppress(OSError):
        fcntl.ioctl(target, _FICLONE, source.fileno())
        return True
    return False


def _is_shared(folder: Path) -> bool:
    """Return whether a folder is an environment, or a store that git only adds to."""
    if folder.name in ("objects", "lfs"):
        return ".git" in folder.parts and (folder.parent / "HEAD").is_file()
    is_marked = any((folder / mark).exists() for mark in ENVIRONMENT_MARKS)
    return is_marked and not may_be_project(folder)
