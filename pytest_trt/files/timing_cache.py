"""Timing-cache files, shared with trtexec and Polygraphy under their lock."""

from __future__ import annotations

import contextlib
import fcntl
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from pytest_trt.facts.base import TimingCacheError
from pytest_trt.facts.captured import FileFacts
from pytest_trt.files.atomic import write_atomically
from pytest_trt.files.headers import read_header

# A POSIX lock belongs to the process, and closing any descriptor of its file drops it.
_THREADS = threading.Lock()


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    # lockf, as the other tools use: flock would not exclude them. They never delete the file.
    with _THREADS, Path(f"{path}.lock").open("wb+") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        yield


def check(path: Path) -> FileFacts:
    """Return the header of a whole timing cache, or of an empty file, which is an empty cache."""
    try:
        facts = read_header(path)
    except OSError as error:
        raise TimingCacheError(f"{path} cannot be read: {error.strerror}.") from None
    if facts.kind not in ("timing-cache", "empty"):
        raise TimingCacheError(f"{path} is {facts}, not a timing cache.")
    if facts.kind == "timing-cache" and facts.size != facts.declared_size:
        sizes = f"{facts.size:,} bytes, and its header says {facts.declared_size:,}"
        raise TimingCacheError(f"{path} is a damaged timing cache: it has {sizes}.")
    return facts


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.exists() and check(path).size else b""


def read(path: Path) -> bytes:
    """Return the cache's bytes, or none if there is no file."""
    if not path.exists():
        return b""
    try:
        with _locked(path):
            return _content(path)
    except OSError:  # Where no lock can be made, as in a read-only checkout, nobody writes either.
        return _content(path)


def update(path: Path, merge: Callable[[bytes], bytes]) -> None:
    """Replace the file with `merge` of its content. The lock is held throughout."""
    try:
        with _locked(path):
            stored = _content(path)
            if (merged := merge(stored)) != stored:
                write_atomically(path, merged)
    except OSError as error:
        raise TimingCacheError(f"{path} cannot be written: {error.strerror}.") from None
