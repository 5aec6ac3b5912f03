"""Writes that either happen whole or not at all."""

from __future__ import annotations

import contextlib
import mmap
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path


def real_path(path: Path) -> Path:
    """Return the file that `path` links to. Unlike `Path.resolve`, this never raises for a loop."""
    return Path(os.path.realpath(path))


def write_atomically(path: Path, data: bytes | mmap.mmap) -> None:
    """Replace `path`, or the file that it links to, with `data`. Its mode and owner stay."""
    try:
        old = path.stat()
    except FileNotFoundError:
        old = None
    if old and not stat.S_ISREG(old.st_mode):  # Renaming would replace /dev/stdout itself.
        path.write_bytes(data)
        return
    target = real_path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = _scratch(target)
    try:
        with scratch.open("xb") as stream:
            if old:
                # Only root may give a file away, and some file systems have no modes.
                with contextlib.suppress(OSError):
                    os.fchmod(stream.fileno(), stat.S_IMODE(old.st_mode))
                    os.fchown(stream.fileno(), -1, old.st_gid)
                    os.fchown(stream.fileno(), old.st_uid, -1)
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def _scratch(beside: Path) -> Path:
    # The suffix keeps what a killed writer leaves behind from being taken for a snapshot.
    return beside.with_name(f".pytest-trt-{os.urandom(8).hex()}.tmp")


class Undo:
    """Keeps a copy of each file that is replaced, until `close`."""

    def __init__(self) -> None:
        self._written: list[tuple[Path, Path]] = []  # Each with its copy, if that exists.
        self._copies: list[Path] = []

    @contextlib.contextmanager
    def writing(self, path: Path) -> Iterator[None]:
        """For a block that writes `path` atomically, or raises."""
        target = real_path(path)
        copy = _scratch(target)
        if target.is_file():
            self._copies.append(copy)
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
