"""The pytest nodes: one collector a file, one item a check."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from msgspec.structs import replace

from pytest_trt.capture import Capture
from pytest_trt.checks.remote import HOST
from pytest_trt.checks.result import PlanFile, Result
from pytest_trt.checks.run import RUN, Run
from pytest_trt.checks.serving import for_another_gpu
from pytest_trt.checks.steps import ModelSteps, Step, removed_models
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.captured import Failure
from pytest_trt.facts.findings import Blocked
from pytest_trt.files.snapshots import FOLDER
from pytest_trt.rules.load import judge_death
from pytest_trt.rules.table import RULES


@dataclass(frozen=True)
class Group:
    """The checks under one id. Only the group that looks for removed models has no capture."""

    id: str
    path: Path
    steps: dict[str, Step]
    capture: Capture | None


def _steps(run: Run, capture: Capture) -> dict[str, Step]:
    steps = ModelSteps(run, capture).plan()
    return {"triton": steps["triton"]} if capture.model.absent else steps


def plan(run: Run) -> list[Group]:
    groups = [
        Group(id, capture.model.path, _steps(run, capture), capture)
        for id, capture in run.captures.items()
    ]
    if run.baseline is not None:
        steps: dict[str, Step] = {"removed-models": partial(removed_models, run)}
        groups.append(Group(FOLDER, run.snapshot_folder, steps, None))
    return groups


class Checks(pytest.Collector):
    def __init__(self, *, group: Group, **keywords: Any) -> None:
        super().__init__(name=group.id, nodeid=group.id, path=group.path, **keywords)
        self.group = group

    def collect(self) -> Iterator[Check]:
        for name in self.group.steps:
            yield Check.from_parent(self, name=name, group=self.group)

    def teardown(self) -> None:
        if self.group.capture is not None:
            self.group.capture.stop_worker()


class Check(pytest.Item):
    def __init__(self, *, name: str, group: Group, **keywords: Any) -> None:
        self.check_id = f"{group.id}::{name}"  # xdist can add to `nodeid`.
        # Given whole, or pytest 9.2 keeps the brackets in the name and --lf does not find the id.
        super().__init__(name=name, nodeid=self.check_id, **keywords)
        self._group = group
        self.result: Result | None = None

    def runtest(self) -> None:
        __tracebackhide__ = True
        run, capture = self.config.stash[RUN], self._group.capture
        model = capture.model.name if capture else None
        result = Result()
        try:
            if capture is not None:
                self.config.stash[HOST].require_same_checkout(capture.model)
                result.skipped = None if self.name == "file" else for_another_gpu(capture)
            if result.skipped is None:
                self._group.steps[self.name](result)
        except Blocked as blocked:
            result.block(
                blocked, self.check_id, run.policy, model, run.config.option.trt_gpu == "optional"
            )
        except UsageError as error:
            result.add(run.policy, model, [RULES["usage-error"].finding(str(error))])
            result.skipped = str(error)
        except Exception as error:
            finding = judge_death(Failure.unexpected(error), f"checking {self.name}")
            assert finding is not None
            result.add(run.policy, model, [finding])
            result.skipped = finding.headline
        result.model = replace(capture.report(), snapshot=result.snapshot) if capture else None
        result.snapshot = None
        if capture is not None and (built := capture.known_plan) is not None:
            stand_in = bool(built.entry.built.not_applied)
            result.plan = PlanFile(str(built.path), built.entry.sha256, stand_in)
        self.config.stash[HOST].hand_over(result)
        self.result = result
        result.conclude()

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, pytest.fail.Exception):
            return excinfo.value.msg
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self._group.id}: {self.name}"
