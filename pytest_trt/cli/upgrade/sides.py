"""The two engines that `--with` compares: today's, and the new TensorRT's."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.cli.upgrade.conversion import original_path
from pytest_trt.cli.upgrade.lines import is_strong, new_options
from pytest_trt.cli.upgrade.precisions import BITS, Typing, types_in
from pytest_trt.cli.upgrade.trials import Trials
from pytest_trt.facts.build import BuildOptions
from pytest_trt.facts.captured import Environment, FileFacts, Library
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.precision import Precision
from pytest_trt.facts.requests import Setup
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.files.onnx_graph import read_graph
from pytest_trt.recorder.inside.backups import signature
from pytest_trt.rules.build_settings import asked_in
from pytest_trt.rules.failures.load import judge_obstacle, same_release
from pytest_trt.rules.table import RULES
from pytest_trt.runtime import modules
from pytest_trt.selection.models import Model
from pytest_trt.session import ModelSession
from pytest_trt.session.command import last_engines, to_check
from pytest_trt.session.model_files import ModelFiles
from pytest_trt.settings.options import Options
from pytest_trt.settings.project import Target
from pytest_trt.trtexec import Line
from pytest_trt.worker.connection import WorkerConnection

# In the gate these say that nothing could be checked. Here they are the answer.
_BLOCKERS = ("build-options-invalid", "plugin-unloadable", "unsupported")


@dataclass(frozen=True)
class Installation:
    """One TensorRT, and the options of the sessions that use it."""

    options: Options
    library: Library
    environment: Environment

    @classmethod
    def started(cls, options: Options) -> Installation:
        setup = Setup((options.library,) if options.library else modules.candidates())
        show, python = options.show_progress, options.python
        connection = WorkerConnection(lambda: setup, options.timeout, show, python=python)
        try:
            found = connection.start()
        finally:
            connection.stop()
        if obstacle := found.gpu_obstacle or found.library_obstacle:
            finding = judge_obstacle(obstacle)
            if python:
                finding = replace(finding, message=f"With {python.executable}: {finding.message}")
            if obstacle.kind == "no-gpu":
                finding = replace(finding, remedy="With no GPU, use upgrade --to VERSION.")
            raise Blocked(finding)
        assert found.library is not None
        return cls(options, found.library, found)

    @property
    def is_strong(self) -> bool:
        return is_strong(self.library.version)

    def build(self, model: Model, trials: Trials) -> Model:
        """Run the model's command with this TensorRT."""
        trial = trials.run(model, python=self.options.python, gpu=self.environment.gpu)
        if trial.failure:
            raise Blocked(trial.failure)
        return trial.model

    def load(self, model: Model, resources: contextlib.ExitStack) -> ModelSession:
        if model.source == "onnx":  # Only then does the inspector tell the layers' types.
            model = with_options(model, replace(model.build, profiling_verbosity="DETAILED"))
        session = resources.enter_context(contextlib.closing(ModelSession(model, self.options)))
        try:
            session.loaded()
        finally:
            session.stop_worker()  # The other side's builder may need all of the GPU.
        return session


def with_options(model: Model, options: BuildOptions) -> Model:
    """A timing cache is a file of the project, and holds for one TensorRT."""
    flags = {name: on for name, on in options.flags.items() if name != "ERROR_ON_TIMING_CACHE_MISS"}
    options = replace(options, timing_cache=None, flags=flags)
    settings = replace(model.settings, tactics=None)
    return dataclasses.replace(model, line=Line(options), settings=settings)


def load_today(
    model: Model, today: Installation, trials: Trials, resources: contextlib.ExitStack
) -> ModelSession:
    """Return the first engine that loads, of those that can stand for today's."""
    candidates = _built_by_command(model, today, trials) if model.command else _built(model, today)
    failures: list[Finding] = []
    try:
        for candidate in candidates:
            try:
                return today.load(candidate, resources)
            except Blocked as blocked:
                failures.append(blocked.finding)
    except Blocked as blocked:
        failures.append(blocked.finding)
    cause = failures[-1]
    message = (
        f"There is no engine of today, with {today.library}, to compare with.\n{cause.message}"
    )
    raise Blocked(replace(cause, message=message))


def _built_by_command(model: Model, today: Installation, trials: Trials) -> Iterator[Model]:
    """The file comes first, since the script may have been changed for the new TensorRT."""
    if model.path.is_file():
        real = model.path.resolve()
        known = (each for each in last_engines(model.project) if each.signature == signature(real))
        written = next(known, None)
        found = to_check(model, written, stood_in=False) if written else model
        onnx = found.recorded and found.recorded.onnx
        found = found if onnx and Path(onnx).is_file() else model
        yield dataclasses.replace(found, command=None)
    yield today.build(model, trials)


