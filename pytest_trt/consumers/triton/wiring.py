"""What Triton refuses in an ensemble's own config, before it looks at the models of the steps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from pytest_trt.consumers.source import MAX_HINTS, Place
from pytest_trt.consumers.triton.config import Config, Faults
from pytest_trt.consumers.triton.names import OTHER_MODELS, PLAN
from pytest_trt.facts.text import names, nearest, quote

STEPS = ("ensemble_scheduling", "step")


@dataclass(frozen=True)
class End:
    """One end of an ensemble's tensor. `step` is None for the ensemble's own input or output."""

    step: int | None
    model: str
    side: str
    name: str
    place: Place

    @property
    def writes(self) -> bool:
        return (self.side == "input") == (self.step is None)

    def __str__(self) -> str:
        if self.step is None:
            return f"the ensemble's {self.side}"
        return f"{self.side} {quote(self.name)} of {quote(self.model)}"


def ends_by_tensor(config: Config) -> dict[str, list[End]]:
    """Return the ends of each tensor, in the order in which Triton meets them."""
    ends = defaultdict(list)
    for side, entries in (("input", config.input), ("output", config.output)):
        for index, entry in enumerate(entries):
            ends[entry.name].append(End(None, "", side, entry.name, (side, index)))
    for index, step in enumerate(config.steps):
        for side, mapping in (("input", step.input_map), ("output", step.output_map)):
            for name, tensor in sorted(mapping.items()):
                place = (*STEPS, index, f"{side}_map", name)
                ends[tensor].append(End(index, step.model_name, side, name, place))
    return dict(ends)


def setting_faults(config: Config) -> Faults:
    if config.platform != "ensemble":
        problem = "it has ensemble_scheduling, and its platform is not ensemble."
        yield ("platform",), problem, 'Write platform: "ensemble"'
    for key in ("backend", "instance_group", "optimization", "model_warmup"):
        if getattr(config, key):
            yield (key,), f"an ensemble cannot have {key}.", "Take it out."
    if config.default_model_filename in (PLAN, *OTHER_MODELS):
        problem = (
            f"{config.default_model_filename} selects a backend, which an ensemble cannot have."
        )
        yield ("default_model_filename",), problem, "Take default_model_filename out."
    if not config.steps:
        yield STEPS, "the ensemble has no step.", "Add ensemble_scheduling { step [ ... ] }"


def wiring_faults(config: Config) -> Faults:
    """Yield only the faults of the first kind that there is, since they cause the later ones."""
    ends = ends_by_tensor(config)
    yield from list(_steps(config)) or list(_tensors(ends)) or _cycle(config)


def _steps(config: Config) -> Faults:
    for index, step in enumerate(config.steps):
        for key in ("model_name", "input_map", "output_map"):
            if not getattr(step, key):
                yield (*STEPS, index), f"the step has no {key}.", f"Add its {key}."


def _tensors(ends: dict[str, list[End]]) -> Faults:
    for tensor, found in ends.items():
        writers = [end for end in found if end.writes and end.step is not None]
        if len(writers) > 1:
            problem = f"{quote(tensor)} is both {writers[0]} and {writers[1]}."
            yield writers[1].place, problem, "Map each to its own tensor."
        if all(end.step is None for end in found) and found[0].writes != found[-1].writes:
            problem = f"no step uses {quote(tensor)}, which is an input and an output."
            yield found[-1].place, problem, "Take both out."
    # By whether their ends write. A misspelt name leaves one tensor in each.
    loose: dict[bool, dict[str, End]] = {False: {}, True: {}}
    for tensor, found in sorted(ends.items(), key=lambda item: -(item[1][-1].step or 0)):
        if len({end.writes for end in found}) == 1:
            loose[found[0].writes][tensor] = found[-1]
    paired = len(loose[False]) == 1 == len(loose[True])
    found = [end for side in loose.values() for end in side.values()]
    if paired:
        found = [max(found, key=lambda end: -1 if end.step is None else end.step)]
    tensors = {end: tensor for side in loose.values() for tensor, end in side.items()}
    for index, end in enumerate(found):
        tensor, others = tensors[end], loose[not end.writes]
        verb = "reads" if end.writes else "writes"
        problem = f"nothing in the ensemble {verb} {quote(tensor)}, which is {end}."
        remedy = "Take it out." if end.writes else "Map a tensor that the ensemble has."
        if others and index < MAX_HINTS:
            remedy = f"Map another tensor. {nearest(tensor, others)}"
        yield end.place, problem, remedy


def in_order(config: Config) -> Iterator[int]:
    """Yield the steps that can run, each after those that write what it reads."""
    given = {entry.name for entry in config.input}
    waiting = [set(step.input_map.values()) - given for step in config.steps]
    readers = defaultdict(list)
    for index, tensors in enumerate(waiting):
        for tensor in tensors:
            readers[tensor].append(index)
    ready = [index for index, tensors in enumerate(waiting) if not tensors]
    for index in ready:
        yield index
        for tensor in config.steps[index].output_map.values():
            for reader in readers.pop(tensor, ()):
                waiting[reader].remove(tensor)
                ready += [] if waiting[reader] else [reader]


def _cycle(config: Config) -> Faults:
    if stuck := sorted(set(range(len(config.steps))) - set(in_order(config))):
        models = names(config.steps[index].model_name for index in stuck)
        problem = f"the steps of {models} never run, since their tensors form a cycle."
        yield (*STEPS, stuck[0]), problem, "Feed each step from the inputs or an earlier step."


def stream_faults(config: Config, decoupled: Collection[int]) -> Faults:
    """A decoupled step starts a stream of its own, and nothing can read from two streams."""
    streams = {entry.name: -1 for entry in config.input}
    remedy = "Pass all of these tensors through the same decoupled model."
    for index in in_order(config):
        step = config.steps[index]
        read = {streams[tensor] for tensor in step.input_map.values()}
        if len(read) > 1:
            problem = (
                f"the inputs of {quote(step.model_name)} do not all follow one decoupled model."
            )
            yield (*STEPS, index), problem, remedy
            return
        for tensor in step.output_map.values():
            streams.setdefault(tensor, index if index in decoupled else min(read))
    if len({streams[entry.name] for entry in config.output}) > 1:
        yield ("output",), "the outputs do not all follow one decoupled model.", remedy
