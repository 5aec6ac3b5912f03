"""The inputs of the checks that look at outputs: from samples, a hook, ranges or chosen values."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.captured import InputFacts
from pytest_trt.facts.events import Event
from pytest_trt.facts.requests import PackedArray, ValueRange
from pytest_trt.facts.snapshot import POINTS, Point, Shapes
from pytest_trt.facts.text import named_dims
from pytest_trt.facts.values import Values
from pytest_trt.files.arrays import Arrays, digest
from pytest_trt.inputs.arrays import assemble, closest, profile_for, read_sample
from pytest_trt.inputs.filling import fill
from pytest_trt.inputs.safe import generate
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor, WrongResult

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

    def attempt(
        self, executor: ModelExecutor, *, guard: bool = False
    ) -> Generator[Event, None, Arrays]:
        """Yield what goes wrong in a run, and return the outputs that it has not touched."""
        try:
            return self.run(executor, guard=guard)
        except WrongResult as wrong:
            yield from wrong.findings
            return wrong.sound

    def with_other_values(self) -> Feed | None:
        """Return the same values in other places, unless their places have a meaning."""

        def is_movable(given: InputFacts) -> bool:
            if given.values:
                return given.values.kind in ("noise", "whole") and given.values.padding is None
            floats = "float" in self.arrays[given.name].dtype.name
            return floats or given.origin in ("generated", "range")

        shifted = {
            given.name: np.roll(array, 1, axis=-1)
            for given in self.facts
            if (array := self.arrays[given.name]).ndim and is_movable(given)
        }
        other = Feed("", self.profile, self.arrays | shifted, self.facts)
        return None if digest(other.arrays) == digest(self.arrays) else other

    def __str__(self) -> str:
        return f"profile {self.profile}, with {named_dims(self.shapes) or 'no inputs'}"


@dataclass(frozen=True)
class FeedSources:
    """All that the user has supplied for one run. With no `shapes`, the sample runs as it is."""

    name: str
    bindings: BindingReport
    profile: int
    shapes: Shapes | None
    sample: Arrays
    ranges: Mapping[str, ValueRange]
    supplied: Mapping[str, PackedArray]

    @classmethod
    def at(
        cls, session: ModelSession, profile: int, shapes: Shapes, name: str = "", sample: str = ""
    ) -> FeedSources:
        """Return those for a request, with the named sample or else the closest."""
        bindings, supplied = session.bindings(), ModelExecutor(session).supplied(profile, shapes)
        samples = (_sample(session, s) for s in ([sample] if sample else session.model.samples))
        best = closest(bindings, samples, shapes)
        return cls(name, bindings, profile, shapes, best, session.settings.inputs, supplied)

    def feed(self, chosen: Mapping[str, Values]) -> Feed:
        """Return the inputs. Those that are left get the `chosen` values, or else safe ones."""
        given = self.shapes, self.sample, self.ranges, self.supplied, chosen
        return Feed(self.name, self.profile, *assemble(self.bindings, self.profile, *given))


def feed_of(session: ModelSession, profile: int, shapes: Shapes, sample: str = "") -> Feed:
    """Return inputs of these sizes, from the named sample or else from the closest."""
    return FeedSources.at(session, profile, shapes, sample=sample).feed(session.choice().values)


def sources_at(session: ModelSession, profile: int, point: Point) -> FeedSources:
    shapes = session.bindings().contract.request_at(profile, point)
    return FeedSources.at(session, profile, shapes, f"profile{profile}-{point}")


def feed_at(session: ModelSession, profile: int, point: Point) -> Feed:
    return sources_at(session, profile, point).feed(session.choice().values)


def all_sources(session: ModelSession, points: Sequence[Point] = POINTS) -> Iterator[FeedSources]:
    """Yield each sample as it is, and each distinct one of every profile's `points`."""
    bindings, ranges = session.bindings(), session.settings.inputs
    for name in session.model.samples:
        sample = _sample(session, name)
        profile = profile_for(bindings, sample, name)
        yield FeedSources(f"sample-{name}", bindings, profile, None, sample, ranges, {})
    for profile in range(bindings.profile_count):
        distinct = {str(bindings.contract.request_at(profile, p)): p for p in points[::-1]}
        yield from (sources_at(session, profile, p) for p in points if p in distinct.values())


def feeds(session: ModelSession, points: Sequence[Point] = POINTS) -> Iterator[Feed]:
    return (each.feed(session.choice().values) for each in all_sources(session, points))


def other_feed(session: ModelSession, feed: Feed) -> Feed | None:
    """Return other values of the same sizes: these in other places, another sample's, or new."""
    samples = (feed_of(session, feed.profile, feed.shapes, name) for name in session.model.samples)
    different = (other for other in samples if digest(other.arrays) != digest(feed.arrays))
    return feed.with_other_values() or next(different, None) or _drawn_again(session, feed)


def _drawn_again(session: ModelSession, feed: Feed) -> Feed | None:
    """A row of one value has no other place for it."""
    arrays = dict(feed.arrays)
    for given in feed.facts:
        name, tensor = given.name, session.bindings().tensor(given.name)
        if given.values and given.values.kind in ("noise", "whole"):
            values = fill(replace(given.values, other=True), name, feed.shapes)
            arrays[name] = values.astype(arrays[name].dtype)
        elif given.origin in ("generated", "range"):
            renamed = replace(tensor, name=f"{name}'")
            arrays[name] = generate(renamed, given.sizes, session.settings.inputs.get(name))
    other = Feed("", feed.profile, arrays, feed.facts)
    return None if digest(arrays) == digest(feed.arrays) else other


def _sample(session: ModelSession, name: str) -> Arrays:
    sample = session.model.samples[name]
    return sample if isinstance(sample, dict) else read_sample(sample, session.bindings())