def _built(model: Model, today: Installation) -> Iterator[Model]:
    """Once a model is converted, today's engine is still that of the original and the old flags."""
    files = ModelFiles(model)
    files.file()
    if model.source != "onnx" or today.is_strong or model.build.strongly_typed:
        yield model
        return
    original, options = _original(files), model.build
    if not options.precision_options:
        flags = options.flags | dict.fromkeys(_dropped(files, original), True)
        options = replace(options, flags=flags)
    flagged = with_options(model, options)
    # With no scales, only Q/DQ nodes make an INT8 or FP8 engine.
    needs_nodes = options.flags.get("FP8") or options.flags.get("INT8")
    if original and (options.calibration_cache or not needs_nodes or _is_quantized(original)):
        yield dataclasses.replace(flagged, path=original)
    yield flagged


def _is_quantized(onnx: Path) -> bool:
    return any(BITS[each] < 16 for each in types_in(onnx))


def _dropped(files: ModelFiles, original: Path | None) -> list[Precision]:
    """Return the flags that the line has lost, by the snapshot and by the model's types."""
    stored, typing = files.snapshot(), Typing.of(None, files.content(), True, {})
    recorded = stored.builder_config if stored else None
    if recorded is not None and not (asked_in(recorded) or original):  # It never had any.
        return []
    narrow: list[Precision] = [each for each in typing.nodes or () if each != "FP32"]
    has_half = typing.has_half and any(BITS[each] < 16 for each in narrow)
    return [*narrow, *(asked_in(recorded) or ["FP16"] * has_half)]


def _original(files: ModelFiles) -> Path | None:
    """Return the model that this one was converted from, if it has the name that we print."""
    original, graph = original_path(files.content()), files.graph()
    if original is None or graph is None or files.reference_onnx() not in (None, original):
        return None
    try:
        if read_graph(original).element_types == graph.element_types:
            return original
    except ValueError:
        return None
    # The conversion has changed the bindings' types. Today's may have had those already.
    options, stored = files.model.build, files.snapshot()
    formats = (*options.input_formats, *options.output_formats)
    is_narrow = formats or (stored and any(t.dtype in ("HALF", "BF16") for t in stored.tensors))
    return original if any(each.dtype for each in formats) or not is_narrow else None


def for_new(model: Model, today: ModelSession, new: Installation, trials: Trials) -> Model:
    """Return what the new TensorRT is to build or load."""
    if model.command:
        model = new.build(model, trials)
        _require_built_by(ModelFiles(model).file(), new.library)
    elif model.source == "engine" and (onnx := today.own_onnx()):
        model = as_rebuilt(model, onnx, today.bindings().contract)
    if model.source == "onnx":
        model = with_options(model, new_options(model, new.library.version))
    return dataclasses.replace(model, settings=replace(model.settings, target=Target()), fleet=())


def as_rebuilt(model: Model, onnx: Path, contract: Snapshot | None) -> Model:
    """Return an engine file's ONNX model, with the engine's profiles and declared precision."""
    inputs = [t for t in contract.inputs.values() if t.profiles] if contract else []
    count = contract.profile_count if contract and inputs else 0
    profiles = tuple({t.name: t.range(index) for t in inputs} for index in range(count))
    declared = str(model.settings.precision)
    flags = {declared: True} if declared in ("FP16", "BF16", "INT8") else {}
    rebuilt = dataclasses.replace(model, source="onnx", path=onnx, wrapped=None)
    return with_options(rebuilt, BuildOptions(profiles=profiles, flags=flags))


def _require_built_by(file: FileFacts, library: Library) -> None:
    if file.rtx != library.rtx or not same_release(file.tensorrt or "", library.version):
        raise Blocked(
            RULES["upgrade-unverified"].finding(
                f"The command has written {file}.",
                remedy="Let it build every time, with the `python` or `trtexec` on PATH.",
            )
        )


def as_blocker(finding: Finding, new: Installation) -> Finding:
    """Return why the new TensorRT gives no engine, as a finding about the model."""
    if finding.rule in _BLOCKERS:
        return RULES["upgrade-blocked"].finding(finding.message, log=finding.log)
    return replace(finding, message=f"With {new.library}: {finding.message}")
