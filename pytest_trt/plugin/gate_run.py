"""The plugin object of a run that has selected models."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import sys
from collections.abc import Generator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pytest

from pytest_trt.checks import Check
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Blocked, Gap, Report, Rule
from pytest_trt.files.git import work_tree
from pytest_trt.files.records import encode
from pytest_trt.gate import Gate
from pytest_trt.gate.publishing import Publisher
from pytest_trt.gate.results import Results
from pytest_trt.gate.running import Result, run_job
from pytest_trt.plugin import NO_CHECK_RAN, RUN, remove_old_reports, runs_no_tests
from pytest_trt.plugin.arguments import patterns_in_ids, split_arguments
from pytest_trt.plugin.conftests import load_conftests
from pytest_trt.plugin.deselection import Deselection
from pytest_trt.plugin.items import GATE, NOT_VERIFIED, RUNNING, CheckItem, Checks
from pytest_trt.plugin.options import options_of
from pytest_trt.plugin.typed import refuse_added_options, typed
from pytest_trt.plugin.xdist.controller import Controller, receive_files
from pytest_trt.plugin.xdist.worker import XdistWorker
from pytest_trt.reports.github import workflow_commands
from pytest_trt.reports.text import inert, summary_lines
from pytest_trt.session.hooks import users_code
from pytest_trt.settings.project import Project, load_project
from pytest_trt.worker.signals import unwinding_on_sigterm

# The attribute of a TestReport that carries a Result. xdist ships such attributes along.
_ATTRIBUTE = "pytest_trt"


def activate(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):  # Where a conftest.py loads us, this is the first time.
        remove_old_reports(config, config.option)
    try:
        options = options_of(config)
        project = load_project(options.start, options.snapshot_dir)
        if not (options.patterns or options.configured or options.models):
            patterns = tuple(patterns_in_ids(config, project.root))
            options = dataclasses.replace(options, patterns=patterns)
        gate = config.stash[GATE] = Gate(project, options, partial(_additions, config))
        config.add_cleanup(gate.close)
        refuse_added_options(config, gate)
        config.pluginmanager.register(GateRun(config, gate), RUN)
    except (UsageError, Blocked) as error:
        message = error.finding.message if isinstance(error, Blocked) else str(error)
        raise pytest.UsageError("\n".join(map(inert, message.split("\n")))) from None


def _additions(
    config: pytest.Config, projects: Sequence[Project]
) -> tuple[list[Check], list[Rule]]:
    load_conftests(config, projects)
    with users_code("pytest_trt_add_checks"):
        checks = [check for each in reversed(config.hook.pytest_trt_add_checks()) for check in each]
    with users_code("pytest_trt_rules"):
        return checks, [rule for each in config.hook.pytest_trt_rules() for rule in each]


class GateRun:
    def __init__(self, config: pytest.Config, gate: Gate) -> None:
        self._gate = gate
        self._wanted, self._other_arguments = split_arguments(config, config.args, gate.jobs)
        self._has_typed_ids = bool(split_arguments(config, typed(config).file_or_dir, gate.jobs)[0])
        self._results = Results(gate)
        self._deselection = Deselection(config, self._results)
        config.pluginmanager.register(self._deselection, "trt-deselection")
        if given := getattr(config, "workerinput", None):
            self._run_job = XdistWorker(gate, given).run_job
        else:
            self._run_job = partial(run_job, gate)
            config.pluginmanager.register(Controller(config, gate), "trt-controller")
        self._hooks = config.hook.pytest_trt_add_checks.get_hookimpls()
        self._summary: list[str] = []
        self._verdict: str | None = None

    def pytest_report_header(self) -> str:
        project, base = self._gate.project, self._gate.scopes[0].base
        parts = [f"snapshots in {project.snapshots}"]
        if files := [str(s.project.file) for s in self._gate.scopes if s.project.file]:
            parts.append(f"configured by {', '.join(files)}")
        if base is not None:
            parts.append(f"against {base.ref.name} ({base.ref.commit[:12]})")
        return inert(f"trt: {', '.join(parts)}")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        config = session.config
        config.args = [] if config.option.trt_only else self._other_arguments
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        # Added before any other plugin looks, so that -k, -m, --deselect and --lf apply to them.
        ours: list[pytest.Item] = []
        for _, group in itertools.groupby(self._gate.jobs, lambda job: job.file):
            jobs = list(group)
            path = jobs[0].session.model.path if jobs[0].session else self._gate.project.snapshots
            checks = Checks.from_parent(session, path=path, jobs=jobs, run=self._run_job)
            ours += session.genitems(checks)
        if self._wanted:
            unwanted = [item for item in ours if item.nodeid not in self._wanted]
            self._deselection.by_ids(unwanted, are_typed=self._has_typed_ids)
            ours = [item for item in ours if item.nodeid in self._wanted]
        items[:0] = ours
        # Only now, or the summary would blame a hook for removing our items.
        for hook in session.config.hook.pytest_trt_add_checks.get_hookimpls():
            if hook not in self._hooks:
                raise pytest.UsageError(
                    f"{hook.plugin_name} is loaded too late for pytest_trt_add_checks. Move that "
                    "hook to the conftest.py at the project's root, or to a plugin."
                )
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CheckItem) and call.when == "call" and item.result is not None:
            setattr(report, _ATTRIBUTE, encode(item.result).decode())
            if isinstance(report.longrepr, tuple):  # A skip: name the file, not our source line.
                report.longrepr = (str(item.path), None, report.longrepr[2])  # type: ignore[assignment]
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        # xdist's controller runs no test itself, and has to take its workers along.
        controls = session.config.pluginmanager.has_plugin("dsession")
        with unwinding_on_sigterm() if controls else contextlib.nullcontext():
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> Any:
        """Run a check by pytest's own protocol, since a fork would lose what the checks share."""
        item.config.stash[RUNNING] = item
        if not isinstance(item, CheckItem):
            return None
        runner: Any = item.config.pluginmanager.get_plugin("runner")
        with unwinding_on_sigterm():
            return runner.pytest_runtest_protocol(item, nextitem)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        if isinstance(item, CheckItem) and isinstance(nextitem, CheckItem):
            done, following = item.job.session, nextitem.job.session
            if done and following and done is not following:
                done.pass_worker_to(following)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if carried := getattr(report, _ATTRIBUTE, None):
            result = msgspec.json.decode(carried, type=Result)
            receive_files(self._gate, result)
            self._results.add(result, report.outcome)
        elif report.failed:
            self._results.add_failure(report.nodeid)
        elif report.skipped and isinstance(report.longrepr, tuple):
            _, marked, reason = report.longrepr[2].partition(NOT_VERIFIED)
            if marked:  # A user's test, skipped by one of our fixtures.
                self._results.other_gaps.append(Gap(report.nodeid, reason))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config, gate = session.config, self._gate
        if not self._owes_a_verdict(config):
            return
        in_actions = os.environ.get("GITHUB_ACTIONS") == "true"
        checked, unshown = self._results.close(failed=session.exitstatus != 0)

        def hook(report: Report) -> None:
            with users_code("pytest_trt_report"):
                config.hook.pytest_trt_report(report=report)

        summary = in_actions and os.environ.get("GITHUB_STEP_SUMMARY")
        with unwinding_on_sigterm():
            report = Publisher(gate, checked, self._results.outcomes()).publish(
                self._results.plans(), hook, Path(summary) if summary else None
            )
        self._summary = summary_lines(report, [*unshown, *report.findings[len(checked.findings) :]])
        self._verdict = report.verdict
        if in_actions:
            root = gate.project.root
            self._summary += workflow_commands(report, root, work_tree(root) or root)
        if self._verdict == "failed" and session.exitstatus == 0:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _owes_a_verdict(self, config: pytest.Config) -> bool:
        excused = runs_no_tests(typed(config)) and not self._gate.options.require_all
        return not excused and not hasattr(config, "workerinput")

    def exit_status(self, config: pytest.Config) -> pytest.ExitCode:
        """Return the status of a run that pytest would end with 0, as --fixtures always does."""
        if not self._owes_a_verdict(config) or self._verdict in ("passed", "incomplete"):
            return pytest.ExitCode.OK
        if self._verdict is None:
            print(NO_CHECK_RAN, file=sys.stderr)
        return pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._verdict:
            colour = {"passed": "green", "incomplete": "yellow", "failed": "red"}[self._verdict]
            terminalreporter.section(f"pytest-trt: {self._verdict}", **{colour: True})
            for line in self._summary:
                terminalreporter.write_line(line)
