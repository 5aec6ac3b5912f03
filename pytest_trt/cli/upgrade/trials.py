"""Run a model's `command` in a copy of the checkout, so that no file of the project changes."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.commands import CommandRun
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.interpreter import Interpreter
from pytest_trt.files.git import work_tree
from pytest_trt.recorder.running import BuildCommand
from pytest_trt.recorder.surroundings import RECORDING
from pytest_trt.rules.failures.command import judge_run
from pytest_trt.selection.models import Model
from pytest_trt.session.building import BUILD_SECONDS
from pytest_trt.session.command import alone_in, as_onnx, to_check
from pytest_trt.settings.monorepo import ENVIRONMENT_MARKS, may_be_project
from pytest_trt.settings.options import absolute
from pytest_trt.worker.gpu_lock import gpu_lock

# More than this is taken for data that a build only reads. The copy links to it.
MAX_FILE_MIB, MAX_ENTRIES = 8, 500
_PLANS = (".engine", ".plan", ".trt")


@dataclass(frozen=True)
class TrialRun:
    """One run of a command, as it concerns one model."""

    given: Model
    run: CommandRun

    @property
    def failure(self) -> Finding | None:
        has_target = bool(self.given.target.tensorrt)
        return judge_run(self.run, self.given.settings.engine or "", has_target)

    @property
    def model(self) -> Model:
        """The engine that was written or, with no GPU, the ONNX model that stands for it."""
        (written,) = self.run.engines[self.given.settings.engine or ""]
        checked = to_check(self.given, written, stood_in=bool(self.run.stood_in_for))
        if self.run.stood_in_for and written.build and written.build.model:
            checked = as_onnx(self.given, written.build)  # Also if a flag was not understood.
        return dataclasses.replace(checked, command=None)


class Trials:
    """A command that several models share runs once. `folder` has to outlast the sessions."""

    def __init__(self, folder: Path, timeout: float | None) -> None:
        self._folder, self._seconds = folder.resolve(), timeout or BUILD_SECONDS
        self._done: dict[object, CommandRun] = {}
        self._homes: dict[Path, Path] = {}  # The checkout of each copy.

    def at_home(self, path: Path) -> Path:
        """Return the project's own path for one in a copy. A file that is gone has only a name."""
        for copy, checkout in self._homes.items():
            if path.is_relative_to(copy):
                return checkout / path.relative_to(copy)
        return Path(path.name) if path.is_relative_to(self._folder) else path

    def run(
        self,
        model: Model,
        *,
        stands_in_for: str | None = None,
        python: Interpreter | None = None,
        gpu: str | None = None,
    ) -> TrialRun:
        if os.environ.get(RECORDING):
            raise UsageError(
                "A model's `command` runs pytest-trt itself. Name only the build there."
            )
        root, pattern = model.project.root, model.settings.engine or ""
        checkout = work_tree(root) or root
        key = root, model.command, stands_in_for, python is None
        if key not in self._done:
            with gpu_lock(gpu).hold() if gpu else contextlib.nullcontext():
                self._done[key] = self._run(model, checkout, stands_in_for, python)
        run = self._done[key]
        written = run.engines[pattern] or run.engines[str(absolute(root, pattern))]
        return TrialRun(model, replace(run, engines={pattern: written}))

    def _run(
        self, model: Model, checkout: Path, version: str | None, python: Interpreter | None
    ) -> CommandRun:
        def show(line: str) -> None:
            print(f"{model.id}: {line}", file=sys.stderr)

        project, place = model.project, Path(tempfile.mkdtemp(dir=self._folder))
        copy = place / "copy" / checkout.name
        _copy_checkout(checkout, copy, self._folder)
        self._homes[copy] = checkout
        sharing = (
            each for each in project.settings.models.values() if each.command == model.command
        )
        patterns = [each.engine for each in sharing if each.engine]
        # A script may name its engine by an absolute path, which leads out of the copy.
        engines = dict.fromkeys((*patterns, *(str(absolute(project.root, p)) for p in patterns)))
        root = copy / project.root.relative_to(checkout)
        command = BuildCommand(
            model.command or "", root, list(engines), version, python or Interpreter.own(), True
        )
        with alone_in(project) as lock:
            return command.run(place / "backups", place / "kept", lock, self._seconds, show)


def _copy_checkout(checkout: Path, copy: Path, left_out: Path) -> None:
    """Plans are left out: they are today's, and Make would take them for up to date."""

    def fill(folder: Path, twin: Path) -> None:
        twin.mkdir(parents=True)
        for path in (each for each in folder.iterdir() if each != left_out):
            if path.suffix.lower() in _PLANS and not path.is_dir():
                continue
            if path.is_symlink():
                real = path.resolve()
                inside = real.is_relative_to(home := checkout.resolve())
                (twin / path.name).symlink_to(copy / real.relative_to(home) if inside else real)
            elif not os.access(path, os.R_OK) or _is_only_read(path):
                (twin / path.name).symlink_to(path)
            elif path.is_dir():
                fill(path, twin / path.name)
            else:
                shutil.copy2(path, twin / path.name)

    fill(checkout, copy)
    with contextlib.suppress(OSError):  # For a command that reads ../weights.
        for neighbour in (each for each in checkout.parent.iterdir() if each != checkout):
            (copy.parent / neighbour.name).symlink_to(neighbour)


def _is_only_read(path: Path) -> bool:
    if not path.is_dir():
        is_large = path.stat().st_size > MAX_FILE_MIB << 20
        return not path.is_file() or (is_large and not _may_be_written(path.name))
    entries = [each.name for each in path.iterdir()]
    is_environment = not set(entries).isdisjoint(ENVIRONMENT_MARKS) and not may_be_project(path)
    is_data = len(entries) > MAX_ENTRIES and not any(map(_may_be_written, entries))
    return path.name in (".git", "node_modules") or is_environment or is_data


def _may_be_written(name: str) -> bool:
    return any(part in name.lower() for part in (".onnx", "cache", ".so", *_PLANS))
