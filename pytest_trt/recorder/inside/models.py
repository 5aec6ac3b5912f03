"""Keep a copy of each ONNX model that is parsed, since a script may delete it or write over it."""

from __future__ import annotations

import collections
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .backups import Backups
from .journal import Journal

_WRITING = os.O_WRONLY | os.O_RDWR


class ParsedModels:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._backups = Backups(journal.backups) if journal.stands_in_for else None
        self._opened: collections.deque[str] = collections.deque(maxlen=16)
        self._is_busy = False

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """See which ONNX files are read and, with no GPU, which files are about to change."""
        if event not in ("open", "os.rename", "os.remove") or self._is_busy:
            return
        given = arguments[:2] if event == "os.rename" else arguments[:1]
        paths = [os.fsdecode(path) for path in given if not isinstance(path, int)]
        if event == "open" and not arguments[2] & _WRITING:
            self._opened += (os.path.abspath(p) for p in paths if p.lower().endswith(".onnx"))
        elif self._backups:
            self._is_busy = True
            try:
                for path in (path for path in paths if "__pycache__" not in path):
                    self._backups.protect(path)
            finally:
                self._is_busy = False

    def keep_file(self, model: Any) -> Callable[[], dict[str, Any]]:
        """Start to copy a file. Return what waits for the copy, and describes it."""
        path = Path(os.path.abspath(model))
        return self._keep(path, self._journal.new_place() / path.name, path.parent, [str(path)])

    def keep_bytes(self, model: Any, path: Any) -> Callable[[], dict[str, Any]]:
        """`path` is what the parser finds external data by."""
        copy = self._journal.new_place() / "model.onnx"
        copy.write_bytes(model.encode("latin-1") if isinstance(model, str) else model)
        named = [os.path.abspath(path)] if path else []
        weights = Path(named[0]).parent if named else Path.cwd()
        return self._keep(copy, copy, weights, [*named, *reversed(self._opened)])

    def _keep(
        self, model: Path, copy: Path, weights: Path, origins: list[str]
    ) -> Callable[[], dict[str, Any]]:
        copying = self._journal.start_tool("keep", model, weights, copy)

        def finish() -> dict[str, Any]:
            copying.communicate()
            return {"copy": str(copy), "origins": origins}

        return finish
