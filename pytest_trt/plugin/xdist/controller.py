"""xdist's controller: what it tells its workers, and its signs of life."""

from __future__ import annotations

import tempfile
import threading
import time
from functools import cached_property
from typing import Any

import pytest

from pytest_trt.facts.events import Write
from pytest_trt.files.reading import file_digest
from pytest_trt.gate import Gate
from pytest_trt.gate.running import Result
from pytest_trt.plugin.options import write_progress
from pytest_trt.plugin.xdist.worker import CHECKOUT, OUTBOX, checkout

QUIET_SECONDS = 20.0


class Controller:
    def __init__(self, config: pytest.Config, gate: Gate) -> None:
        self._config, self._gate = config, gate
        self._models = {job.id: job.session.name if job.session else job.file for job in gate.jobs}
        self._running: dict[str, float] = {}
        self._done = threading.Event()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        from pytest_trt.plugin.xdist.scheduling import make_scheduler

        return make_scheduler(config, log, self._models)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        spec = node.gateway.spec
        if not spec.popen or spec.chdir or spec.via:
            node.workerinput[CHECKOUT] = self._digests
        if self._gate.saves:
            node.workerinput[OUTBOX] = self._outbox

    @cached_property
    def _digests(self) -> tuple[dict[str, str], dict[str, str]]:
        models = {
            id: file_digest(session.model.path) for id, session in self._gate.sessions.items()
        }
        return checkout(self._gate), models

    @cached_property
    def _outbox(self) -> str:
        folder = tempfile.TemporaryDirectory(prefix="pytest-trt-")
        self._config.add_cleanup(folder.cleanup)
        return folder.name

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self) -> None:
        threading.Thread(target=self._beat, daemon=True).start()

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if nodeid in self._models:
            self._running[nodeid] = time.monotonic()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when != "setup":
            self._running.pop(report.nodeid, None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._done.set()

    def _beat(self) -> None:
        """The controller hears nothing from a check until it ends."""
        while not self._done.wait(QUIET_SECONDS):
            ages = {id: time.monotonic() - at for id, at in self._running.copy().items()}
            if slow := [
                f"{id} ({age:.0f} s)" for id, age in ages.items() if age > QUIET_SECONDS / 2
            ]:
                write_progress(self._config, f"still at work: {', '.join(slow)}")


def receive_files(gate: Gate, result: Result) -> None:
    """Write here what an update has written on a remote worker."""
    if result.files and result.model:
        writes = [Write(gate.project.root / file, data) for file, data in result.files.items()]
        result.outcome.findings += (
            gate.scopes[0].evaluator.evaluate(lambda: writes, result.model.name).findings
        )
        result.files = {}
