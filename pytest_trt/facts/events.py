"""What a check yields. The evaluator turns these into an outcome."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from pytest_trt.facts.base import Record
from pytest_trt.facts.costs import Measurement
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot


class NotVerified(Record, frozen=True):
    """A part of its subject that a check could not verify. It is listed, and fails nothing.

    A built-in check yields this only for a limit that no setting could close, or for what the user
    has allowed. Any other gap is a finding of a `GapRule`.
    """

    reason: str


class Skipped(Record, frozen=True):
    """The check verified nothing. If it was `needless`, there was nothing to verify."""

    reason: str
    needless: bool = False


class Note(Record, frozen=True):
    """A few words on what a check did, for the reports."""

    text: str


class Write(Record, frozen=True):
    """A file for `--trt-update` to write, and the changes that this accepts."""

    path: Path
    data: bytes
    changes: tuple[Finding, ...] = ()
    sources: tuple[Path, ...] = ()  # Whoever cannot read these may not read the file.


class JudgedAgainst(Record, frozen=True):
    """The snapshot that a contract was compared with, for the HTML report's diff."""

    snapshot: Snapshot | None


class Reused(Record, frozen=True):
    """The check rests on a fact from the store of `--trt-reuse`, captured at this Unix time."""

    captured: float


Event = Finding | Reused | NotVerified | Skipped | Note | Measurement | Write | JudgedAgainst
Events = Iterator[Event]
