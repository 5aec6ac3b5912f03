"""Run a model's `command` at most once in a run, and not at all if nothing has changed."""

from __future__ import annotations

import contextlib
import dataclasses
import fcntl
import functools
import glob
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from pytest_trt.catalog.api import full_version
from pytest_trt.facts.base import Record, UsageError
from pytest_trt.facts.captured import Environment
from pytest_trt.facts.commands import CommandReport, CommandRun, RecordedBuild, WrittenEngine
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.requests import Setup
from pytest_trt.facts.text import quote
from pytest_trt.files.atomic import write_atomically
from pytest_trt.files.cache import open_part, trim
from pytest_trt.files.git import work_tree
from pytest_trt.files.onnx_graph import weight_files
from pytest_trt.files.reading import file_digest
from pytest_trt.recorder.inside.backups import signature
from pytest_trt.recorder.running import BuildCommand
from pytest_trt.recorder.surroundings import RECORDING
from pytest_trt.rules.failures.build import judge_failed_build
from pytest_trt.rules.failures.command import judge_run
from pytest_trt.rules.failures.load import judge_obstacle
from pytest_trt.rules.table import RULES
from pytest_trt.runtime import modules
from pytest_trt.selection.models import Model
from pytest_trt.session.building import BUILD_SECONDS
from pytest_trt.session.engine_cache import size_limit
from pytest_trt.settings.options import Options, absolute
from pytest_trt.settings.project import Project
from pytest_trt.trtexec import Line
from pytest_trt.worker.connection import WorkerConnection
from pytest_trt.worker.gpu_lock import gpu_lock


class _Stored(Record, frozen=True):
    """`machine` and the digests of the `files` that went into a run decide whether it holds."""

    run_id: str
    machine: str
    files: dict[str, str]
    run: CommandRun


@dataclasses.dataclass(frozen=True)
class Made:
    """What a command has made of one model. `model` is the file that is to be checked."""

    model: Model
    run: CommandRun
    is_reused: bool

    def report(self) -> CommandReport:
        build, label = self.model.recorded, self.model.project.label
        names = {n: f"{label(Path(file))}:{line}" for n, (file, line) in self.run.names.items()}
        onnx = label(Path(build.onnx)) if build and build.onnx else None
        return CommandReport(onnx, self.model.builder_settings, dict(sorted(names.items())))


def make(model: Model, options: Options, show: Callable[[str], object], hides_gpu: bool) -> Made:
    if os.environ.get(RECORDING):
        raise UsageError("A model's `command` runs pytest-trt itself. Name only the build there.")
    project, settings = model.project, model.settings
    assert model.command is not None
    assert settings.engine is not None
    setup = Setup(modules.candidates() if settings.depends else (), hides_gpu=hides_gpu)
    environment = _environment(setup, options, show)
    version = None if environment.device else full_version(model.target.tensorrt)
    sharing = [each for each in project.settings.models.values() if each.command == model.command]
    engines = list(dict.fromkeys(each.engine for each in sharing if each.engine))
    command = BuildCommand(model.command, project.root, engines, version)
    machine, place = f"{environment.library} {environment.device!r}", _place(command)
    with alone_in(project) as lock:
        stored = _read(place)
        is_ours = bool(stored and stored.run_id == options.run_id)
        if not (stored and (is_ours or _holds(stored, machine, model))):
            depends = [pattern for each in sharing for pattern in each.depends]
            files = _digests(_inputs(command, depends)) if depends else {}
            shutil.rmtree(place, ignore_errors=True)
            with gpu_lock(environment.gpu).hold() if environment.gpu else contextlib.nullcontext():
                seconds = options.timeout or BUILD_SECONDS
                run = command.run(place.parent / "backups", place, lock, seconds, show)
            files = (_digests(_used(command, run)) | files) if depends else {}
            stored, is_ours = _Stored(options.run_id, machine, files, run), True
            write_atomically(place / "run.json", stored.to_json().encode(), private=True)
            trim(place.parent.parent, "*/*/*/*", size_limit())
    if not is_ours:
        show("the command is not run, since nothing that it depends on has changed")
    for pattern in (each for each in settings.depends if not _matches(project.root, each)):
        message = f"depends has {quote(pattern)}, which matches no file."
        raise Blocked(RULES["usage-error"].finding(message, remedy="Correct it, or take it out."))
    finding = judge_run(stored.run, settings.engine, has_target=bool(model.target.tensorrt))
    if finding and finding.rule != "gpu-missing":
        raise Blocked(finding)
    if finding:
        return Made(dataclasses.replace(model, unbuilt=True), stored.run, not is_ours)
    (written,) = stored.run.engines[settings.engine]
    if written.build and written.build.refusal:
        raise Blocked(judge_failed_build(written.build.refusal))
    return Made(to_check(model, written, stood_in=bool(version)), stored.run, not is_ours)


