"""The cache folder, and keeping its parts within their size."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
from pathlib import Path

import xxhash

from pytest_trt.facts.captured import Device, Library
from pytest_trt.files.atomic import write_atomically

_CHECKSUM_BYTES = 16


def cache_folder() -> Path | None:
    """Return the cache folder, or None for a user who has named none and has no home folder."""
    try:
        if chosen := os.environ.get("PYTEST_TRT_CACHE_DIR"):
            return Path(chosen).expanduser().absolute()
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pytest-trt"
    except RuntimeError:
        return None


def open_part(name: str) -> Path | None:
    """Return a part of the cache folder, unless there can be none.

    Entries hold a model's weights and outputs, so the part is closed to other users.
    """
    if (folder := cache_folder()) is None:
        return None
    with contextlib.suppress(OSError):  # One that is read-only, or another user's, may be of use.
        (folder / name).mkdir(0o700, parents=True, exist_ok=True)
        if (mode := (folder / name).stat().st_mode) & 0o077:
            (folder / name).chmod(mode & 0o700)
    return folder / name if os.path.isdir(folder / name) else None  # noqa: PTH112  (never raises)


def machine_name(device: Device, library: Library) -> str:
    """Return a file name for what holds only on this kind of GPU with this TensorRT."""
    return re.sub(r"[^\w.]+", "-", f"{device.name} {library}")


def trim(folder: Path, pattern: str, limit: int) -> list[Path]:
    """Delete the files used longest ago until `limit` bytes are left, and return them.

    The newest file stays, and so does any that a process holds a lock on.
    """
    entries = []
    for path in folder.glob(pattern):
        with contextlib.suppress(OSError):
            entries.append((path.stat(), path))
    total, deleted = 0, []
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > max(limit, status.st_size):
            with contextlib.suppress(OSError), path.open("rb") as stream:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
                deleted.append(path)
    return deleted


def digest(*parts: bytes) -> bytes:
    """SHA-256 would take several times as long as reading the data does."""
    return xxhash.xxh3_128_digest(b"".join(map(xxhash.xxh3_128_digest, parts)))


class BlobCache:
    """One part of the cache folder, with a file for each key. Sizes are in bytes.

    It only saves time, so an entry that is damaged, too large or cannot be written is as good as
    none. Entries are written whole or not at all, so runs can share it and can be killed.
    """

    def __init__(self, name: str, limit: int, entry_limit: int) -> None:
        self._folder = open_part(name)
        self._limit, self._entry_limit = limit, entry_limit
        self._has_grown = False

    def find(self, key: bytes) -> bytes | None:
        if self._folder is None:
            return None
        path = self._folder / key.hex()
        try:
            with path.open("rb") as stream:
                checksum, data = stream.read(_CHECKSUM_BYTES), stream.read()
        except OSError:
            return None
        if checksum != digest(key, data):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return data

    def keep(self, key: bytes, data: bytes) -> None:
        if self._folder is None or len(data) > self._entry_limit:
            self.forget(key)
            return
        with contextlib.suppress(OSError):
            write_atomically(self._folder / key.hex(), digest(key, data) + data, private=True)
            self._has_grown = True

    def forget(self, key: bytes) -> None:
        with contextlib.suppress(OSError):
            if self._folder:
                (self._folder / key.hex()).unlink()

    def forget_all(self, prefix: bytes) -> None:
        for path in self._folder.glob(f"{prefix.hex()}*") if self._folder else ():
            with contextlib.suppress(OSError):
                path.unlink()

    def trim(self) -> None:
        """Drop the entries used longest ago, if the new ones have passed the limit."""
        if self._folder and self._has_grown:
            trim(self._folder, "*", self._limit)
