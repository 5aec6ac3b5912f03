"""Who is on a GPU, among all of this machine's pytest-trt processes.

A process shares the GPU for as long as it has an engine on it, and has it alone to measure.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from pytest_trt.facts.base import RunError

WAIT_SECONDS = 3600.0
# A holder may be waiting for its own child process, which must not queue for ever.
QUEUE_SECONDS = 60.0
_NOTICE_SECONDS = 15.0

Show = Callable[[str], object]


class GpuBusy(RunError):
    """The GPU could not be had in time."""


def _open(path: Path) -> int:
    # In a shared /tmp, Linux refuses O_CREAT on another user's file even when it exists.
    with contextlib.suppress(FileExistsError):
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
        os.fchmod(descriptor, 0o444)
        return descriptor
    return os.open(path, os.O_RDONLY)


def _take(descriptor: int, mode: int, seconds: float, show: Show) -> bool:
    start = noticed = time.monotonic()
    while True:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
            return True
        now = time.monotonic()
        if now - start >= seconds:
            return False
        if now - noticed > _NOTICE_SECONDS:
            noticed = now
            show(f"waiting for another pytest-trt process to leave the GPU ({now - start:.0f} s)")
        time.sleep(0.02)


class GpuLock:
    """One process's hold on one GPU. Holds nest, and the kernel ends them with the process."""

    def __init__(self, stem: Path) -> None:
        self._use = _open(stem.with_suffix(".use"))
        # Whoever waits to be alone stands in the door, so that sharers cannot keep it out.
        self._door = _open(stem.with_suffix(".door"))
        self._holds: list[int] = []
        self._mode = fcntl.LOCK_UN

    @contextlib.contextmanager
    def hold(self, *, alone: bool = False, show: Show = lambda line: None) -> Iterator[None]:
        mode = fcntl.LOCK_EX if alone else fcntl.LOCK_SH
        self._holds.append(mode)
        try:
            self._settle(show)
            yield
        finally:
            self._holds.remove(mode)
            self._settle(show)

    def _settle(self, show: Show) -> None:
        wanted = fcntl.LOCK_EX if fcntl.LOCK_EX in self._holds else fcntl.LOCK_SH
        if self._holds and wanted == self._mode:
            return
        fcntl.flock(self._use, fcntl.LOCK_UN)  # Two sharers that both want more would deadlock.
        self._mode = fcntl.LOCK_UN
        if not self._holds:
            return
        try:
            patience = WAIT_SECONDS if wanted == fcntl.LOCK_EX else QUEUE_SECONDS
            _take(self._door, fcntl.LOCK_EX, patience, show)
            if not _take(self._use, wanted, WAIT_SECONDS, show):
                raise GpuBusy(f"Another process has kept the GPU for {WAIT_SECONDS:.0f} seconds.")
            self._mode = wanted
        finally:
            fcntl.flock(self._door, fcntl.LOCK_UN)


@functools.cache
def gpu_lock(uuid: str) -> GpuLock:
    return GpuLock(Path(tempfile.gettempdir(), f"pytest-trt-gpu-{uuid}"))
