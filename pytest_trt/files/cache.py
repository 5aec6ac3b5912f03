"""The cache folder, and keeping its parts within their size."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
from pathlib import Path

from pytest_trt.facts.captured import Device, Library


def cache_folder() -> Path:
    if chosen := os.environ.get("PYTEST_TRT_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pytest-trt"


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
