"""Judge the ensembles that run a model, with all the other models that they need."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.consumers.source import ConfigError
from pytest_trt.consumers.triton.completion import Completion
from pytest_trt.consumers.triton.config import Config, Document, Transactions
from pytest_trt.consumers.triton.data_files import judge_data_files, server_files
from pytest_trt.consumers.triton.ensemble import RULE, EnsembleCheck, Member
from pytest_trt.consumers.triton.entries import string
from pytest_trt.consumers.triton.judge import judge_engine
from pytest_trt.consumers.triton.member import member_faults
from pytest_trt.consumers.triton.names import AFTER_LOADING, UNVERIFIED
from pytest_trt.consumers.triton.neighbours import Neighbours
from pytest_trt.consumers.triton.repository import ModelFolder, plans
from pytest_trt.consumers.triton.settings import judge_settings
from pytest_trt.consumers.triton.wiring import STEPS
from pytest_trt.facts.events import NotVerified
from pytest_trt.facts.findings import Finding, GapRule
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import nearest, quote
from pytest_trt.rules.contract.links import Stage
from pytest_trt.rules.table import RULES

_Events = Iterator[Finding | NotVerified]


@dataclass
class Pipelines:
    """`engine_in` and `is_checked` take another model's folder, as those of `Triton` do."""

    ours: ModelFolder
    engine: Snapshot
    neighbours: Neighbours
    auto_complete: bool
    engine_in: Callable[[Path], Snapshot | None]
    is_checked: Callable[[Path], bool]
    _members: dict[str, Member] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._name = self.ours.folder.name
        # Repositories are often committed without plans, and Git keeps no empty version folder.
        self._deployed = bool(plans(self.ours.folder))
        self._engines: dict[str, Snapshot | None] = {self._name: self.engine}

    def events(self) -> _Events:
        yield from self.neighbours.unreadable(self._name)
        needed = self.neighbours.users_of(self._name)
        seen = {self._name, *needed}
        for name in needed:
            model = self.neighbours.get(name)
            if isinstance(model, ConfigError):
                yield model.finding
                continue
            yield from self._model(model)
            for index, step in enumerate(model.document.config.steps):
                if step.model_name in self.neighbours.names and step.model_name not in seen:
                    seen.add(step.model_name)
                    needed.append(step.model_name)
                elif step.model_name and step.model_name not in seen:
                    yield self._missing(model.document, index)
        for name, ensemble in self.neighbours.ensembles.items():
            yield from () if name in seen else self._renamed(ensemble.document)

    def _model(self, model: ModelFolder) -> _Events:
        """Judge an ensemble, or a model that one runs."""
        if self.is_checked(model.folder):
            return
        name, document = model.folder.name, model.document
        yield from document.notes
        yield from server_files(model)
        for event in (*self._config(model), *self._layout(model)):
            if isinstance(event, NotVerified) or isinstance(RULES[event.rule], GapRule):
                yield event
            elif event.level == "error" and event.rule not in AFTER_LOADING:
                why = f"\nAn ensemble does not load without {quote(name)}."
                message = event.message + ("" if document.config.is_ensemble else why)
                yield replace(event, rule=RULE, message=message, tensor=None)
        if document.config.is_ensemble:
            yield from EnsembleCheck(document, self._member, self._name, self._deployed).events()
            if name in self._below(document.config):
                message = f"{quote(name)} runs itself, directly or through another ensemble."
                yield document.source.finding(RULE, STEPS, message, "Take that step out.")

    def _config(self, model: ModelFolder) -> _Events:
        document, engine = model.document, self._engine(model)
        if engine or model.is_tensorrt:
            yield from judge_settings(document)
            if engine:
                yield from judge_engine(document, engine, auto_complete=self.auto_complete)
            else:
                name = quote(model.folder.name)
                message = f"an ensemble runs {name}, which has no snapshot to check this config by."
                remedy = (
                    f"Add {name} to `models`, with this config as its `triton`. "
                    "Then run pytest --trt --trt-update, and commit the snapshot."
                )
                yield document.source.finding(UNVERIFIED, (), message, remedy)
            return
        auto_complete = self.auto_complete and not document.config.is_ensemble
        for fault in member_faults(document.config, auto_complete=auto_complete):
            yield document.source.finding(RULE, *fault)

    def _layout(self, model: ModelFolder) -> _Events:
        yield from model.judge_name()
        yield from judge_data_files(model, deployed=self._deployed)
        if model.is_tensorrt and plans(model.folder):
            yield from model.judge_files(None, auto_complete=self.auto_complete)
        elif (
            self._deployed
            or model.has_misnamed_versions
            or model.document.config.version_policy.is_empty
        ):
            yield from model.judge_versions(auto_complete=self.auto_complete)

    def _engine(self, model: ModelFolder) -> Snapshot | None:
        name, config = model.folder.name, model.document.config
        if name not in self._engines:
            other = config.is_for_another_backend or config.is_ensemble
            self._engines[name] = None if other else self.engine_in(model.folder)
        return self._engines[name]

    def _folder(self, name: str) -> ModelFolder | None:
        if name == self._name:
            return self.ours
        model = self.neighbours.get(name) if name in self.neighbours.names else None
        return model if isinstance(model, ModelFolder) else None

    def _member(self, name: str) -> Member | None:
        if name not in self._members and (model := self._folder(name)):
            config, engine = model.document.config, self._engine(model)
            stage = None
            if engine:
                completion = Completion(model.document, engine, auto_complete=self.auto_complete)
                config, stage = completion.config, Stage(name, engine, completion.profiles)
            elif config.is_ensemble:  # It is decoupled if any model below it is.
                below = filter(None, map(self._folder, self._below(config)))
                decoupled = any(m.document.config.model_transaction_policy.decoupled for m in below)
                config = replace(config, model_transaction_policy=Transactions(decoupled))
            complete = bool(engine) or config.is_ensemble or not self.auto_complete
            self._members[name] = Member(config, model.versions, complete, stage, model.is_tensorrt)
        return self._members.get(name)

    def _below(self, config: Config) -> set[str]:
        """Return the models that an ensemble runs, also through other ensembles."""
        found: set[str] = set()
        steps = list(config.steps)
        for step in steps:
            if step.model_name not in found and (model := self._folder(step.model_name)):
                steps += model.document.config.steps
            found.add(step.model_name)
        return found

    def _missing(self, ensemble: Document, index: int) -> Finding:
        name = ensemble.config.steps[index].model_name
        return ensemble.source.finding(
            "triton-step-missing",
            (*STEPS, index, "model_name"),
            f"the step runs {quote(name)}, which is not in this repository.",
            f"{nearest(name, sorted(self.neighbours.names))} "
            "If the server has it in another repository, lower this rule's level.",
        )

    def _renamed(self, ensemble: Document) -> Iterator[Finding]:
        """Yield the steps that have our model's inputs, and run a model that is not there."""
        ours = self._member(self._name)
        for index, step in enumerate(ensemble.config.steps):
            fits = ours and step.input_map.keys() == ours.entries["input"].keys()
            if fits and step.model_name not in self.neighbours.names:
                found = self._missing(ensemble, index)
                yield replace(
                    found,
                    message=f"{found.message} It has the inputs of {quote(self._name)}.",
                    remedy=f"Write model_name: {string(self._name)}, unless another repository "
                    "has the model. Then lower this rule's level.",
                )
