"""What `--trt-reuse` keeps: each answer of the GPU, with the time at which it was captured."""

from __future__ import annotations

import struct
import time
from pathlib import Path

import xxhash

from pytest_trt.files.cache import BlobCache

MAX_BYTES = 2 << 30
MAX_ENTRY_BYTES = 128 << 20
_TIME = struct.Struct("<d")


class FactStore:
    def __init__(self) -> None:
        self.entries = BlobCache("facts", MAX_BYTES, MAX_ENTRY_BYTES)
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

    def close(self) -> None:
        self.entries.trim()
