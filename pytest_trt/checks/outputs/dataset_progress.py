"""A progress bar in whole lines, which suit a terminal, a CI log and xdist alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from time import monotonic
from typing import TypeVar

CELLS = 20
QUIET_SECONDS, LONGEST_SILENCE = 2.0, 30.0

_T = TypeVar("_T")


def with_bar(files: Sequence[_T], title: str, show: Callable[[str], object]) -> Iterator[_T]:
    """Yield the files, and show a line when the bar has grown. A short run shows none."""
    started = shown = monotonic()
    drawn = 0
    for done, file in enumerate(files, 1):
        yield file
        now, cells = monotonic(), CELLS * done // len(files)
        is_due = now - shown >= (QUIET_SECONDS if cells > drawn else LONGEST_SILENCE)
        if is_due or (cells == CELLS and shown > started):
            left = (now - started) * (len(files) - done) / done
            bar = f"[{'#' * cells:-<{CELLS}}] {done:,} of {len(files):,} files"
            show(f"{bar}, {title}, {left:.0f} s left")
            shown, drawn = now, cells


def counted(
    function: Callable[..., _T], name: str, show: Callable[[str], object]
) -> Callable[..., _T]:
    """Return a function that says now and then how often it has been called."""
    calls, shown = 0, monotonic()

    def call(*arguments: object) -> _T:
        nonlocal calls, shown
        calls += 1
        if monotonic() - shown >= LONGEST_SILENCE:
            shown = monotonic()
            show(f"measuring the noise of {name}, call {calls}")
        return function(*arguments)

    return call
