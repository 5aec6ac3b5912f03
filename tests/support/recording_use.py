"""A plugin that follows what the tests ask of the recordings.

The gate turns any exception of its worker into a verdict, and often runs in another process. So
each process notes its questions in a file, and a test that asked an unrecorded one fails for that.
The same notes tell `--prune-recordings` what is in use.
"""

import json
import os
import tempfile
from pathlib import Path

import pytest

from support import recordings


def pytest_addoption(parser):
    parser.addoption(
        "--prune-recordings",
        action="store_true",
        help="run all tests, and then remove from tests/recorded/ what none of them has read",
    )


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        folder = Path(os.environ[recordings.NOTES]).parent
    else:
        temporary = tempfile.TemporaryDirectory()
        config.add_cleanup(temporary.cleanup)
        folder = Path(temporary.name)
        if config.option.prune_recordings:
            config.pluginmanager.register(Pruner(config, folder))
    (notes := folder / str(os.getpid())).touch()
    patch = pytest.MonkeyPatch()
    patch.setenv(recordings.NOTES, str(notes))
    config.add_cleanup(patch.undo)
    config.pluginmanager.register(Watcher(notes))


def _entries(lines):
    return dict.fromkeys(tuple(json.loads(line)) for line in lines.splitlines())


class Watcher:
    """Fails a test that has asked what no recording has, whatever the test made of it."""

    def __init__(self, notes):
        self._notes, self._seen = notes, 0

    def _new_entries(self):
        with self._notes.open("rb") as stream:
            stream.seek(self._seen)
            lines = stream.read()
        self._seen += len(lines)
        return _entries(lines)

    def pytest_collection_finish(self):
        self._new_entries()  # What is missing at collection is raised there.

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self):
        report = yield
        if missing := [entry for entry in self._new_entries() if not recordings.has(*entry)]:
            report.outcome = "failed"
            report.longrepr = str(recordings.MissingRecordingError(*missing[0]))
        return report


class Pruner:
    """Prunes only after a whole run that has passed, since any other leaves questions unasked."""

    def __init__(self, config, folder):
        self._folder, self._skipped, self._said = folder, [], []
        partial = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "stepwise")
        idle = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")
        if config.args_source != config.ArgsSource.TESTPATHS or any(
            config.getoption(name, None) for name in (*partial, *idle, "record")
        ):
            raise pytest.UsageError(
                "--prune-recordings needs a plain run of all tests, from the repository's root."
            )

    def pytest_runtest_logreport(self, report):
        # These skip because of the recorded TensorRT, or never read a recording.
        recorded = any(name in report.nodeid for name in recordings.ALL)
        if report.skipped and not recorded and "gpu" not in report.keywords:
            self._skipped.append(report.nodeid)

    def pytest_sessionfinish(self, exitstatus):
        if exitstatus != pytest.ExitCode.OK:
            self._said = ["The recordings were not pruned, because the run has not passed."]
            return
        used = {entry for path in self._folder.iterdir() for entry in _entries(path.read_bytes())}
        self._said = [
            f"{name}: {recordings.prune(name, used)} unused removed" for name in recordings.ALL
        ]
        if self._skipped:
            self._said.append("Anything that only these skipped tests ask was removed too:")
            self._said += (f"  {id}" for id in self._skipped)

    def pytest_terminal_summary(self, terminalreporter):
        for line in self._said:
            terminalreporter.line(line)
