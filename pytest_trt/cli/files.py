"""How a command opens the files that it is given, and judges them at the project's levels."""

from __future__ import annotations

import contextlib
import dataclasses
import difflib
import os
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path

from pytest_trt.checks import build, wrapper
from pytest_trt.cli.answer import Answer
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.events import Event, Events, NotVerified
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.files import snapshots
from pytest_trt.files.headers import read_header
from pytest_trt.files.reading import refuse_url
from pytest_trt.gate.evaluator import Evaluator, Outcome
from pytest_trt.rules.failures.file import judge_prefix, reading_snapshots
from pytest_trt.rules.policy import Policy, check_rule_ids
from pytest_trt.rules.table import RULES
from pytest_trt.selection.choice import models_at
from pytest_trt.selection.models import Model, complete
from pytest_trt.selection.sources import selector_of, split_part
from pytest_trt.selection.targets import for_one_target
from pytest_trt.session import ModelSession
from pytest_trt.session.building import NotBuilt
from pytest_trt.settings.monorepo import Projects
from pytest_trt.settings.options import Options, absolute
from pytest_trt.settings.project import Project, load_project
from pytest_trt.wrappers import plans_in, tensorrt_llm


def policy_of(project: Project) -> Policy:
    settings = project.settings
    # A conftest.py can add rules that we cannot see from here. Only a near miss is surely a typo.
    named = {*settings.rules, *(waiver.rule for waiver in settings.waivers)}
    foreign = {
        rule for rule in named if not difflib.get_close_matches(rule.lower(), RULES, 1, 0.85)
    }
    check_rule_ids(project, {*RULES, *foreign})
    return Policy(settings.rules, settings.waivers)


def file_kind(path: Path) -> str:
    """Return `engine`, `onnx` or `snapshot`: by content where that tells, else by name."""
    refuse_url(str(path))
    path = Path(split_part(str(path), Path.cwd())[0])
    try:
        if tensorrt_llm.is_folder(path) or (path.exists() and plans_in(path)):
            return "engine"
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Name one file.")
        if path.exists() and not path.is_file():  # A pipe, as in <(git show main:model.json).
            return "snapshot"
        header = read_header(path)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    if header.kind in ("engine", "onnx"):
        return header.kind
    if path.suffix.lower() == ".json" or header.description == "JSON text":
        return "snapshot"
    return selector_of(path) or "engine"


class Files:
    """The models and snapshots of the command called `name`. What is found goes into `answer`."""

    def __init__(self, name: str, arguments: Namespace, answer: Answer, *paths: Path) -> None:
        self._name, self._arguments, self._answer = name, arguments, answer
        self._projects = Projects(load_project(Path.cwd()))
        self.project = self._project_of(paths[-1]) if paths else self._projects.working
        self._policy = policy_of(self.project)
        self.deepstream: Path | None = None  # An nvinfer config, in place of the model's own.
        if arguments.build and "onnx" not in map(file_kind, paths):
            raise UsageError("--build applies to an ONNX file, and none is given.")

    def judge(self, model: str | None, events: Callable[[], Iterable[Event]]) -> Outcome:
        outcome = Evaluator(self._policy).evaluate(events, model)
        self._answer.add(self._name, outcome)
        return outcome

    def evaluate(self, folder: Path, model: str, events: Iterable[Event]) -> Outcome:
        """Return the outcome at the levels of a folder's own project, and do not report it."""
        return Evaluator(policy_of(self._projects.nearest(folder))).evaluate(lambda: events, model)

    def plans(self, path: Path) -> list[Path]:
        """Return a path for each plan of a wrapper that has several, and else the path itself."""
        models = [] if file_kind(path) == "snapshot" else self._models(path)
        if len(models) < 2:
            return [path]
        return [Path(os.path.relpath(model.path) + model.fragment) for model in models]

    def open(self, path: Path, flags: str | None) -> ModelSession:
        if len(plans := self.plans(path)) > 1:
            raise UsageError(f"{path} holds {len(plans)} plans. Name one, such as {plans[0]}.")
        options = Options(
            build=flags,
            plugins=tuple(plugin.absolute() for plugin in self._arguments.plugin),
            allow_host_code=self._arguments.allow_host_code,
            timeout=self._arguments.timeout,
        )
        model = complete(self._models(path)[0], options, to_run=False, deepstream=self.deepstream)
        return ModelSession(for_one_target(model), options)

    def snapshot_of(self, path: Path) -> Path:
        """Return the stored snapshot of the model in a file."""
        model = self._models(path)[0]
        model = dataclasses.replace(model, settings=model.project.settings.of_plan(model.name))
        return self.project.snapshot_path(for_one_target(model).snapshot_name)

    def _models(self, path: Path) -> list[Model]:
        return models_at(self._projects, path, "onnx" if file_kind(path) == "onnx" else "engine")

    def _project_of(self, path: Path) -> Project:
        """Return the project whose levels and waivers apply to a file."""
        if file_kind(path) == "snapshot":
            return self._projects.nearest(absolute(Path.cwd(), path).parent)
        return self._models(path)[0].project

    def contract(
        self, path: Path, flags: str | None, consumer: str | None = None
    ) -> tuple[str, Snapshot | None]:
        """Return the model's name, and its contract unless a finding says why not."""
        if file_kind(path) == "snapshot":
            name = (
                snapshots.model_name(path) if path.is_file() else "model"
            )  # A pipe's name is a number.
            try:
                with reading_snapshots():
                    return name, snapshots.read(path, str(path))
            except Blocked as blocked:
                self.judge(name, blocked.throw)
                return name, None

        def events() -> Events:
            yield from judge_prefix(path.name, session.file(), consumer=consumer)
            yield from judge_model(session)
            yield from wrapper.judge_files(session)
            session.contract()
            yield from wrapper.judge_loaded(session) if session.model.wrapped else ()

        with contextlib.closing(self.open(path, flags)) as session:
            stopped = self.judge(session.name, events).skipped
            return session.name, None if stopped else session.contract()


def judge_model(session: ModelSession) -> Events:
    """Judge an ONNX model's build. A command is content with the graph, and says so."""
    yield from build.judge_model(session)
    try:
        session.plan()
    except NotBuilt as blocked:
        yield NotVerified(f"whether the model builds. {blocked.finding.headline}")
