"""Writes that either happen whole or not at all."""

from __future__ import annotations

import mmap
import os
from pathlib import Path


def write_atomically(path: Path, data: bytes | mmap.mmap) -> None:
    """Replace `path`, or the file that it links to, with `data`."""
    if path.exists() and not path.is_file():  # Renaming would replace /dev/stdout itself.
        path.write_bytes(data)
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # The suffix keeps what a killed writer leaves behind from being taken for a snapshot.
    scratch = target.with_name(f".pytest-trt-{os.urandom(8).hex()}.tmp")
    try:
        with scratch.open("xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
