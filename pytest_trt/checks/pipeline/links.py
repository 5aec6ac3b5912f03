"""`links`: each model of a pipeline takes all that the others give it, by their contracts."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product

from pytest_trt.checks.pipeline import PipelineFiles, distinct, working_on
from pytest_trt.checks.pipeline.loops import Loop
from pytest_trt.facts.events import Event, Events, Note, NotVerified
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.pipelines import Pipeline
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import count, names, quote
from pytest_trt.rules.contract.link_names import resolve
from pytest_trt.rules.contract.links import Handover, Stage, handovers, has_finding
from pytest_trt.rules.table import RULES
from pytest_trt.session.model_files import stored_snapshot
from pytest_trt.settings.targets import snapshot_name

_Contract = tuple[str, Snapshot]  # With the release of the target that it is for.


def check(subject: PipelineFiles) -> Events:
    contracts = {}
    for model in subject.files:
        contracts[model] = yield from _contracts(subject, model)
    # Each version of a model meets each version of the others.
    meeting = (each for each in product(*contracts.values()) if _can_meet(contracts, each))
    every = (
        {name: one for name, (_, one) in zip(contracts, each, strict=True)} for each in meeting
    )
    yield from distinct(event for each in every for event in judge_pipeline(subject.pipeline, each))


def _can_meet(contracts: Mapping[str, Sequence[_Contract]], chosen: Sequence[_Contract]) -> bool:
    """Two models that are both on a release meet there, and not across releases."""
    has = [{release for release, _ in each} - {""} for each in contracts.values()]
    pairs = combinations(zip((release for release, _ in chosen), has, strict=True), 2)
    return all(a == b or not (a in of_b or b in of_a) for (a, of_a), (b, of_b) in pairs)


def _contracts(subject: PipelineFiles, model: str) -> Generator[Event, None, list[_Contract]]:
    """Return the contracts of a model's files. Its snapshots stand in for what is not here."""
    project, found = subject.project, list[_Contract]()
    for session in subject.served(model):
        with working_on(session):
            if stored := session.snapshot_in_place():
                instead = f"so {session.label_in_place()} was judged in its place"
                yield NotVerified(f"{quote(model)} itself: there is no GPU, {instead}")
            contract = (session.model.target.release, stored or session.bindings().contract)
            found += [] if contract in found else [contract]
    if found:
        return found
    label = project.label(project.snapshot_path(model))
    targets = project.settings.of_plan(model).targets
    for target in targets:
        stem = snapshot_name(model, target, targets, lambda s: project.snapshot_path(s).exists())
        if not (stored := stored_snapshot(project, stem)):
            message = f"{quote(model)} is not selected, and there is no {label} to judge instead."
            raise Blocked(RULES["snapshot-missing"].finding(message, remedy="Select it too."))
        found.append((target.release, stored))
    instead = f"so {label} was judged in its place"
    yield subject.unselected(model, f"{quote(model)} itself: it is not selected, {instead}")
    return found


def judge_pipeline(pipeline: Pipeline, contracts: Mapping[str, Snapshot]) -> Events:
    pairs, loose = resolve(pipeline.parsed(), contracts)
    yield from loose
    yield Note(count(len(pairs), "linked tensor"))
    every = list(handovers(pairs, {name: Stage(name, one) for name, one in contracts.items()}))
    for each in every:
        if each.producer is not each.consumer:
            yield from each.judge()
        elif has_finding(types := list(each.judge_types())):
            yield from types
        else:
            others = [o for o in every if o.consumer is each.consumer and o is not each]
            yield from (*types, *Loop(each, others).judge(pipeline.steps))
    for name in contracts:
        yield from _from_several([e for e in every if e.producer.name != name == e.consumer.name])


def _from_several(given: Sequence[Handover]) -> Events:
    """Contracts do not tell which shapes of different models meet in one request."""
    if len(given) < 2 or has_finding(event for each in given for event in each.judge()):
        return
    consumer = given[0].consumer
    for profile in consumer.profiles:
        alone = (replace(each, consumer=replace(consumer, only=[profile])) for each in given)
        if not has_finding(event for each in alone for event in each.judge_shapes()):
            return
    producers = names([each.producer.name for each in given])
    yield NotVerified(f"whether one profile of {consumer} takes what {producers} give together")
