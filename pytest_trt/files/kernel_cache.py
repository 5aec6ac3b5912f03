"""TensorRT-RTX's compiled kernels, kept between runs.

The cache only saves time, so a file that cannot be read or written is skipped.
"""

from __future__ import annotations

import contextlib
import hashlib

from pytest_trt.files.atomic import write_atomically
from pytest_trt.files.cache import cache_folder, trim

MAX_BYTES = 1 << 30
_DIGEST_SIZE = hashlib.sha256().digest_size


class KernelCache:
    """One entry, for the engines that have the same key."""

    def __init__(self, *key: str) -> None:
        name = hashlib.sha256("\0".join(key).encode()).hexdigest()
        self.path = cache_folder() / "kernels" / f"{name}.bin"
        self._digest = b""

    def read(self) -> bytes | None:
        """Return the entry if it is whole. A damaged one would be run as GPU code."""
        try:
            stored = self.path.read_bytes()
        except OSError:
            return None
        digest, data = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
        if hashlib.sha256(data).digest() != digest:
            return None
        self._digest = digest
        with contextlib.suppress(OSError):
            self.path.touch()
        return data

    def write(self, data: bytes) -> None:
        """Store `data`, and drop the entries used longest ago once the folder is over its limit."""
        digest = hashlib.sha256(data).digest()
        if digest == self._digest:
            return
        with contextlib.suppress(OSError):
            if len(data) > MAX_BYTES // 8:  # An entry only ever grows, so it starts again.
                self.path.unlink()
                return
            write_atomically(self.path, digest + data)
            self._digest = digest
            trim(self.path.parent, "*.bin", MAX_BYTES)
