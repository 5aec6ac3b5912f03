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

    def protect(self, path: str | Path, *, is_named: bool = False, is_doomed: bool = False) -> None:
        """Call this before a file is written or removed.

        It `is_named` as a model's `engine`, or `is_doomed` to be replaced by a stand-in.
        """
        for each in {Path(os.path.abspath(path)), Path(os.path.realpath(path))}:
            if self._folder not in each.parents and (each.is_file() or not each.exists()):
                self._protect(each, is_named, is_doomed)

    def protect_from_copy(self, words: list[str]) -> None:
        """Protect the plans among the arguments of cp or rm, and wherever a stand-in may go."""
        paths = [Path(word.rpartition("=")[2] if word[:1] == "-" else word) for word in words]
        for source in paths:
            if source.suffix.lower() in _SUFFIXES:
                self.protect(source)
            for file in filter(
                holds_stand_in, plans_below(source) if source.is_dir() else [source]
            ):
                inside = file.relative_to(source)
                for target in (each for each in paths if each != source):
                    self.protect(target / inside, is_doomed=True)
                    self.protect(target / source.name / inside, is_doomed=True)

    def _protect(self, path: Path, is_named: bool, is_doomed: bool) -> None:
        copy = self._folder / hashlib.sha256(os.fsencode(path)).hexdigest()
        record, was = copy.with_suffix(".json"), signature(path)
        if record.exists():
            return
        is_plan = bool(was) and _is_plan(path)
        matters = is_named or is_doomed or is_plan or (was and was[1] <= _SMALL)
        if was and matters and not holds_stand_in(path):
            shutil.copy2(path, copy, follow_symlinks=False)
        partial = copy.with_suffix(f".{os.getpid()}")
        entry = {"path": str(path), "was": was, "is_named": is_named, "is_plan": is_plan}
        partial.write_text(json.dumps(entry))
        partial.replace(record)

    def restore(self, root: Path, *, late: bool = False) -> None:
        """Put the engines back, and delete the stand-ins.

        A real plan that someone has built meanwhile stays, unless the command is to write it. After
        a run that was killed outright, the call is `late`, and that one stays too.
        """
        for record in self._folder.glob("*.json"):
            entry, copy = json.loads(record.read_bytes()), record.with_suffix("")
            path = Path(entry["path"])
            now = signature(path)
            is_lost = (not now or not now[1]) and (
                entry["is_named"] or entry["is_plan"] or path.suffix.lower() in _SUFFIXES
            )
            is_ours = is_lost or (entry["is_named"] and not late)
            if holds_stand_in(path) or (is_ours and now != entry["was"]):
                _put_back(copy, path)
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
