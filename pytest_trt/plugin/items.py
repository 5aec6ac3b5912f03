"""The pytest nodes: one collector a file, and one item a job."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pytest

from pytest_trt.gate import Gate
from pytest_trt.gate.evaluator import Outcome
from pytest_trt.gate.jobs import Job
from pytest_trt.gate.running import Result
from pytest_trt.reports.text import render_findings

GATE = pytest.StashKey[Gate]()
RUNNING = pytest.StashKey[pytest.Item]()
NOT_VERIFIED = "not verified: "

__tracebackhide__ = True


def conclude(outcome: Outcome) -> None:
    """Fail or skip the running test, as the outcome calls for."""
    if errors := [finding for finding in outcome.findings if finding.level == "error"]:
        raise pytest.fail.Exception(render_findings(errors), pytrace=False) from None
    if skipped := outcome.skipped:
        prefix = "" if skipped.needless else NOT_VERIFIED
        raise pytest.skip.Exception(f"{prefix}{skipped.reason}") from None


class Checks(pytest.Collector):
    def __init__(
        self, *, jobs: Sequence[Job], run: Callable[[Job], Result], **keywords: Any
    ) -> None:
        super().__init__(name=jobs[0].file, nodeid=jobs[0].file, **keywords)
        self._jobs, self._run = jobs, run

    def collect(self) -> Iterator[CheckItem]:
        return (CheckItem.from_parent(self, job=job, run=self._run) for job in self._jobs)

    def teardown(self) -> None:
        if session := self._jobs[0].session:
            session.stop_worker()


class CheckItem(pytest.Item):
    # Hooks often take every item for a pytest.Function, and read these.
    cls = instance = None
    module = sys.modules[__name__]
    function = obj = property(lambda self: self.runtest)

    def __init__(self, *, job: Job, run: Callable[[Job], Result], **keywords: Any) -> None:
        # The id is given whole, or pytest 9.2 keeps the brackets in the name and --lf misses it.
        super().__init__(name=job.name, nodeid=job.id, **keywords)
        self.job, self._run = job, run
        self.result: Result | None = None
        self.originalname = job.name.partition("[")[0]
        self.fixturenames: list[str] = []
        self.funcargs: dict[str, object] = {}

    def runtest(self) -> None:
        """A check of pytest-trt."""
        if self.result is None:  # A retry would hide an engine's fault.
            self.result = self._run(self.job)
            if self.result.reused:
                self.user_properties.append(("trt-reused", self.result.reused))
        conclude(self.result.outcome)

    def _initrequest(self) -> None:
        """pytest-retry calls this on every item that it tries again."""

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, pytest.fail.Exception):
            return excinfo.value.msg
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[str, int, str]:
        return str(self.path), 0, f"{self.job.file}: {self.name}"
