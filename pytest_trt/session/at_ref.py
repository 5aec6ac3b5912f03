"""What a check may ask about the ref of `--trt-against`."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Protocol

from pytest_trt.facts.events import Event, Events
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot

if TYPE_CHECKING:
    from pytest_trt.session import ModelSession

Judging = Generator[Event, None, tuple[Snapshot | None, list[Finding]]]


class AtRef(Protocol):
    """A model as it is at the ref of `--trt-against`. `gate/against/` implements this."""

    @property
    def has_snapshot(self) -> bool: ...

    def judge(self, session: ModelSession, current: Snapshot) -> Judging:
        """Yield what has changed in configs. Return the ref's snapshot, and the changes to it."""

    def released(self, session: ModelSession) -> Snapshot | None:
        """Return the ref's snapshot for the session's target, if it has one that can be read."""

    def lacks_target(self, session: ModelSession) -> bool:
        """Return whether the session's target is one that has been added to a list."""

    def judge_absent_file(self, session: ModelSession) -> Events:
        """Yield a finding if the model's file, which is not there, was committed at the ref."""

    def judge_manifest(self, session: ModelSession) -> Events:
        """Yield a finding if a manifest tells less of an engine file than it did, or is gone."""
