"""What `--trt-reuse` keeps: one file for each answer of the GPU, named by its key."""

from __future__ import annotations

import contextlib
import os
import struct
import time
from pathlib import Path

import xxhash

from pytest_trt.files.atomic import write_atomically
from pytest_trt.files.cache import cache_folder, trim

MAX_BYTES = 2 << 30
MAX_ENTRY_BYTES = 128 << 20
_HEAD = struct.Struct("<16sd")  # The checksum of the key and of all that follows, and the time.


def digest(*parts: bytes) -> bytes:
    """SHA-256 would take several times as long as reading a plan does."""
    return xxhash.xxh3_128_digest(b"".join(map(xxhash.xxh3_128_digest, parts)))


class FactStore:
    """Entries are written whole or not at all, so runs can share it and can be killed."""

    def __init__(self) -> None:
        self._folder = cache_folder() / "facts"
        self._digests: dict[tuple[object, ...], bytes] = {}
        self._has_grown = False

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
        """Return when an entry was kept, and its data. A damaged one is as good as none."""
        path = self._folder / key.hex()
        try:
            entry = path.read_bytes()
            checksum, kept = _HEAD.unpack_from(entry)
        except (OSError, struct.error):
            return None
        if checksum != digest(key, entry[len(checksum) :]):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return kept, entry[_HEAD.size :]

    def keep(self, key: bytes, data: bytes) -> None:
        if len(data) <= MAX_ENTRY_BYTES:
            body = struct.pack("<d", time.time()) + data
            with contextlib.suppress(OSError):  # The store only saves time.
                write_atomically(self._folder / key.hex(), digest(key, body) + body)
                self._has_grown = True

    def forget(self, key: bytes) -> None:
        with contextlib.suppress(OSError):
            (self._folder / key.hex()).unlink()

    def forget_all(self, prefix: bytes) -> None:
        for path in self._folder.glob(f"{prefix.hex()}*"):
            with contextlib.suppress(OSError):
                path.unlink()

    def close(self) -> None:
        if self._has_grown:
            trim(self._folder, "*", MAX_BYTES)
