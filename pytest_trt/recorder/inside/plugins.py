"""Note the plugin libraries that a script loads, since its engine needs them too."""

from __future__ import annotations

import contextlib
import mmap
import os
from pathlib import Path
from typing import Any

from .journal import Journal

# TensorRT 8.5's package loads every library in its folder, and its own extension among them.
_NVIDIAS = ("libnv", "libcu", "libtensorrt_", "libtorch", "tensorrt.so")


def note_plugin(journal: Journal, library: Any) -> bool:
    """Return whether a library is a plugin of TensorRT's, and note it if so."""
    path = Path(os.path.abspath(os.fsdecode(library or "")))
    if not path.is_file() or path.name.startswith(_NVIDIAS):
        return False
    is_plugin = "plugin" in path.name.lower()
    with contextlib.suppress(OSError, ValueError), path.open("rb") as stream:
        data = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        # The names of the libraries that it needs are near its start.
        is_plugin = is_plugin or data.find(b"libnvinfer", 0, 1 << 22) >= 0
    if is_plugin:
        journal.note("plugin", process=os.getpid(), path=str(path))
    return is_plugin


def watch_ctypes(ctypes: Any, journal: Journal) -> None:
    load = ctypes.CDLL.__init__

    def load_and_note(library: Any, name: Any, *more: Any, **keywords: Any) -> None:
        # With no GPU, the TensorRT that a plugin is linked to is not there, and nothing calls it.
        left_out = note_plugin(journal, name) and journal.stands_in_for
        load(library, None if left_out else name, *more, **keywords)

    ctypes.CDLL.__init__ = load_and_note
