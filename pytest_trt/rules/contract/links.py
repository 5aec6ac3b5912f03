"""Judge from two contracts whether one model takes all that another gives it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

from msgspec.structs import replace

from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.events import Event, Events, NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.pipelines import PipelineLink
from pytest_trt.facts.snapshot import DYNAMIC, POINTS, Snapshot, TensorContract
from pytest_trt.facts.text import count, dims, named_dims, quote
from pytest_trt.rules.contract.boxes import Box, holds, overlap, uncovered
from pytest_trt.rules.contract.witness import shape_flag
from pytest_trt.rules.table import RULES

LinkAxis = tuple[PipelineLink, int]
_RULE = RULES["link-broken"]


@dataclass(frozen=True)
class Stage:
    """A model of a pipeline. `only` are the profiles that it uses, if it does not use all."""

    name: str
    contract: Snapshot
    only: Sequence[int] = ()

    @property
    def profiles(self) -> Sequence[int]:
        return self.only or range(self.contract.profile_count)

    def __str__(self) -> str:
        if len(self.profiles) == self.contract.profile_count:
            return quote(self.name)
        return f"{quote(self.name)} in profile {' or '.join(map(str, self.profiles))}"

    @cached_property
    def tensors(self) -> dict[str, TensorContract]:
        return {tensor.name: tensor for tensor in self.contract.tensors}


@dataclass(frozen=True)
class Handover:
    """All that one model gives to another. One profile has to take all of it at once."""

    producer: Stage
    consumer: Stage
    links: Sequence[PipelineLink]

    def judge(self, ignored: Collection[LinkAxis] = ()) -> Events:
        types = list(self.judge_types())
        yield from types
        if not has_finding(types):
            yield from self.judge_shapes(ignored)

    def judge_types(self) -> Events:
        faults: dict[str, list[Finding]] = {}
        for link in self.links:
            given, taken = self._ends(link)
            sides = ((given, self.producer), (taken, self.consumer))
            for field, (ours, theirs) in {
                "type": (given.dtype, taken.dtype),
                "format": [" or ".join(sorted({*map(t.format_in, s.profiles)})) for t, s in sides],
                "rank": (str(len(given.shape)), str(len(taken.shape))),
            }.items():
                if UNKNOWN in (ours, theirs):
                    yield NotVerified(f"the {field} of {link}, which is not known")
                elif ours != theirs:
                    message = f"{link}: the output's {field} is {ours}, and the input's {theirs}."
                    change = f"{link}: {ours} for {theirs}"
                    found = _RULE.finding(message, tensor=link.input, change=change)
                    faults.setdefault(field, []).append(found)
        for first, *others in faults.values():
            more = f"\nThat holds for {count(len(others), 'more tensor')}." if others else ""
            yield replace(first, message=first.message + more)

    def judge_shapes(self, ignored: Collection[LinkAxis] = ()) -> Events:
        """Yield the first shape that the producer can give and no profile takes."""
        for link in self.links:
            if self._ends(link)[1].shape_tensor:
                yield NotVerified(f"the values of {link}, which is a shape tensor")
        axes = [axis for axis in self.axes if axis not in ignored]
        if unknown := [axis for axis in axes if not self.is_known(axis)]:
            link, index = unknown[0]
            yield NotVerified(f"axis {index} of {link}, whose size the contract does not hold")
        axes = list(filter(self.is_known, axes))
        boxes = [self.taken(axes, profile) for profile in self.consumer.profiles]
        for profile in self.producer.profiles:
            for index in (2, 0, 1):
                sizes = [self.given(axis, profile)[index] for axis in axes]
                if not any(holds(box, sizes) for box in boxes):
                    yield self._refused(dict(zip(axes, sizes, strict=True)), profile, index)
                    return
        for profile in self.producer.profiles:
            if event := self._between_points(axes, boxes, profile):
                yield event
                return

    @cached_property
    def axes(self) -> list[LinkAxis]:
        ends = ((link, *self._ends(link)) for link in self.links)
        return [
            (x, i)
            for x, _, taken in ends
            if not taken.shape_tensor
            for i in range(len(taken.shape))
        ]

    def given(self, axis: LinkAxis, profile: int) -> tuple[int, ...]:
        """Return the sizes of an output's axis at the producer's min, opt and max."""
        allowed = self._ends(axis[0])[0].range(profile)
        return tuple(allowed.at(point)[axis[1]] for point in POINTS)

    def taken(self, axes: Sequence[LinkAxis], profile: int) -> Box:
        ranges = ((self._ends(link)[1].range(profile), index) for link, index in axes)
        return tuple(range(each.min[index], each.max[index] + 1) for each, index in ranges)

    def is_known(self, axis: LinkAxis) -> bool:
        return all(DYNAMIC not in self.given(axis, profile) for profile in self.producer.profiles)

    def _ends(self, link: PipelineLink) -> tuple[TensorContract, TensorContract]:
        return self.producer.tensors[link.output], self.consumer.tensors[link.input]

    def _between_points(
        self, axes: list[LinkAxis], boxes: list[Box], profile: int
    ) -> Finding | NotVerified | None:
        """Look for a gap between the consumer's profiles.

        A contract does not say which axes move together. So first, all that have one range do.
        A gap is certain if it is there even then, on axes that have the range of an input's.
        """
        spans = [self.given(axis, profile) for axis in axes]
        repeats = Counter[tuple[PipelineLink, tuple[int, ...]]]()
        apart = []
        for (link, _), span in zip(axes, spans, strict=True):
            repeats[link, span] += 1
            apart.append((*span, repeats[link, span]))
        requests = (self.producer.contract.request_at(profile, point) for point in POINTS)
        columns = zip(*(request.values() for request in requests), strict=True)
        chosen = {span for shapes in columns for span in zip(*shapes, strict=True)}
        for keys in (spans, apart):
            try:
                sizes = _gap(keys, boxes)
            except OverflowError:
                return NotVerified(f"the sizes between the points of {self.links[0]}")
            if sizes is None:
                continue
            shapes = dict(zip(axes, sizes, strict=True))
            moved = (span for span, size in zip(spans, sizes, strict=True) if size != span[0])
            if keys is spans and chosen.issuperset(moved):
                return self._refused(shapes, profile, None)
            given = named_dims(self._shapes(shapes, profile, 0))
            producer, consumer = quote(self.producer.name), quote(self.consumer.name)
            return NotVerified(f"whether {producer} can give {given}, which {consumer} refuses")
        return None

    def _shapes(
        self, sizes: Mapping[LinkAxis, int], profile: int, index: int
    ) -> dict[str, tuple[int, ...]]:
        """Return whole shapes by input. Other axes are as at the point with this `index`."""
        shapes: dict[str, tuple[int, ...]] = {}
        for axis in self.axes:
            size = sizes.get(axis, self.given(axis, profile)[index])
            shapes[axis[0].input] = (*shapes.get(axis[0].input, ()), size)
        return shapes

    def _refused(self, sizes: Mapping[LinkAxis, int], profile: int, index: int | None) -> Finding:
        axes = list(sizes)
        boxes = [self.taken(axes, each) for each in self.consumer.profiles]
        allowed = {axis: [box[at] for box in boxes] for at, axis in enumerate(axes)}
        # An axis that no profile takes says most. Otherwise it is their combination.
        axis = max(axes, key=lambda axis: sum(sizes[axis] not in each for each in allowed[axis]))
        link, witness = axis[0], self._shapes(sizes, profile, index or 0)
        takes = " or ".join(dict.fromkeys(map(_span, allowed[axis])))
        fault = f", axis {axis[1]}: the output can be {sizes[axis]}, and the input takes {takes}."
        if any(sizes[axis] in each for each in allowed[axis]):
            fault = ": each size fits some profile, and no one profile takes them all."
        where = f"Profile {profile} of {quote(link.producer)}"
        where += "" if index is None else f", at its {POINTS[index]},"
        shape = witness[link.input]
        return _RULE.finding(
            f"{link}{fault}\n{where} gives {dims(shape)}, which {self.consumer} refuses.",
            tensor=link.input,
            remedy=self._remedy(link, shape),
            witness=witness,
            change=f"{link}: {dims(shape)} for {takes}",
        )

    def _remedy(self, link: PipelineLink, shape: Sequence[int]) -> str | None:
        """Return the flags that make room for a shape, where there is only one profile to widen."""
        taken = self._ends(link)[1]
        fixed = any(to not in (DYNAMIC, size) for size, to in zip(shape, taken.shape, strict=True))
        if fixed or self.consumer.contract.profile_count > 1:
            return None
        was = taken.range(0)
        wider = {"min": tuple(map(min, was.min, shape)), "max": tuple(map(max, was.max, shape))}
        flags = (shape_flag(p, link.input, wider[p]) for p in POINTS[::2] if wider[p] != was.at(p))
        producer, consumer = quote(link.producer), quote(link.consumer)
        return f"Rebuild {consumer} with {' '.join(flags)}, or narrow {producer}."


def _gap(keys: Sequence[tuple[int, ...]], boxes: Sequence[Box]) -> list[int] | None:
    """Return sizes that no box holds. Axes with one key are equal. A key starts with the sizes."""
    groups: dict[tuple[int, ...], list[int]] = {}
    for at, key in enumerate(keys):
        groups.setdefault(key, []).append(at)
    space = tuple(range(min(key[:3]), max(key[:3]) + 1) for key in groups)
    joint = [
        tuple(reduce(overlap, (box[at] for at in g)) for g in groups.values()) for box in boxes
    ]
    point = uncovered(space, joint)
    return (
        None
        if point is None
        else list(map(dict(zip(groups, point, strict=True)).__getitem__, keys))
    )


def _span(sizes: range) -> str:
    return str(sizes.start) if len(sizes) == 1 else f"{sizes.start}..{sizes[-1]}"


def has_finding(events: Iterable[Event]) -> bool:
    return any(isinstance(event, Finding) for event in events)


def handovers(pairs: Sequence[PipelineLink], stages: Mapping[str, Stage]) -> Iterator[Handover]:
    groups: dict[tuple[str, str], list[PipelineLink]] = {}
    for pair in pairs:
        groups.setdefault((pair.producer, pair.consumer), []).append(pair)
    for (producer, consumer), links in groups.items():
        yield Handover(stages[producer], stages[consumer], links)
