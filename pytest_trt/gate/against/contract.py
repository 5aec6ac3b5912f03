"""The part of the `contract` check that compares a model with its snapshot at the ref."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import final

from msgspec.structs import replace

from pytest_trt.checks.bindings.changes import changes_of
from pytest_trt.facts.events import Events
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import quote
from pytest_trt.files.snapshots import SnapshotError
from pytest_trt.gate.against import engine_file
from pytest_trt.gate.against.base_ref import BaseRef
from pytest_trt.rules.failures.file import reading_snapshots
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession
from pytest_trt.session.at_ref import Judging
from pytest_trt.settings.targets import Target, predecessors


@final
@dataclass(frozen=True)
class ModelAtRef:
    base: BaseRef
    name: str

    @property
    def has_snapshot(self) -> bool:
        return self.name in self.base.located

    def released(self, session: ModelSession) -> Snapshot | None:
        with contextlib.suppress(SnapshotError):  # `judge` reports that.
            if (target := self._target_at_ref(session)) is not None:
                return self.base.snapshot(self.name, target)
        return None

    def lacks_target(self, session: ModelSession) -> bool:
        return self.has_snapshot and self._target_at_ref(session) is None

    def _target_at_ref(self, session: ModelSession) -> Target | None:
        """Return the ref's target whose callers this session's target has to serve."""
        old, target = self.base.targets(self.name), session.model.target
        same = (each for each in old if each.release == target.release)
        pairs = predecessors(old, session.model.fleet or (target,))
        return pairs.get(target) or next(same, None)

    def judge(self, session: ModelSession, current: Snapshot) -> Judging:
        if (target := self._target_at_ref(session)) is None:
            message = f"{self.base.ref.name} does not have the target {session.model.target.label}."
            return None, [RULES["model-added"].finding(message)]
        try:
            with reading_snapshots():
                released = self.base.snapshot(self.name, target)
        except Blocked as blocked:
            return None, [_damaged(blocked.finding)]
        if released is None:
            message = f"{self.base.ref.name} has no snapshot of {quote(self.name)}."
            return None, [RULES["model-added"].finding(message)]
        if session.model.consumer:
            from pytest_trt.gate.against import configs  # It imports the consumers.

            released = configs.as_released(session, self.base, released)
            yield from configs.against_ref(session, self.base, released, current)
        return released, list(map(self._explain, changes_of(session, released, current)))

    def judge_absent_file(self, session: ModelSession) -> Events:
        return engine_file.judge_absent_file(session, self.base.ref)

    def judge_manifest(self, session: ModelSession) -> Events:
        if session.model.manifest:
            return engine_file.judge_new_manifest(session, self.base)
        return engine_file.judge_bare_engine(session, self.base)

    def _explain(self, finding: Finding) -> Finding:
        note = f"This differs from {self.base.ref.name}, so --trt-update does not clear it."
        remedy = f"{finding.remedy}\n{note}"
        return finding if finding.level == "info" else replace(finding, remedy=remedy)


def _damaged(finding: Finding) -> Finding:
    remedy = finding.remedy
    if remedy == RULES[finding.rule].remedy:
        remedy = "The damage is at the ref, so nothing can be compared with it."
    return replace(finding, remedy=remedy, change="damaged -> replaced", file=None, line=None)
