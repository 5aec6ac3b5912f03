"""`upgrade --with`: build one model with both TensorRTs, and compare the engines."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.cli.upgrade import sides
from pytest_trt.cli.upgrade.answers import judge_answers
from pytest_trt.cli.upgrade.conversion import precision_lost
from pytest_trt.cli.upgrade.costs import judge_costs
from pytest_trt.cli.upgrade.lines import judge_change
from pytest_trt.cli.upgrade.precisions import Mix, Typing, lost_precision
from pytest_trt.cli.upgrade.trials import Trials
from pytest_trt.facts.costs import amount
from pytest_trt.facts.events import Events, Note, NotVerified
from pytest_trt.facts.findings import Blocked, Finding, ModelReport, UpgradeRow
from pytest_trt.facts.precision import PRECISIONS, Precision
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import count, names, quote
from pytest_trt.gate.evaluator import Outcome
from pytest_trt.rules import budget
from pytest_trt.rules.build_settings import asked_in
from pytest_trt.rules.contract.changes import compare, unverified
from pytest_trt.rules.table import RULES
from pytest_trt.selection.models import Model
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.model_files import ModelFiles

_NOT_TOLD = "not told"


class Proof:
    """The steps for one model. The later ones need the first."""

    today: ModelSession
    new: ModelSession

    def __init__(
        self, model: Model, old: sides.Installation, new: sides.Installation, trials: Trials
    ) -> None:
        self._model, self._old, self._new, self._trials = model, old, new, trials
        self._resources = contextlib.ExitStack()
        self.can_go_on = False
        self.steps: dict[str, Callable[[], Events]] = {
            "build": self._build,
            "contract": self._contract,
            "precisions": self._precisions,
            "answers": lambda: judge_answers(self.today, self.new, self._typings[0].precision),
            "costs": lambda: judge_costs(self.today, self.new),
        }

    def close(self) -> None:
        self._resources.close()

    def _build(self) -> Events:
        model, new = self._model, self._new
        if self._old.library == new.library:
            remedy = "Name the Python of an environment with the new TensorRT."
            message = f"Both environments have {new.library}, so no upgrade is tried."
            yield RULES["upgrade-unverified"].finding(message, remedy=remedy)
        self.today = sides.load_today(model, self._old, self._trials, self._resources)
        try:
            built = sides.for_new(model, self.today, new, self._trials)
            self.new = new.load(built, self._resources)
        except Blocked as blocked:
            raise Blocked(*(sides.as_blocker(each, new) for each in blocked.findings)) from None
        self.can_go_on = True
        if model.source == "engine" and built.source == "onnx":
            yield NotVerified("the engine's own build flags. Only its profiles were taken over")
        yield from filter(None, [judge_change(model, new.library.version)])
        yield from self._judge_origin()

    def _judge_origin(self) -> Events:
        """If both engines come from a converted model, only a `reference` checks the conversion."""
        today, model = self.today.model, self._model
        has_gained_flags = today.build.precision_options and not model.build.precision_options
        if model.source != "onnx" or today.path != model.path or not has_gained_flags:
            return
        if self.new.reference_onnx() or self._typings[1].precision == "FP32":
            return
        if (stored := self.today.snapshot()) and asked_in(stored.builder_config):
            yield RULES["upgrade-unverified"].finding(
                "Both engines come from the converted model, so nothing checks the conversion.",
                remedy="Name the model that it was converted from with `reference`.",
            )
        else:
            yield NotVerified("any conversion of the model, since it has no `reference`")

    def _contract(self) -> Events:
        old, new = _bindings_of(self.today), _bindings_of(self.new)
        changes = compare(old, new)
        remedy = "Change the callers together with the engine, and then waive this."
        yield from (replace(change, remedy=remedy) for change in changes)
        yield from map(NotVerified, unverified(old, new))
        yield Note(names(dict.fromkeys(each.rule for each in changes)) if changes else "the same")

    @cached_property
    def _typings(self) -> tuple[Typing, Typing]:
        def of(session: ModelSession, installation: sides.Installation) -> Typing:
            model, layers = session.model, ModelExecutor(session).precisions().layers
            onnx = session.own_onnx() if model.is_from_onnx or installation.is_strong else None
            return Typing.of(model.builder_settings, onnx, installation.is_strong, layers)

        today, new = of(self.today, self._old), of(self.new, self._new)
        if self.today.model.builder_settings is None:  # An engine file does not tell its flags.
            stored, declared = self.today.snapshot(), self.today.settings.precision
            recorded = stored.builder_config if stored else None
            asked = asked_in(recorded) or asked_in(self.new.model.builder_settings)
            if declared or (recorded is not None and not asked):
                asked = [declared or "FP32"]
            today = dataclasses.replace(today, asked=asked)
        return today, new

    def _precisions(self) -> Events:
        today, new = self._typings
        if lost := lost_precision(today, new):
            yield self._lost(lost)
        elif self.new.model.path == self.today.model.path and self.new.model.source == "engine":
            yield Note("the same file")
        elif today.precision is None and new.precision in (None, "FP32"):
            yield RULES["upgrade-unverified"].finding(
                "Today's engine does not tell its precision, so a loss of it would not show.",
                remedy='Declare it in the model\'s settings, as in precision = "FP16".',
            )
        elif new.precision is None and today.precision != "FP32":
            yield RULES["upgrade-unverified"].finding(
                f"Today's engine is {today.precision}, and the new one shows no such layer.",
                remedy="Build it with detailed profiling verbosity, or from a plain ONNX model.",
            )
        if today.layers and new.layers:
            limits = self.new.settings.budget
            figures = budget.precision_figures(self._model.id, limits, new.layers, today.layers)
            yield from budget.judge_figures(figures)
        elif self.new.settings.budget.precisions:
            yield NotVerified("the budget for precisions, since an engine does not tell its layers")

    def _lost(self, lost: tuple[Precision, str]) -> Finding:
        if self._typings[1].is_strong and self.new.model.is_from_onnx:
            today = self._model if self._model.source == "onnx" else self.today.model
            # The flags stay until the switch, since today's engine needs them.
            return precision_lost(lost, today, self.new, today.line.words, self._trials.at_home)
        remedy = f"Build it for {lost[0]}. For an `engine` with `onnx`, declare its `precision`."
        return RULES["precision-lost"].finding(lost[1], remedy=remedy)

    def _onnx_of(self, files: ModelFiles) -> Path | None:
        path = files.own_onnx() if files.model.is_from_onnx else None
        return path and self._trials.at_home(path)

    def report(self, outcomes: Mapping[str, Outcome]) -> ModelReport:
        if not self.can_go_on:
            return ModelReport(self._model.id, self._model.title)
        report = replace(self.new.report(), name=self._model.title)
        return replace(
            report, snapshot=_bindings_of(self.today), upgrade=tuple(self._rows(outcomes))
        )

    def _rows(self, outcomes: Mapping[str, Outcome]) -> Iterator[UpgradeRow]:
        def result(step: str) -> str:
            errors = (f.rule for f in outcomes[step].findings if f.level == "error" or f.waived)
            return ", ".join(dict.fromkeys(errors)) or outcomes[step].note or "not compared"

        yield UpgradeRow("TensorRT", str(self._old.library), str(self._new.library))
        yield UpgradeRow("built from", self._origin(self.today), self._origin(self.new))
        yield UpgradeRow("contract", str(self.today.bindings().contract), result("contract"))
        yield UpgradeRow("answers", "", result("answers").partition(",")[0])
        if "_typings" in vars(self):
            yield from precision_rows(*self._typings)
        for figure in outcomes["costs"].measurements:
            was, now = figure.baseline, amount(figure.value, figure.unit)
            growth = f" ({figure.value / was - 1:+.0%})" if was else ""
            title = figure.title if self.new.bindings().profile_count > 1 else figure.metric
            yield UpgradeRow(title, "" if was is None else amount(was, figure.unit), now + growth)

    def _origin(self, session: ModelSession) -> str:
        model = session.model
        source = self._onnx_of(session) or self._model.path
        flags = asked_in(model.builder_settings)
        return quote(model.project.label(source)) + (f" with {names(flags)}" if flags else "")


def _bindings_of(session: ModelSession) -> Snapshot:
    return session.model.claims.in_order(session.bindings().contract)


def precision_rows(*both: Typing) -> Iterator[UpgradeRow]:
    """Yield the share of the engine's layers in each type and, where that decides, the model's."""

    def rows(noun: str, mixes: Sequence[Mix | None], absent: str) -> Iterator[UpgradeRow]:
        for name in (name for name in PRECISIONS if any(name in (mix or ()) for mix in mixes)):
            cells = (_share(mix, name, noun) if mix else absent for mix in mixes)
            yield UpgradeRow(f"{name} {noun}s", *cells)

    yield UpgradeRow("precision", *(each.precision or _NOT_TOLD for each in both))
    yield from rows("layer", [each.layers for each in both], _NOT_TOLD)
    yield from rows("node", [each.nodes if each.is_strong else None for each in both], "")


def _share(mix: Mix, name: Precision, noun: str) -> str:
    total = sum(mix.values())
    return f"{mix.get(name, 0) / total:.0%} of {count(total, noun)}"
