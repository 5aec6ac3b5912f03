"""Follow a build through TensorRT's progress monitor, and stop it on Ctrl-C."""

from __future__ import annotations

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import cast

from pytest_trt.runtime import api
from pytest_trt.runtime.releases import Release

INTERVAL_SECONDS = 5.0


@contextlib.contextmanager
def monitoring(
    release: Release, config: api.IBuilderConfig, show: Callable[[str], object]
) -> Iterator[None]:
    """Call `show` every few seconds of a long build, if this release reports its progress.

    TensorRT swallows an exception in a callback, KeyboardInterrupt too. So the signal only sets a
    flag, which cancels the build at its next step, and the exception is raised here afterwards.
    """
    interrupted = threading.Event()
    if release.has_progress_monitor:
        monitor = _monitor(cast(api.Module_monitor, release.trt), show, interrupted)
        cast(api.IBuilderConfig_monitor, config).progress_monitor = monitor
    main = threading.current_thread() is threading.main_thread()
    ours = main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if ours:
        signal.signal(signal.SIGINT, lambda number, frame: interrupted.set())
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if interrupted.is_set():
            raise KeyboardInterrupt from None


def _monitor(
    trt: api.Module_monitor, show: Callable[[str], object], interrupted: threading.Event
) -> object:
    phases: dict[str, list[int]] = {}  # Steps done, and steps in all.
    started = shown = time.monotonic()
    lock = threading.Lock()  # TensorRT may call from several threads.

    class Monitor(trt.IProgressMonitor):  # type: ignore[misc, name-defined]
        def phase_start(self, phase: str, parent: str | None, steps: int) -> None:
            with lock:
                phases[phase] = [0, steps]

        def phase_finish(self, phase: str) -> None:
            with lock:
                phases.pop(phase, None)

        def step_complete(self, phase: str, step: int) -> bool:
            nonlocal shown
            with lock:
                phases.get(phase, [0])[0] = step + 1
                if (now := time.monotonic()) - shown >= INTERVAL_SECONDS:
                    shown = now
                    rows = [f"{name} {done}/{total}" for name, (done, total) in phases.items()]
                    show(f"{now - started:.0f} s: {', '.join(rows[:1] + rows[1:][-1:])}")
            return not interrupted.is_set()

    return Monitor()
