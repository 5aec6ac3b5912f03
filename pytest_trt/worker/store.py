"""What `--trt-reuse` keeps: each answer of the GPU, with the time at which it was captured."""

from __future__ import annotations

import contextlib
import os
import struct
import time
from pathlib import Path

import xxhash

from pytest_trt.files.cache import BlobCache, cache_folder, digest

MAX_BYTES = 2 << 30
MAX_ENTRY_BYTES = 128 << 20
_NAME = "facts"
_TIME = struct.Struct("<d")


def has_store() -> bool:
    folder = cache_folder()
    return folder is not None and os.path.isdir(folder / _NAME)  # noqa: PTH112  (never raises)


class FactStore:
    """A key starts with a digest of the plan, and then one of the check that has run it.

    So a failure finds the passes that it disproves, whatever options those were captured with.
    """

    def __init__(self) -> None:
        self.entries = BlobCache(_NAME, MAX_BYTES, MAX_ENTRY_BYTES)
        self._digests: dict[tuple[object, ...], bytes] = {}

    def file_digest(self, path: Path) -> bytes:
        """Return a digest of a file's content. It is read again only if it has changed."""
        status = path.stat()
        state = path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if state not in self._digests:
            hashed, block = xxhash.xxh3_128(), memoryview(bytearray(256 << 10))
            with path.open("rb", buffering=0) as stream:
                while length := stream.readinto(block):
                    hashed.update(block[:length])
            self._digests[state] = hashed.digest()
        return self._digests[state]

    def find(self, key: bytes) -> tuple[float, bytes] | None:
        """Return when an answer was captured, and its data."""
        entry = self.entries.find(key)
        return None if entry is None else (_TIME.unpack_from(entry)[0], entry[_TIME.size :])

    def keep(self, key: bytes, data: bytes) -> None:
        self.entries.keep(key, _TIME.pack(time.time()) + data)

    def prefix(self, plan: Path, check: str) -> bytes:
        return self.file_digest(plan) + digest(check.encode())

    def forget_plan(self, plan: Path) -> None:
        with contextlib.suppress(OSError):
            self.entries.forget_all(self.file_digest(plan))

    def close(self) -> None:
        self.entries.trim()
