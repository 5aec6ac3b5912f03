"""`callers`: no file that calls the model still has a tensor name that a change takes away."""

from __future__ import annotations

import codecs
import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path

from pytest_trt.checks.pipeline import working_on
from pytest_trt.facts.events import Events, Note, NotVerified
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import count, escaped, quote
from pytest_trt.files.reading import LFS_POINTER, read_text
from pytest_trt.rules.contract.callers import language, outdated, taken_away, whole_strings
from pytest_trt.rules.policy import at_setting
from pytest_trt.rules.table import RULES
from pytest_trt.selection.patterns import expand_all
from pytest_trt.session import ModelSession
from pytest_trt.session.model_files import stored_snapshot
from pytest_trt.settings.project import Project

MAX_MIB = 64
_LINES_SHOWN = 50  # Of one file.
_HEAD_BYTES = 8000  # As in git, a file with a zero byte among these is not text.
_Names = dict[Path, set[str]]


def check(session: ModelSession) -> Events:
    files: dict[Path, None] = {}
    for pattern in session.settings.callers:
        matched = [path for path in _files(session.project, pattern) if not _is_binary(path)]
        files |= dict.fromkeys(matched)
        if not matched:
            message = f"callers has {quote(pattern)}, which matches no text file."
            finding = RULES["usage-error"].finding(message, remedy="Correct it, or take it out.")
            yield at_setting(session.project, finding, "models", session.model.whole, "callers")
    current = _contract(session)
    gone: dict[str, str | None] = {}
    for old in (session.snapshot(), session.at_ref and session.at_ref.released(session)):
        gone |= taken_away(old, current) if old else {}
    yield Note(f"{count(len(files), 'file')}, {count(len(gone), 'name')} taken away")
    others = cache(lambda: _of_other_models(session))
    for path in files:
        yield from _judge(session.project, path, gone, others)
    if session.snapshot_in_place():
        label = session.label_in_place()
        yield NotVerified(f"the engine itself: with no GPU, {label} was judged in its place")


def _judge(
    project: Project, path: Path, gone: Mapping[str, str | None], others: Callable[[], _Names]
) -> Iterator[Finding]:
    """A file is read even if no name is gone, so that one that cannot be is known beforehand."""
    label = escaped(project.label(path))
    try:
        text = read_text(path, MAX_MIB, "replace")
        if "\0" in text[:_HEAD_BYTES] or text.startswith(LFS_POINTER):
            raise OSError(0, "it is not UTF-8" if "\0" in text else "it is a Git LFS pointer")
    except OSError as error:
        message = f"{quote(label)}, of `callers`, cannot be read: {error.strerror}."
        remedy = "Make it a readable UTF-8 file, or narrow the pattern."
        yield RULES["file-unreadable"].finding(message, remedy=remedy)
        return
    found = dict.fromkeys(whole_strings(text, gone, language(path, text))) if gone else {}
    stale = ((line, name) for line, name in found if name not in others().get(path, ()))
    for line, name in itertools.islice(stale, _LINES_SHOWN):
        yield outdated(label, line, name, gone[name])


def _files(project: Project, pattern: str) -> list[Path]:
    """Our own files hold old names on purpose, as a waiver does."""
    paths = expand_all(project.root, pattern)
    return [p for p in paths if p != project.file and not p.is_relative_to(project.snapshots)]


def _is_binary(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as stream:  # `_judge` reports that.
        head = stream.read(_HEAD_BYTES)
        return b"\0" in head and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return False


def _contract(session: ModelSession) -> Snapshot:
    return session.snapshot_in_place() or session.bindings().contract


def _of_other_models(session: ModelSession) -> _Names:
    """Return the names that the other models have now, by each file that they name."""
    found: _Names = {}
    for project, patterns, contract in _other_models(session):
        for path in (path for pattern in patterns for path in _files(project, pattern)):
            found.setdefault(path, set()).update(tensor.name for tensor in contract.tensors)
    return found


def _other_models(session: ModelSession) -> Iterator[tuple[Project, tuple[str, ...], Snapshot]]:
    """A model that is not selected, or that cannot be read here, is taken by its snapshot."""
    project, peers = session.project, session.peers.values()
    left = {(project.root, n): (project, s.callers) for n, s in project.settings.models.items()}
    left |= {(p.project.root, p.name): (p.project, p.settings.callers) for p in peers}
    del left[project.root, session.name]
    for (root, name), (home, patterns) in left.items():
        contract = None
        own = (peer for peer in peers if (peer.project.root, peer.name) == (root, name))
        if patterns and (peer := next(own, None)):
            with contextlib.suppress(Blocked), working_on(peer):
                contract = _contract(peer)
        with contextlib.suppress(Blocked):  # That model's own checks report it.
            if patterns and (contract := contract or stored_snapshot(home, name)):
                yield home, patterns, contract