def last_engines(project: Project) -> Iterator[WrittenEngine]:
    """Yield the engines that the project's commands have last built on a GPU."""
    for text in {each.command for each in project.settings.models.values() if each.command}:
        if stored := _read(_place(BuildCommand(text, project.root, (), None))):
            yield from (each for written in stored.run.engines.values() for each in written)


def as_onnx(model: Model, build: RecordedBuild) -> Model:
    """Return the ONNX model of a recorded build, for us to build as the command did."""
    assert build.model is not None
    return dataclasses.replace(_with_build(model, build), source="onnx", path=Path(build.model))


def to_check(model: Model, written: WrittenEngine, *, stood_in: bool) -> Model:
    """With no GPU, the command's ONNX model and options stand for its engine."""
    build, model = written.build, dataclasses.replace(model, path=Path(written.path))
    if stood_in and build and build.model and build.settings is not None:
        return as_onnx(model, build)
    return dataclasses.replace(_with_build(model, build) if build else model, unbuilt=stood_in)


def _with_build(model: Model, build: RecordedBuild) -> Model:
    plugins = tuple(dict.fromkeys((*model.plugins, *map(Path, build.options.plugins))))
    line = Line(build.options, conflicts=build.conflicts, words=build.words)
    return dataclasses.replace(model, recorded=build, line=line, plugins=plugins)


def _environment(setup: Setup, options: Options, show: Callable[[str], object]) -> Environment:
    """Ask a worker whether there is a GPU. It is gone before the command needs that."""
    connection = WorkerConnection(lambda: setup, options.timeout, show)
    try:
        environment = connection.start()
    finally:
        connection.stop()
    if (obstacle := environment.gpu_obstacle) and obstacle.kind == "driver":
        raise Blocked(judge_obstacle(obstacle))
    return environment


@contextlib.contextmanager
def alone_in(project: Project) -> Iterator[int]:
    """Commands share a checkout's files, so they run one at a time."""
    descriptor = os.open(work_tree(project.root) or project.root, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


def _place(command: BuildCommand) -> Path:
    def short(text: object) -> str:
        return hashlib.sha256(os.fsencode(str(text))).hexdigest()[:16]

    part = open_part("commands")
    part = part if part and os.access(part, os.W_OK) else Path(_spare_folder().name)
    return part / short(command.root) / short((command.text, command.stands_in_for))


@functools.cache
def _spare_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="pytest-trt-")


def _read(place: Path) -> _Stored | None:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((place / "run.json").read_bytes(), type=_Stored)
    return None


def _holds(stored: _Stored, machine: str, model: Model) -> bool:
    """Return whether an earlier run built from the same files, and its engine is still there."""
    run, settings = stored.run, model.settings
    written = run.engines.get(settings.engine or "", ())
    if not (settings.depends and written and run.status == 0 and stored.machine == machine):
        return False
    if not run.stood_in_for and any(signature(Path(w.path)) != w.signature for w in written):
        return False
    command = BuildCommand(model.command or "", model.project.root, list(run.engines), None)
    paths = {*map(Path, stored.files), *_inputs(command, list(settings.depends))}
    return _digests(paths) == stored.files


def _inputs(command: BuildCommand, depends: list[str]) -> set[Path]:
    named = {path for pattern in depends for path in _matches(command.root, pattern)}
    return named - {path for each in command.engines for path in _matches(command.root, each)}


def _used(command: BuildCommand, run: CommandRun) -> set[Path]:
    """Return the files that the command names, those that it has run, and what was parsed."""
    written = [each for engines in run.engines.values() for each in engines]
    models = [Path(each.build.onnx) for each in written if each.build and each.build.onnx]
    words = re.findall(r"[^\s=;&|<>'\"]+", command.text)
    folders = {command.root, *filter(os.path.isdir, (command.root / word for word in words))}
    named = filter(os.path.isfile, (absolute(folder, word) for folder in folders for word in words))
    own = {*(path for path in named if path.is_relative_to(command.root)), *map(Path, run.sources)}
    weights = (file for model in models for file in weight_files(model))
    return {*models, *weights, *own} - {Path(each.path) for each in written}


def _matches(root: Path, pattern: str) -> list[Path]:
    pattern = glob.escape(pattern) if (root / pattern).exists() else os.path.expanduser(pattern)
    ways = (pattern, f"{pattern}/**")
    names = (name for way in ways for name in glob.glob(way, root_dir=root, recursive=True))
    paths = (absolute(root, name) for name in names if "__pycache__" not in name)
    return [path for path in paths if path.is_file()]


def _digests(paths: set[Path]) -> dict[str, str]:
    return {str(path): file_digest(path) for path in paths}
