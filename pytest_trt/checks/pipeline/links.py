"""`links`: each model of a pipeline takes all that the others give it, by their contracts."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from itertools import product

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


def check(subject: PipelineFiles) -> Events:
    contracts = {}
    for model in subject.files:
        contracts[model] = yield from _contracts(subject, model)
    # Each version of a model meets each version of the others.
    every = (dict(zip(contracts, each, strict=True)) for each in product(*contracts.values()))
    yield from distinct(event for each in every for event in judge_pipeline(subject.pipeline, each))


def _contracts(subject: PipelineFiles, model: str) -> Generator[Event, None, list[Snapshot]]:
    """Return the contracts of a model's files. Its snapshot stands in for what is not here."""
    label = subject.project.label(subject.project.snapshot_path(model))
    found, stored = list[Snapshot](), None
    for session in subject.served(model):
        with working_on(session):
            if stored := session.snapshot_in_place():
                label = session.label_in_place()
                break
            found.append(session.bindings().contract)
    if found and not stored:
        return list(dict.fromkeys(found))
    instead = f"so {label} was judged in its place"
    if stored:
        yield NotVerified(f"{quote(model)} itself: there is no GPU, {instead}")
        return [stored]
    if not (stored := stored_snapshot(subject.project, model)):
        message = f"{quote(model)} is not selected, and there is no {label} to judge instead."
        raise Blocked(RULES["snapshot-missing"].finding(message, remedy="Select it too."))
    yield subject.unselected(model, f"{quote(model)} itself: it is not selected, {instead}")
    return [stored]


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
