"""`upgrade --to`: what stands between one model and a release. This needs no GPU."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pytest_trt.catalog import RELEASES, asked_for, listed, spelled
from pytest_trt.catalog.api import full_version
from pytest_trt.checks.buildable import blockers
from pytest_trt.cli.files import policy_of
from pytest_trt.cli.upgrade.api_names import judge_names, repeats
from pytest_trt.cli.upgrade.callers import judge_bindings, judge_leaving_8
from pytest_trt.cli.upgrade.conversion import converts_bindings, precision_lost
from pytest_trt.cli.upgrade.lines import (
    is_strong,
    new_options,
    new_words,
    once_for_the_line,
    with_refused_flags,
)
from pytest_trt.cli.upgrade.precisions import Typing, lost_precision
from pytest_trt.cli.upgrade.sides import as_rebuilt
from pytest_trt.cli.upgrade.trials import TrialRun, Trials
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.build import BuildOptions, Derived
from pytest_trt.facts.events import Event, Events, Note, NotVerified
from pytest_trt.facts.findings import Blocked, Finding, ModelReport, has_error
from pytest_trt.facts.precision import Precision
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import quote
from pytest_trt.gate.evaluator import Outcome
from pytest_trt.rules.build_settings import asked_in
from pytest_trt.rules.failures.load import same_release
from pytest_trt.rules.failures.stand_in import RTX_MAJOR
from pytest_trt.rules.table import RULES
from pytest_trt.rules.target.sharing import of_target
from pytest_trt.selection.models import Model
from pytest_trt.session import ModelSession
from pytest_trt.settings.options import Options
from pytest_trt.settings.project import Target
from pytest_trt.worker import protocol

_GAP, _LOST = RULES["upgrade-unverified"], "precision-lost"


def checked_version(text: str) -> str:
    with contextlib.suppress(msgspec.ValidationError):
        version = msgspec.convert({"tensorrt": text}, Target).tensorrt or ""
        wanted = asked_for(version)
        if (wanted >= RELEASES[0] and wanted[0] != 9) or wanted[0] == RTX_MAJOR:
            return version
    oldest, newest = spelled(RELEASES[0]), spelled(RELEASES[-1])
    raise UsageError(
        f"--to {quote(text)} is no TensorRT that pytest-trt can judge: those are {oldest}, 8.6, "
        f"and 10.0 or later. Write it as in --to {newest}."
    )


class Outlook:
    """The steps for one model. `_today` is its build as it is, and `_next` that for the release."""

    def __init__(self, model: Model, version: str, options: Options, trials: Trials) -> None:
        self._model, self._version, self._options, self._trials = model, version, options, trials
        self.id = f"{model.id} to TensorRT {version}"
        self._target = replace(model.target, tensorrt=version)
        self._resources = contextlib.ExitStack()
        self._given = self._today = self._next = self._open(model)
        self._kept: Precision | None = None  # What the printed conversion is for.
        self.can_go_on = False
        self.steps: dict[str, Callable[[], Events]] = {
            "build": self._build,
            "precisions": lambda: iter(self._precisions),
            "contract": self._contract,
        }

    def close(self) -> None:
        self._resources.close()

    def report(self, outcomes: Mapping[str, Outcome]) -> ModelReport:
        return ModelReport(self.id, self._model.title)

    def _open(self, model: Model) -> ModelSession:
        session = ModelSession(dataclasses.replace(model, command=None), self._options)
        return self._resources.enter_context(contextlib.closing(session))

    def _build(self) -> Events:
        wanted = asked_for(self._version)
        if wanted not in RELEASES and wanted[0] != RTX_MAJOR:
            yield NotVerified(
                f"what has changed from TensorRT {spelled(listed(wanted))} to {spelled(wanted)}, "
                "which is newer than pytest-trt's tables"
            )
        if self._model.command:
            yield from self._by_command()
        elif self._model.source == "engine":
            yield from self._of_engine()
        else:
            yield from self._blockers()

    def _blockers(self) -> Iterator[Finding | NotVerified]:
        session = self._next
        if session.model.no_line:
            raise Blocked(session.model.no_line)
        session.file()
        found = blockers(session, self._target)
        self.can_go_on = True
        # With a waiver of the loss, the flags that the release refuses are still a blocker.
        losses = [f for f in self._precisions if isinstance(f, Finding) and f.rule == _LOST]
        decided = policy_of(self._model.project).apply(self._model.name, losses)
        lost = losses[0] if has_error(decided) else None
        yield from once_for_the_line(found, session.model, self._version, lost)
        if not session.model.is_from_onnx:
            yield NotVerified("the layers, since the command does not build an ONNX model as it is")

    def _by_command(self) -> Events:
        """A script may ask TensorRT what it has, so names count only if it fails on the new one."""
        run = partial(self._trials.run, self._model)
        if self._target.major == RTX_MAJOR:
            message = "A command cannot be run for TensorRT-RTX with no GPU."
            raise Blocked(_GAP.finding(message, remedy="Use upgrade --with PYTHON."))
        new, old = run(stands_in_for=full_version(self._version)), None
        # If it does not run as its target either, it is written for an older release.
        for release in (self._model.target.tensorrt, *(("10", "8") if new.failure else ())):
            tried = run(stands_in_for=full_version(release))
            old = tried if old is None or not tried.failure else old
            if not tried.failure:
                break
        assert old is not None
        removed = list(judge_names(old.run, self._version, self._label)) if new.failure else []
        yield from removed
        others: list[Finding | NotVerified] = []
        if working := [trial for trial in (old, new) if not trial.failure]:
            self._today, self._next = (self._open(working[at].model) for at in (0, -1))
            others += self._blockers()
        yield from (each for each in others if not repeats(each, removed))
        said = (*removed, *others, *(self._precisions if working else ()))
        is_explained = has_error(each for each in said if isinstance(each, Finding))
        if new.failure and not (working and is_explained):
            raise Blocked(_why_not(new if working else old))
        if old.run.names or new.run.names:
            yield NotVerified("TensorRT's names in code that the command did not run")

    def _label(self, file: str) -> str:
        return self._model.project.label(self._trials.at_home(Path(file)))

    def _of_engine(self) -> Events:
        """A plan holds for one release, so all that counts is what it would be built from."""
        given, version = self._given, self._version
        file = None if self._model.unbuilt else given.file()
        if file and file.tensorrt and same_release(file.tensorrt, version):
            yield Note(f"it is {file}")
        elif onnx := given.own_onnx():
            self._today = self._next = self._open(as_rebuilt(self._model, onnx, given.snapshot()))
            yield from self._blockers()
            yield NotVerified(f"the flags that the engine is to be built with for {version}")
        else:
            what = f"This is {file}, which" if file else "The engine"
            yield _GAP.finding(
                f"{what} has to be built again for TensorRT {version}.\n"
                "Nothing tells what it is built from, so its flags and layers were not judged."
            )
            if (stored := given.snapshot()) and self._major_today() == 8 != self._target.major:
                yield from judge_leaving_8(stored)

    @cached_property
    def _precisions(self) -> list[Event]:
        return list(self._judge_precisions())

    def _judge_precisions(self) -> Events:
        today, new = self._today, self._next
        has_flags = today.model.build.precision_options
        old = _typing(today, is_strong(self._model.target.tensorrt or "10") and not has_flags)
        if not (old.asked or old.is_strong) and (stored := today.snapshot()):
            # The flags may have been taken out since, with no conversion.
            old = dataclasses.replace(old, asked=asked_in(stored.builder_config))
        now = _typing(new, is_strong(self._version))
        if not now.is_strong:
            return
        if now.nodes is None and old.asked:
            yield NotVerified(f"whether the network is still {old.asked[0]} with no flag for it")
        elif lost := lost_precision(old, now):
            self._kept = lost[0]
            line = new_words(today.model, self._version)
            finding = precision_lost(lost, today.model, new, line, self._trials.at_home)
            yield with_refused_flags(finding, today.model, self._version)
        elif now.precision == "FP32" and self._is_untold():
            yield _GAP.finding(
                f"The model is FP32, and so is its engine with TensorRT {self._version}.\n"
                "Today's engine file does not tell whether it is built for a narrower type.",
                remedy='Declare that in the model\'s settings, as in precision = "FP16".',
            )

    def _is_untold(self) -> bool:
        model, stored = self._model, self._today.snapshot()
        is_recorded = stored is not None and stored.builder_config is not None
        return model.is_engine_file and not model.settings.precision and not is_recorded

    def _contract(self) -> Events:
        today, new = self._today, self._next
        options = new_options(new.model, self._version)
        old = today.snapshot() or _derive(today, today.model.build, self._major_today())
        now = _derive(new, options, self._target.major)
        if old is None or now is None:
            yield NotVerified("the changes to the bindings, which the graph does not tell")
            return
        graph = new.graph() if self._kept else None
        converted = graph and self._kept and converts_bindings(today.model.build, graph, self._kept)
        for change in judge_bindings(old, now, floats_stay=bool(converted)):
            yield of_target(change, self._model.target.label) if self._model.fleet else change

    def _major_today(self) -> int | None:
        """An engine file tells its own release."""
        model = self._model
        has_file = model.is_engine_file and not model.unbuilt
        built_by = self._given.file().tensorrt if has_file else None
        return asked_for(built_by)[0] if built_by else model.target.major


def _why_not(trial: TrialRun) -> Finding:
    assert trial.failure is not None
    if trial.failure.rule == "gpu-missing":
        remedy = "Let it skip that step with no GPU, or use upgrade --with PYTHON."
        return _GAP.finding(trial.failure.message, remedy=remedy)
    return trial.failure


def _typing(session: ModelSession, strong: bool) -> Typing:
    onnx = session.own_onnx() if session.model.is_from_onnx else None
    return Typing.of(session.model.builder_settings, onnx, strong, {})


def _derive(session: ModelSession, options: BuildOptions, major: int | None) -> Snapshot | None:
    model = session.model
    found: object = model.recorded and model.recorded.network
    if model.is_from_onnx and (onnx := session.own_onnx()):
        request = protocol.Derive(onnx, options, major, has_plugins=True)
        found = session.cpu.ask(request, Derived, "reading the graph")
    if not isinstance(found, Derived):
        return None
    return replace(found.bindings.contract, output_order="known" if found.ordered else "unknown")
