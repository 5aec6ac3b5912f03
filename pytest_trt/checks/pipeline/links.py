"""Judge the links of a pipeline from its models' contracts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pytest_trt.checks.pipeline.loops import Loop
from pytest_trt.facts.events import Events, Note, NotVerified
from pytest_trt.facts.pipelines import Pipeline
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import count, names
from pytest_trt.rules.contract.link_names import resolve
from pytest_trt.rules.contract.links import Handover, Stage, handovers, has_finding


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
