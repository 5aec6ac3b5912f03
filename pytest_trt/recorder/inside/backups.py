"""With no GPU, a command writes stand-ins where its engines belong. This undoes that."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from .journal import STAND_IN_MARK

_SUFFIXES = (".engine", ".plan", ".trt")
_MAGICS = (b"ftrt", b"vtrt", b"ptrt")
_SMALL = 1 << 20  # Also how far into a file a plan is looked for, since metadata can come first.


def signature(path: Path) -> list[int] | None:
    """Return what any write to a file changes, or None if there is no file."""
    try:
        status = path.lstat()
    except OSError:
        return None
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def holds_stand_in(path: Path) -> bool:
    return STAND_IN_MARK in _head(path)


def _head(path: Path) -> bytes:
    with contextlib.suppress(OSError):
        if stat.S_ISREG(path.lstat().st_mode):
            with path.open("rb") as stream:
                return stream.read(_SMALL)
    return b""


def _is_plan(path: Path) -> bool:
    head = _head(path)
    after_metadata = head[4 + int.from_bytes(head[:4], "little") :]
    return path.suffix.lower() in _SUFFIXES or not {head[:4], after_metadata[:4]}.isdisjoint(
        _MAGICS
    )


def plans_below(root: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(root):
        is_foreign = "pyvenv.cfg" in files or "conda-meta" in folders
        folders[:] = [] if is_foreign else set(folders) - {".git", "node_modules"}
        yield from (Path(folder, name) for name in files if name.lower().endswith(_SUFFIXES))


class Backups:
    """For each file that may be written, `folder` has a record and, if it matters, a copy."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def protect(self, path: str | Path, *, engine: bool = False) -> None:
        """Call this before a file is written or removed. An `engine` is one whatever it holds."""
        for each in {Path(os.path.abspath(path)), Path(os.path.realpath(path))}:
            if self._folder not in each.parents and (each.is_file() or not each.exists()):
                self._protect(each, engine)

    def _protect(self, path: Path, engine: bool) -> None:
        copy = self._folder / hashlib.sha256(os.fsencode(path)).hexdigest()
        record, was = copy.with_suffix(".json"), signature(path)
        if record.exists():
            return
        if was and not holds_stand_in(path):
            engine = engine or _is_plan(path)
            if engine or was[1] <= _SMALL:
                shutil.copy2(path, copy, follow_symlinks=False)
        partial = copy.with_suffix(f".{os.getpid()}")
        partial.write_text(json.dumps({"path": str(path), "was": was, "engine": engine}))
        partial.replace(record)

    def restore(self, root: Path, *, late: bool = False) -> None:
        """Put the engines back, and delete the stand-ins.

        A `late` call follows a run that was killed outright. What has been built since is kept.
        """
        for record in self._folder.glob("*.json"):
            entry, copy = json.loads(record.read_bytes()), record.with_suffix("")
            path = Path(entry["path"])
            now = signature(path)
            is_lost = not now or not now[1]
            if now == entry["was"] and not holds_stand_in(path):
                continue
            if holds_stand_in(path) or (entry["engine"] and (is_lost or not late)):
                _put_back(copy, path)
            elif is_lost and not entry["was"] and path.suffix.lower() in _SUFFIXES:
                path.unlink(missing_ok=True)
        for path in filter(holds_stand_in, plans_below(root)):
            path.unlink()
        shutil.rmtree(self._folder, ignore_errors=True)


def _put_back(copy: Path, path: Path) -> None:
    if not os.path.lexists(copy):
        path.unlink(missing_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{copy.name}")
    partial.unlink(missing_ok=True)
    shutil.copy2(copy, partial, follow_symlinks=False)
    partial.replace(path)
