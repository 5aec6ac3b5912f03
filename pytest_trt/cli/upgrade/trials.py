"""Run a model's `command` in a copy of the checkout, so that no file of the project changes."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.cli.upgrade.copies import Copies
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.commands import CommandRun
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.interpreter import Interpreter
from pytest_trt.files.git import work_tree
from pytest_trt.files.onnx_graph import weight_files
from pytest_trt.recorder.running import BuildCommand
from pytest_trt.recorder.surroundings import RECORDING
from pytest_trt.rules.failures.command import judge_run
from pytest_trt.selection.models import Model
from pytest_trt.session.building import BUILD_SECONDS
from pytest_trt.session.command import alone_in, as_onnx, to_check
from pytest_trt.settings.options import absolute
from pytest_trt.worker.gpu_lock import gpu_lock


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
    """A command that several models share runs once. `folder` has to outlast the sessions.

    Outside git, the checkout is the folder `top`, for the projects below it.
    """

    def __init__(self, folder: Path, timeout: float | None, top: Path) -> None:
        self._folder, self._seconds = folder.resolve(), timeout or BUILD_SECONDS
        self._top, self._copies = top, Copies(self._folder)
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
        checkout = work_tree(root) or (self._top if root.is_relative_to(self._top) else root)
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
        try:
            self._copies.make(checkout, copy)
        except OSError as error:
            raise UsageError(f"The checkout cannot be copied for the `command`: {error}") from None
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
            run = command.run(place / "backups", place / "kept", lock, self._seconds, show)
        builds = (each.build for written in run.engines.values() for each in written)
        models = [Path(build.model) for build in builds if build and build.model]
        self._copies.keep((*models, *(file for each in models for file in weight_files(each))))
        return run
