"""Writes that either happen whole or not at all."""

from __future__ import annotations

import contextlib
import mmap
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

_PRIVATE = 0o600


def real_path(path: Path) -> Path:
    """Return the file that `path` links to. Unlike `Path.resolve`, this never raises for a loop."""
    return Path(os.path.realpath(path))


def named_file(path: Path) -> Path:
    """Return the file that a user means by a path. A read-only one behind a link is a store's."""
    is_stored = path.is_symlink() and path.exists() and not path.stat().st_mode & 0o222
    return path if is_stored else real_path(path)


def write_atomically(
    path: Path,
    data: bytes | mmap.mmap,
    *,
    private: bool = False,
    sources: Sequence[Path] = (),
    follow: bool = True,
) -> None:
    """Replace `path` with `data`. Its mode and owner stay. Unless we `follow` it, a link goes.

    A `private` file is for its owner alone. Any file is closed to whoever may not read one of the
    `sources` that its data came from.
    """
    try:
        old = path.stat() if follow or not path.is_symlink() else None
    except FileNotFoundError:
        old = None
    if old and not stat.S_ISREG(old.st_mode):  # Renaming would replace /dev/stdout itself.
        path.write_bytes(data)
        return
    target = real_path(path) if follow else path
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = _scratch(target)
    try:
        # Whoever opens a file keeps it open, so it must never be wider than it ends up.
        mode = _PRIVATE if private or old else 0o666 & _allowed(sources, _new_group(target.parent))
        with create(scratch, mode) as stream:
            if old and not private:
                _inherit(stream.fileno(), old, sources)
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def _inherit(descriptor: int, old: os.stat_result, sources: Sequence[Path]) -> None:
    # Only root may give a file away, and some file systems have no modes.
    with contextlib.suppress(OSError):
        os.fchown(descriptor, -1, old.st_gid)
    with contextlib.suppress(OSError):
        allowed = _allowed(sources, os.fstat(descriptor).st_gid)
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode) & allowed)
        os.fchown(descriptor, old.st_uid, -1)


def _new_group(folder: Path) -> int:
    status = folder.stat()
    return status.st_gid if status.st_mode & stat.S_ISGID else os.getegid()


def _allowed(sources: Sequence[Path], group: int) -> int:
    """Return the mask of the permissions that a file of `group` may have."""
    allowed = 0o7777
    for status in (source.stat() for source in sources if source.exists()):
        if not status.st_mode & stat.S_IROTH:
            shared = status.st_mode & stat.S_IRGRP and status.st_gid == group
            allowed &= ~0o007 if shared else ~0o077
    return allowed


def create(path: Path, mode: int = _PRIVATE) -> BinaryIO:
    """Open a new file for writing. By default, only its owner can read it."""
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb")


def _scratch(beside: Path) -> Path:
    # The suffix keeps what a killed writer leaves behind from being taken for a snapshot.
    return beside.with_name(f".pytest-trt-{os.urandom(8).hex()}.tmp")


class Undo:
    """Keeps a copy of each file that is replaced, until `close`."""

    def __init__(self) -> None:
        self._written: list[tuple[Path, Path]] = []  # Each with its copy, if that exists.
        self._copies: list[Path] = []

    @contextlib.contextmanager
    def writing(self, target: Path) -> Iterator[None]:
        """For a block that replaces a file or a link atomically, or raises."""
        copy = _scratch(target)
        if target.is_symlink():
            self._copies.append(copy)
            copy.symlink_to(target.readlink())
        elif target.is_file():
            self._copies.append(copy)
            create(copy).close()  # It gets the old file's mode only when it is whole.
            shutil.copy2(target, copy)
        yield
        self._written.append((target, copy))

    def restore(self) -> None:
        """Put the older files back, and remove those that had none."""
        while self._written:
            target, copy = self._written.pop()
            if copy in self._copies:
                copy.replace(target)
            else:
                target.unlink(missing_ok=True)

    def close(self) -> None:
        for copy in self._copies:
            copy.unlink(missing_ok=True)
