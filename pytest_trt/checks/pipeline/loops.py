"""Judge how often a model can take its own outputs, such as a decoder's cache."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from pytest_trt.facts.events import Events, Note, NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import POINTS, TensorContract
from pytest_trt.facts.text import count, quote
from pytest_trt.rules.contract.boxes import holds
from pytest_trt.rules.contract.links import Handover, LinkAxis, has_finding
from pytest_trt.rules.table import RULES


class Loop:
    """A model's links to itself. An axis that grows has to outgrow its input at some step.

    The model may move from profile to profile meanwhile, as from a prefill to single tokens.
    `others` are what other models give this one.
    """

    def __init__(self, links: Handover, others: Sequence[Handover]) -> None:
        self._links, self._stage = links, links.producer
        self._others = [other for other in others if not has_finding(other.judge())]
        self._linked = {link.input for each in (links, *others) for link in each.links}
        self._growing = list(filter(self._grows, links.axes))
        self._boxes = {p: links.taken(self._growing, p) for p in self._stage.profiles}
        self._phases: dict[int, list[int]] = {}  # The profiles of each stretch, by its first step.
        first, self._origin = self._first_step()
        self._limit = self._count_steps(first)

    def judge(self, wanted: int | None) -> Events:
        events = list(self._links.judge_shapes(self._growing))
        if not has_finding(events):
            events += self._first_fault(wanted or 0)
        yield from events
        if not has_finding(events):
            yield from self._judge_steps(wanted)

    def _first_fault(self, wanted: int) -> list[Finding]:
        """Return a request that some profile takes, and not those that have to run the step."""
        return [e for e in self._by_profile(wanted) if isinstance(e, Finding)][:1]

    def _by_profile(self, wanted: int) -> Events:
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
        for other in self._others:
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
            f"{fit}, from {self._origin}.\n"
            f"Then axis {index} of {link} is {sizes[at]}, which no profile takes."
        )
        yield Note(fit)
        if steps >= (wanted or 2):
            yield RULES["loop-limited"].finding(message, tensor=link.input)
            yield from map(NotVerified, self._unlinked_limits())
            return
        grown = dict(zip(self._growing, sizes, strict=True))
        shape = self._stage.tensors[link.input].range(0).min
        in_a_gap = any(sizes[at] < box[at].start for box in boxes)
        widen = "Lower --minShapes, or raise --maxShapes," if in_a_gap else "Raise --maxShapes"
        yield RULES["link-broken"].finding(
            message + (f" The pipeline needs {count(wanted, 'step')}." if wanted else ""),
            tensor=link.input,
            remedy=f"{widen} for {quote(link.input)}. That axis has to be dynamic.",
            witness={link.input: tuple(grown.get((link, i), size) for i, size in enumerate(shape))},
            change=f"{link}: {count(steps, 'step')}",
        )

    def _unlinked_limits(self) -> Iterator[str]:
        """Yield each input that would end the loop earlier if it grows too, as a mask does.

        An axis is known not to if it has the range of a linked one, or of one step's growth.
        """
        inputs = self._stage.contract.inputs
        for profile in self._stage.profiles:
            given = [self._links.given(axis, profile) for axis in self._growing]
            known = {*given, *(tuple(self._growth(axis, profile)) for axis in self._growing)}
            known.update(span for name in self._linked for span in _spans(inputs[name], profile))
            longest = max(span[-1] for span in given)
            for name, tensor in inputs.items():
                for index, span in enumerate(_spans(tensor, profile)):
                    if span not in known and span[0] < span[-1] < longest:
                        yield (
                            f"whether axis {index} of {quote(name)} grows with each step, as a "
                            f"mask does. In profile {profile} it ends at {span[-1]}, not {longest}"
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

    def _first_step(self) -> tuple[list[int], str]:
        """Return the least sizes that the loop can start with, and where they come from."""
        starts = []
        for other in self._others:
            into = {link.input: link for link in other.links}
            axes = [(into[x.input], index) for x, index in self._growing if x.input in into]
            if axes and len(axes) == len(self._growing) and all(map(other.is_known, axes)):
                origin = f"the least that {quote(other.producer.name)} gives"
                for profile in other.producer.profiles:
                    starts.append(([other.given(axis, profile)[0] for axis in axes], origin))
        own = [([r.start for r in box], "its smallest request") for box in self._boxes.values()]
        return min(starts or own, key=lambda start: sum(start[0]))

    def _count_steps(self, sizes: list[int]) -> tuple[int, list[int]] | None:
        """Return how often the model can run, and the sizes that it then refuses, if it does."""
        steps = 0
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


def _spans(tensor: TensorContract, profile: int) -> Iterator[tuple[int, ...]]:
    """Yield each axis's size, or each value of a shape tensor, at min, opt and max."""
    return zip(*map(tensor.range(profile).at, POINTS), strict=True)
