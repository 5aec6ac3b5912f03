"""Judge a pipeline, and how often a model can take its own outputs, such as a decoder's cache."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pytest_trt.facts.events import Events, Note, NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.pipelines import Pipeline
from pytest_trt.facts.snapshot import POINTS, Snapshot
from pytest_trt.facts.text import count, quote
from pytest_trt.rules.boxes import holds
from pytest_trt.rules.links import Handover, LinkAxis, Stage, handovers, resolve
from pytest_trt.rules.table import RULES


def judge_pipeline(pipeline: Pipeline, contracts: Mapping[str, Snapshot]) -> Events:
    pairs, loose = resolve(pipeline.parsed(), contracts)
    yield from loose
    yield Note(count(len(pairs), "linked tensor"))
    for each in handovers(pairs, {name: Stage(name, one) for name, one in contracts.items()}):
        yield from (
            _judge_loop(each, pipeline.steps) if each.producer is each.consumer else each.judge()
        )


def _judge_loop(loop: Handover, wanted: int | None) -> Events:
    """An axis that grows has to outgrow its input at some step. Only too early is that a fault."""
    events = list(loop.judge_types())
    fitting = not any(isinstance(event, Finding) for event in events)
    growing = [axis for axis in loop.axes if fitting and _grows(loop, axis)]
    events += loop.judge_shapes(growing) if fitting else ()
    yield from events
    if any(isinstance(event, Finding) for event in events):
        return
    model = quote(loop.producer.name)
    if (limit := _steps(loop, growing)) is None:
        if all(map(loop.is_known, loop.axes)):
            yield Note(f"any number of steps of {model} fit")
        else:
            yield NotVerified(f"how many steps of {model} fit")
        return
    steps, sizes = limit
    boxes = [loop.taken(growing, profile) for profile in loop.consumer.profiles]
    at = max(range(len(growing)), key=lambda at: sum(sizes[at] not in box[at] for box in boxes))
    link, index = growing[at]
    shape = loop.consumer.tensors[link.input].range(0).min
    grown = dict(zip(growing, sizes, strict=True))
    fit = f"{count(steps, 'step')} of {model} {'fits' if steps == 1 else 'fit'}"
    message = (
        f"{fit}, from its smallest request.\n"
        f"Then axis {index} of {link} is {sizes[at]}, which no profile takes."
    )
    yield Note(fit)
    if steps >= (wanted or 2):
        yield RULES["loop-limited"].finding(message, tensor=link.input)
        return
    yield RULES["link-broken"].finding(
        message + (f" The pipeline needs {count(wanted, 'step')}." if wanted else ""),
        tensor=link.input,
        remedy=f"Export {quote(link.input)} with that axis dynamic, and raise its --maxShapes.",
        witness={link.input: tuple(grown.get((link, i), size) for i, size in enumerate(shape))},
    )


def _growth(loop: Handover, axis: LinkAxis, profile: int) -> list[int]:
    """Return by how much the output is longer than the input, at min, opt and max."""
    taken = loop.consumer.tensors[axis[0].input].range(profile)
    sizes = zip(loop.given(axis, profile), POINTS, strict=True)
    return [given - taken.at(point)[axis[1]] for given, point in sizes]


def _grows(loop: Handover, axis: LinkAxis) -> bool:
    profiles = loop.producer.profiles
    return loop.is_known(axis) and any(min(_growth(loop, axis, p)) > 0 for p in profiles)


def _steps(loop: Handover, axes: Sequence[LinkAxis]) -> tuple[int, list[int]] | None:
    """Return how often the model can run, and the sizes that it then refuses. None is no limit."""
    boxes = {profile: loop.taken(axes, profile) for profile in loop.consumer.profiles}
    sizes = min(([each.start for each in box] for box in boxes.values()), key=sum)
    steps = 0
    while takers := [profile for profile, box in boxes.items() if holds(box, sizes)]:
        runs = []
        for profile in takers:
            growth = [max(_growth(loop, axis, profile)[0], 0) for axis in axes]
            room = zip(boxes[profile], sizes, growth, strict=True)
            if not any(growth):
                return None
            runs.append((min((box[-1] - size) // by + 1 for box, size, by in room if by), growth))
        times, growth = max(runs)
        steps += times
        sizes = [size + times * by for size, by in zip(sizes, growth, strict=True)]
    return steps, sizes
