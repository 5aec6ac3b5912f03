"""Judge a pipeline, and how often a model can take its own outputs, such as a decoder's cache."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from pytest_trt.facts.events import Event, Events, Note, NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.pipelines import Pipeline
from pytest_trt.facts.snapshot import POINTS, Snapshot
from pytest_trt.facts.text import count, names, quote
from pytest_trt.rules.boxes import holds
from pytest_trt.rules.link_names import resolve
from pytest_trt.rules.links import Handover, LinkAxis, Stage, handovers
from pytest_trt.rules.table import RULES


def judge_pipeline(pipeline: Pipeline, contracts: Mapping[str, Snapshot]) -> Events:
    pairs, loose = resolve(pipeline.parsed(), contracts)
    yield from loose
    yield Note(count(len(pairs), "linked tensor"))
    every = list(handovers(pairs, {name: Stage(name, one) for name, one in contracts.items()}))
    for each in every:
        if each.producer is not each.consumer:
            yield from each.judge()
        elif _has_finding(types := list(each.judge_types())):
            yield from types
        else:
            others = [o for o in every if o.consumer is each.consumer and o is not each]
            yield from (*types, *_Loop(each).judge(others, pipeline.steps))
    for name in contracts:
        yield from _from_several([e for e in every if e.producer.name != name == e.consumer.name])


def _from_several(given: Sequence[Handover]) -> Events:
    """Contracts do not tell which shapes of different models meet in one request."""
    if len(given) < 2 or _has_finding(event for each in given for event in each.judge()):
        return
    consumer = given[0].consumer
    for profile in consumer.profiles:
        alone = (replace(each, consumer=replace(consumer, only=[profile])) for each in given)
        if not _has_finding(event for each in alone for event in each.judge_shapes()):
            return
    producers = names([each.producer.name for each in given])
    yield NotVerified(f"whether one profile of {consumer} takes what {producers} give together")


def _has_finding(events: Iterable[Event]) -> bool:
    return any(isinstance(event, Finding) for event in events)


class _Loop:
    """A model's links to itself. An axis that grows has to outgrow its input at some step.

    The model may move from profile to profile meanwhile, as from a prefill to single tokens.
    """

    def __init__(self, links: Handover) -> None:
        self._links, self._stage = links, links.producer
        self._growing = list(filter(self._grows, links.axes))
        self._boxes = {p: links.taken(self._growing, p) for p in self._stage.profiles}
        self._phases: dict[int, list[int]] = {}  # The profiles of each stretch, by its first step.
        self._limit = self._count_steps()

    def judge(self, others: Sequence[Handover], wanted: int | None) -> Events:
        """`others` are what other models give this one."""
        events = list(self._links.judge_shapes(self._growing))
        if not _has_finding(events):
            events += self._first_fault(others, wanted or 0)
        yield from events
        if not _has_finding(events):
            yield from self._judge_steps(wanted)

    def _first_fault(self, others: Sequence[Handover], wanted: int) -> list[Finding]:
        """Return a request that some profile takes, and not those that have to run the step."""
        return [e for e in self._by_profile(others, wanted) if isinstance(e, Finding)][:1]

    def _by_profile(self, others: Sequence[Handover], wanted: int) -> Events:
        for profile in self._stage.profiles:
            least = [self._links.given(axis, profile)[0] for axis in self._growing]
            if takers := self._takers(least):
                step = self._step([profile], takers)
                yield from step.judge_shapes(self._growing)
                yield from () if profile in takers else self._too_long(step, profile)
        needed = (phase for first, phase in self._phases.items() if first < wanted)
        for before, after in pairwise(needed):
            yield from self._step(before, after).judge_shapes(self._growing)
        fed_back = {link.input for link in self._links.links}
        for other in (other for other in others if not _has_finding(other.judge())):
            links = [link for link in other.links if link.input not in fed_back]
            for phase in self._phases.values() if links else ():
                stage = replace(self._stage, only=phase)
                yield from Handover(other.producer, stage, links).judge_shapes()

    def _step(self, before: Sequence[int], after: Sequence[int]) -> Handover:
        stages = replace(self._stage, only=before), replace(self._stage, only=after)
        return Handover(*stages, self._links.links)

    def _too_long(self, step: Handover, profile: int) -> Events:
        """Judge a first step that gives more than the later ones can ever reach."""
        most = [step.given(axis, profile)[2] for axis in self._growing]
        if self._limit and any(size > end for size, end in zip(most, self._limit[1], strict=True)):
            yield from step.judge_shapes()

    def _judge_steps(self, wanted: int | None) -> Events:
        model = quote(self._stage.name)
        if self._limit is None:
            if all(map(self._links.is_known, self._links.axes)):
                yield Note(f"any number of steps of {model} fit")
            else:
                yield NotVerified(f"how many steps of {model} fit")
            return
        steps, sizes = self._limit
        boxes = self._boxes.values()
        at = max(range(len(sizes)), key=lambda at: sum(sizes[at] not in box[at] for box in boxes))
        link, index = self._growing[at]
        fit = f"{count(steps, 'step')} of {model} {'fits' if steps == 1 else 'fit'}"
        message = (
            f"{fit}, from its smallest request.\n"
            f"Then axis {index} of {link} is {sizes[at]}, which no profile takes."
        )
        yield Note(fit)
        if steps >= (wanted or 2):
            yield RULES["loop-limited"].finding(message, tensor=link.input)
            return
        grown = dict(zip(self._growing, sizes, strict=True))
        shape = self._stage.tensors[link.input].range(0).min
        yield RULES["link-broken"].finding(
            message + (f" The pipeline needs {count(wanted, 'step')}." if wanted else ""),
            tensor=link.input,
            remedy=f"Raise --maxShapes for {quote(link.input)}. That axis has to be dynamic.",
            witness={link.input: tuple(grown.get((link, i), size) for i, size in enumerate(shape))},
            change=f"{link}: {count(steps, 'step')}",
        )

    def _growth(self, axis: LinkAxis, profile: int) -> list[int]:
        """Return by how much the output is longer than the input, at min, opt and max."""
        taken = self._stage.tensors[axis[0].input].range(profile)
        sizes = zip(self._links.given(axis, profile), POINTS, strict=True)
        return [given - taken.at(point)[axis[1]] for given, point in sizes]

    def _grows(self, axis: LinkAxis) -> bool:
        growths = (self._growth(axis, profile) for profile in self._stage.profiles)
        return self._links.is_known(axis) and any(min(growth) > 0 for growth in growths)

    def _takers(self, sizes: Sequence[int]) -> list[int]:
        return [profile for profile, box in self._boxes.items() if holds(box, sizes)]

    def _count_steps(self) -> tuple[int, list[int]] | None:
        """Return how often the model can run, and the sizes that it then refuses, if it does."""
        steps, sizes = 0, min(([r.start for r in box] for box in self._boxes.values()), key=sum)
        while takers := self._takers(sizes):
            self._phases[steps] = takers
            runs = []
            for profile in takers:
                growth = [max(self._growth(axis, profile)[0], 0) for axis in self._growing]
                if not any(growth):
                    return None
                room = zip(self._boxes[profile], sizes, growth, strict=True)
                runs.append((min((r[-1] - size) // by + 1 for r, size, by in room if by), growth))
            times, growth = max(runs)
            steps += times
            sizes = [size + times * by for size, by in zip(sizes, growth, strict=True)]
        return steps, sizes
