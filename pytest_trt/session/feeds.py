"""The inputs of the checks that look at outputs: from samples, a hook, ranges or our own values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pytest_trt.facts.captured import InputFacts
from pytest_trt.facts.snapshot import POINTS, Point, Shapes
from pytest_trt.facts.text import named_dims
from pytest_trt.files.arrays import Arrays, digest
from pytest_trt.runtime import input_arrays
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor

__tracebackhide__ = True


@dataclass(frozen=True)
class Feed:
    """The inputs of one run."""

    name: str  # As in the ids of the `run` checks. Empty for any other shape.
    profile: int
    arrays: Arrays
    facts: tuple[InputFacts, ...]

    @property
    def shapes(self) -> Shapes:
        return {given.name: given.sizes for given in self.facts}

    def run(self, executor: ModelExecutor, *, guard: bool = False) -> Arrays:
        return executor.outputs(self.profile, self.arrays, self.facts, guard=guard)

    def with_other_values(self) -> Feed | None:
        """Return the same values in other places, unless they are someone's indices or lengths."""
        shifted = {
            given.name: np.roll(array, 1, axis=-1)
            for given in self.facts
            if (array := self.arrays[given.name]).ndim
            and ("float" in array.dtype.name or given.origin in ("generated", "range"))
        }
        other = Feed("", self.profile, self.arrays | shifted, self.facts)
        return None if digest(other.arrays) == digest(self.arrays) else other

    def __str__(self) -> str:
        return f"profile {self.profile}, with {named_dims(self.shapes) or 'no inputs'}"


def feed_of(
    session: ModelSession, profile: int, shapes: Shapes, name: str = "", sample: str = ""
) -> Feed:
    """Return inputs of these sizes, from the named sample or else from the closest."""
    bindings, supplied = session.bindings(), ModelExecutor(session).supplied(profile, shapes)
    samples = (_sample(session, each) for each in ([sample] if sample else session.model.samples))
    closest = input_arrays.closest(bindings, samples, shapes)
    ranges = session.settings.inputs
    return Feed(
        name, profile, *input_arrays.assemble(bindings, profile, shapes, closest, ranges, supplied)
    )


def feed_at(session: ModelSession, profile: int, point: Point) -> Feed:
    shapes = session.bindings().contract.request_at(profile, point)
    return feed_of(session, profile, shapes, f"profile{profile}-{point}")


def feeds(session: ModelSession, points: Sequence[Point] = POINTS) -> Iterator[Feed]:
    """Yield each sample as it is, and each distinct one of every profile's `points`."""
    bindings, ranges = session.bindings(), session.settings.inputs
    for name in session.model.samples:
        sample = _sample(session, name)
        profile = input_arrays.profile_for(bindings, sample, name)
        made = input_arrays.assemble(bindings, profile, None, sample, ranges, {})
        yield Feed(f"sample-{name}", profile, *made)
    for profile in range(bindings.profile_count):
        distinct = {str(bindings.contract.request_at(profile, p)): p for p in points[::-1]}
        yield from (feed_at(session, profile, p) for p in points if p in distinct.values())


def _sample(session: ModelSession, name: str) -> Arrays:
    sample = session.model.samples[name]
    return (
        sample if isinstance(sample, dict) else input_arrays.read_sample(sample, session.bindings())
    )
