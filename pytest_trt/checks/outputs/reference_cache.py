"""Reference outputs and envelopes, kept under a key of all that they depend on."""

from __future__ import annotations

import contextlib
import hashlib
from pathlib import Path

from pytest_trt.files.arrays import Expected
from pytest_trt.files.atomic import write_atomically
from pytest_trt.files.cache import cache_folder, trim

MAX_BYTES = 4 << 30


def _entry(key: str) -> Path:
    return cache_folder() / "references" / f"{hashlib.sha256(key.encode()).hexdigest()}.npz"


def find(key: str) -> Expected | None:
    try:
        stored = Expected.read(_entry(key))
    except ValueError:  # Also for a damaged entry, which fails its checksum.
        return None
    with contextlib.suppress(OSError):
        _entry(key).touch()
    return stored


def keep(key: str, expected: Expected) -> Expected:
    with contextlib.suppress(OSError):  # The cache only saves time.
        write_atomically(_entry(key), expected.dump(compress=False))
        trim(_entry(key).parent, "*.npz", MAX_BYTES)
    return expected
