"""A pipeline's items. `links` judges its models' contracts, and `chain` runs one after another."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pytest_trt.checks.bindings.triton import for_another_gpu
from pytest_trt.checks.pipeline.links import judge_pipeline
from pytest_trt.facts.events import Event, Events, Note, NotVerified, Skipped
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.pipelines import Pipeline, PipelineLink
from pytest_trt.facts.snapshot import Point, Snapshot
from pytest_trt.facts.text import named_dims, names, quote
from pytest_trt.files import snapshots
from pytest_trt.rules.contract.link_names import resolve
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor, WrongResult
from pytest_trt.settings.project import Project

if TYPE_CHECKING:
    from pytest_trt.files.arrays import Arrays

LOOP_STEPS = 3


@dataclass(frozen=True)
class PipelineCheck:
    """`files` has the selected files of each of its models, which may be none."""

    pipeline: Pipeline
    project: Project
    files: Mapping[str, Sequence[ModelSession]]

    def links(self) -> Events:
        contracts = {}
        for model in self.files:
            contracts[model] = yield from self._contracts(model)
        # Each version of a model meets each version of the others.
        every = itertools.product(*contracts.values())
        judged = (
            judge_pipeline(self.pipeline, dict(zip(contracts, each, strict=True))) for each in every
        )
        yield from _distinct(itertools.chain.from_iterable(judged))

    def chain(self) -> Events:
        if absent := [model for model, files in self.files.items() if not files]:
            yield Skipped(f"running the chain needs {names(absent)} to be selected too")
            return
        # Each version of a model runs at least once.
        served = {model: self._served(model) for model in self.files}
        turns = (
            {model: files[turn % len(files)] for model, files in served.items()}
            for turn in range(max(map(len, served.values())))
        )
        yield from _distinct(itertools.chain.from_iterable(map(self._run_through, turns)))

    def _run_through(self, sessions: Mapping[str, ModelSession]) -> Events:
        contracts = {}
        for model, session in sessions.items():
            with _working_on(session):
                contracts[model] = ModelExecutor(session).require_runnable()
        judged = judge_pipeline(self.pipeline, contracts)
        if broken := [e for e in judged if isinstance(e, Finding) and e.level == "error"]:
            raise Blocked(*broken)
        pairs = resolve(self.pipeline.parsed(), contracts)[0]
        # Each model has its turn at the GPU once, so that they need not fit there together.
        starts: dict[Point, dict[str, Arrays]] = {"min": {}, "opt": {}}
        for model, session in sessions.items():
            into = [pair for pair in pairs if pair.consumer == model]
            with _working_on(session):
                for point, outputs in starts.items():
                    if (result := (yield from _run(session, into, outputs, point))) is None:
                        return
                    outputs[model] = result
        yield Note(f"ran {names(sessions)}, from the min and the opt shapes")

    def _served(self, model: str) -> Sequence[ModelSession]:
        """Return a model's files, without those that Triton keeps for other GPUs."""
        files = self.files[model]
        return [file for file in files if not for_another_gpu(file)] or files

    def _contracts(self, model: str) -> Generator[Event, None, list[Snapshot]]:
        """Return the contracts of a model's files. Its snapshot stands in for what is not here."""
        found, why = list[Snapshot](), "it is not selected"
        try:
            for session in self._served(model):
                with _working_on(session):
                    found.append(session.bindings().contract)
        except Blocked as blocked:
            optional = blocked.finding.rule == "gpu-missing" and session.options.gpu_optional
            if not optional or not session.snapshot_path.exists():
                raise
            found, why = [], "there is no GPU"
        if found:
            return list(dict.fromkeys(found))
        path = self.project.snapshot_path(model)
        label = self.project.label(path)
        try:
            stored = snapshots.read(path, label)
        except snapshots.SnapshotError as error:
            raise Blocked(RULES["snapshot-invalid"].finding(str(error))) from None
        if stored is None:
            message = f"{quote(model)} is not selected, and there is no {label} to judge instead."
            raise Blocked(RULES["snapshot-missing"].finding(message, remedy="Select it too."))
        yield NotVerified(f"{quote(model)} itself: {why}, so {label} was judged in its place")
        return [stored]


def _distinct(events: Iterable[Event]) -> Events:
    """Leave out what another version of a model has said already."""
    seen = set()
    for event in events:
        if (text := repr(event)) not in seen:  # A finding's witness cannot be hashed.
            seen.add(text)
            yield event


@contextlib.contextmanager
def _working_on(session: ModelSession) -> Iterator[None]:
    """Whatever stops a model here is that model's fault, which its own checks may have reported."""
    try:
        yield
    except Blocked as blocked:
        blocked.owner = session.name, session.model.id
        raise
    finally:
        session.stop_worker()


def _run(
    session: ModelSession,
    links: Sequence[PipelineLink],
    outputs: Mapping[str, Arrays],
    point: Point,
) -> Generator[Event, None, Arrays | None]:
    """Run a model on the earlier ones' `outputs`, and then on its own. Return its first outputs."""
    from pytest_trt.checks.pipeline.feeding import feed_with, linked_shapes  # It needs NumPy.

    executor, results = ModelExecutor(session, session.settings.kernels), list["Arrays"]()
    linked = {x.input: outputs[x.producer][x.output] for x in links if x.producer in outputs}
    loop = [link for link in links if link.producer == session.name]
    for step in range(LOOP_STEPS if loop else 1):
        given = linked_shapes(session, linked)
        if not session.bindings().contract.profiles_accepting(given):
            if step > (point == "min"):  # `links` says how many steps fit, which is 2 or more.
                break
            message = f"{quote(session.name)} is given {named_dims(given)}, which no profile takes."
            yield RULES["link-broken"].finding(message, witness=given)
            return None
        if (feed := feed_with(executor, linked, point)) is None:
            yield Skipped(
                f"no other inputs of {quote(session.name)} were found to suit {named_dims(given)}"
            )
            return None
        try:
            results.append(feed.run(executor))
        except WrongResult as wrong:
            raise Blocked(*(_in_chain(finding, linked) for finding in wrong.findings)) from None
        linked |= {link.input: results[-1][link.output] for link in loop}
    return results[0]


def _in_chain(finding: Finding, linked: Arrays) -> Finding:
    if not linked:
        return finding
    remedy = "Make the models before it give shapes that suit each other."
    return replace(
        finding,
        message=f"{finding.message}\nThe pipeline supplied {names(linked)}.",
        remedy=remedy if finding.rule == "not-ready" else finding.remedy,
    )
