"""Run one model of a pipeline on what the models before it gave."""

from __future__ import annotations

import itertools

from pytest_trt.facts.captured import InputFacts
from pytest_trt.facts.snapshot import Point, Shapes
from pytest_trt.files.arrays import Arrays
from pytest_trt.rules.contract.requests import MAX_PROBES, requests_around
from pytest_trt.runtime.input_arrays import sizes_of
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import Feed, feed_of


def linked_shapes(session: ModelSession, linked: Arrays) -> Shapes:
    return {
        t.name: sizes_of(t, linked[t.name]) for t in session.bindings().inputs if t.name in linked
    }


def feed_with(executor: ModelExecutor, linked: Arrays, point: Point) -> Feed | None:
    """Return these inputs, and made ones to suit them. None if TensorRT takes no such request.

    A model that nothing feeds runs at the `point` of its first profile.
    """
    session = executor.session
    contract, given = session.bindings().contract, linked_shapes(session, linked)
    for profile in contract.profiles_accepting(given):
        if not linked:
            return _feed(session, profile, contract.request_at(profile, point), linked)
        requests = list(itertools.islice(requests_around(contract, profile, given), MAX_PROBES))
        for shapes in requests:
            if len(requests) == 1 or executor.takes(profile, shapes):
                return _feed(session, profile, shapes, linked)
    return None


def _feed(session: ModelSession, profile: int, shapes: Shapes, linked: Arrays) -> Feed:
    made = feed_of(session, profile, shapes)
    facts = (InputFacts(f.name, f.sizes, "link") if f.name in linked else f for f in made.facts)
    return Feed("", profile, made.arrays | linked, tuple(facts))
