"""Whether the tensors that feed and leave one model in an ensemble fit it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from pytest_trt.consumers.source import Place
from pytest_trt.consumers.triton.config import NO_TYPE, Config, Document, Entry, Step
from pytest_trt.consumers.triton.entries import array, string
from pytest_trt.consumers.triton.repository import ModelFolder, plans
from pytest_trt.consumers.triton.tensors import agree
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import DYNAMIC
from pytest_trt.facts.text import dims, names, nearest, quote

_STEPS = ("ensemble_scheduling", "step")


@dataclass(frozen=True)
class _End:
    """One end of an ensemble's tensor. `entry` is None where its model's config does not tell."""

    owner: str
    writes: bool
    place: Place
    entry: Entry | None
    batching: bool = False

    @property
    def full(self) -> tuple[int, ...]:
        return (DYNAMIC,) * self.batching + (self.entry.dims if self.entry else ())


@dataclass
class EnsembleCheck:
    """`configs` gives a model's config as Triton would have it, or None if it cannot be told."""

    layout: ModelFolder  # The ensemble's.
    ours: ModelFolder
    config: Config
    configs: Callable[[str], Config | None]
    gaps: list[str] = field(default_factory=list)

    @property
    def ensemble(self) -> Document:
        return self.layout.document

    @property
    def model(self) -> str:
        return self.ours.folder.name

    def findings(self) -> Iterator[Finding]:
        steps = self.ensemble.config.ensemble_scheduling.step
        if any(step.model_name == self.model for step in steps):
            yield from self._itself()
        for index, step in enumerate(steps):
            if step.model_name == self.model:
                yield from self._limits((*_STEPS, index), step)
                yield from self._side((*_STEPS, index), "input", step.input_map)
                yield from self._side((*_STEPS, index), "output", step.output_map)
            else:
                yield from self._misnamed((*_STEPS, index), step)

    def _finding(self, at: Place, message: str, remedy: str, tensor: str | None = None) -> Finding:
        rule = "triton-ensemble-mismatch"
        return self.ensemble.source.finding(rule, at, message, remedy, tensor)

    def _itself(self) -> Iterator[Finding]:
        config = self.ensemble.config
        if config.platform != "ensemble":
            message = "it has ensemble_scheduling, and its platform is not ensemble."
            yield self._finding(("platform",), message, 'Write platform: "ensemble"')
        if config.instance_group:
            message = "an ensemble cannot have an instance_group."
            yield self._finding(("instance_group",), message, "Take it out.")
        if plans(self.ours.folder) and not self.layout.versions:
            message = "the ensemble has no version to load. Git does not keep an empty folder."
            remedy = f"Add a file such as {quote(f'{self.layout.folder.name}/1/.gitkeep')}."
            yield self._finding((), message, remedy)

    def _misnamed(self, place: Place, step: Step) -> Iterator[Finding]:
        """Only a warning, since a server can have several repositories."""
        fed = set(step.input_map) == {entry.name for entry in self.config.input}
        if fed and not os.path.lexists(self.ours.folder.parent / step.model_name):
            message = (
                f"the step has the inputs of {quote(self.model)}, and runs "
                f"{quote(step.model_name)}, which is not in this repository."
            )
            remedy = f"Write model_name: {string(self.model)}, unless another repository has it."
            yield replace(self._finding((*place, "model_name"), message, remedy), level="warning")

    def _limits(self, place: Place, step: Step) -> Iterator[Finding]:
        ours, theirs = self.config.max_batch_size, self.ensemble.config.max_batch_size
        if 0 < ours < theirs:
            message = f"the ensemble takes batches of {theirs}, and {quote(self.model)} of {ours}."
            yield self._finding(("max_batch_size",), message, f"Write max_batch_size: {ours}")
        version, loaded = step.model_version, self.ours.versions
        # Where the plans come at deployment, so may a version's folder.
        if loaded and version not in (-1, *loaded) and (version < 1 or plans(self.ours.folder)):
            message = (
                f"the step needs version {version} of {quote(self.model)}, whose policy loads "
                f"{names(map(str, loaded))}."
                f"{'' if version else ' With no model_version, it is 0.'}"
            )
            yield self._finding((*place, "model_version"), message, "Write model_version: -1")
        if not step.output_map:
            message = f"the step of {quote(self.model)} maps no output."
            example = string(next((entry.name for entry in self.config.output), "OUTPUT"))
            yield self._finding(
                place, message, f'Add output_map {{ key: {example} value: "TENSOR" }}'
            )

    def _side(self, step: Place, side: str, mapping: dict[str, str]) -> Iterator[Finding]:
        entries = self.config.input if side == "input" else self.config.output
        known = {entry.name: entry for entry in entries}
        unmapped = [name for name in known if name not in mapping]
        for name, tensor in sorted(mapping.items()):
            place = (*step, f"{side}_map", name)
            if name in known:
                yield from self._tensor(place, name, tensor)
                continue
            message = f"{quote(self.model)} has no {side} {quote(name)}, only {names(known)}."
            if tensor in unmapped and len(list(self._ends(tensor))) == 1:  # They are swapped.
                unmapped.remove(tensor)
                remedy = f"Write key: {string(tensor)} value: {string(name)}"
            else:
                remedy = f"Write key: {string(unmapped.pop(0))}" if unmapped else "Take it out."
            yield self._finding(place, message, remedy, name)
        for name in unmapped if side == "input" else ():
            if not known[name].optional:
                message = f"nothing feeds input {quote(name)} of {quote(self.model)}."
                remedy = f'Add input_map {{ key: {string(name)} value: "TENSOR" }}'
                yield self._finding(step, message, remedy, name)

    def _tensor(self, place: Place, name: str, tensor: str) -> Iterator[Finding]:
        ends = list(self._ends(tensor))
        ours = next(end for end in ends if end.place == place)
        if all(end.writes == ours.writes for end in ends):
            verb = "reads" if ours.writes else "writes"
            message = f"nothing in the ensemble {verb} {quote(tensor)}, which is {ours.owner}."
            remedy = "Take it out." if ours.writes else "Map a tensor that the ensemble has."
            if loose := self._loose(writes=not ours.writes):
                remedy = f"Map another tensor. {nearest(tensor, loose)}"
            yield self._finding(place, message, remedy, name)
            return
        writers = [end for end in ends if end.writes and end.place[:2] == _STEPS]
        if len(writers) > 1:
            message = f"{quote(tensor)} is both {writers[0].owner} and {writers[1].owner}."
            yield self._finding(writers[1].place, message, "Map each to its own tensor.", name)
            return
        for other in (end for end in ends if end is not ours):
            # Worded from the writer's side, so that both models' checks give the same finding.
            first, second = sorted((ours, other), key=lambda e: (not e.writes, ends.index(e)))
            if first.entry is None or second.entry is None:
                self.gaps.append(
                    f"{quote(tensor)} in {self.ensemble.source.label}, since no config gives the "
                    f"type and dims of {other.owner}"
                )
                continue
            types = first.entry.data_type, second.entry.data_type
            if types[0] != types[1]:
                has, fix = types, f"data_type: {types[ours is second]}"
            elif not agree(first.entry.dims, second.entry.dims) and not agree(
                first.full, second.full
            ):
                has = dims(first.full), dims(second.full)
                fix = f"dims: {array(ours.full[other.batching :])}"
            else:
                continue
            message = (
                f"{quote(tensor)} is {has[0]} as {first.owner}, and {has[1]} as {second.owner}."
            )
            # Our end has just been found to be as its engine needs it.
            remedy = f"Make them agree. For {other.owner}, that is {fix}"
            yield self._finding(second.place, message, remedy, name)
            return

    def _loose(self, *, writes: bool) -> list[str]:
        """Return the tensors that are only written, or only read."""
        ensemble = self.ensemble.config
        written = {entry.name for entry in ensemble.input}
        read = {entry.name for entry in ensemble.output}
        for step in ensemble.ensemble_scheduling.step:
            written.update(step.output_map.values())
            read.update(step.input_map.values())
        return sorted(written - read if writes else read - written)

    def _ends(self, tensor: str) -> Iterator[_End]:
        ensemble = self.ensemble.config
        for side, entries in (("input", ensemble.input), ("output", ensemble.output)):
            for index, entry in enumerate(entries):
                if entry.name == tensor:  # Inside an ensemble, its own tensors are reshaped.
                    inner = Entry(tensor, entry.data_type, entry.shape)
                    owner, batching = f"the ensemble's {side}", ensemble.max_batch_size > 0
                    yield _End(owner, side == "input", (side, index), inner, batching)
        for index, step in enumerate(ensemble.ensemble_scheduling.step):
            for side, mapping in (("input", step.input_map), ("output", step.output_map)):
                for name in sorted(name for name, value in mapping.items() if value == tensor):
                    ours = step.model_name == self.model
                    config = (self.config if ours else self.configs(step.model_name)) or Config()
                    stated = (
                        entry
                        for entry in (config.input if side == "input" else config.output)
                        if entry.name == name and entry.dims and entry.data_type != NO_TYPE
                    )
                    yield _End(
                        f"{side} {quote(name)} of {quote(step.model_name)}",
                        side == "output",
                        (*_STEPS, index, f"{side}_map", name),
                        next(stated, None),
                        config.max_batch_size > 0,
                    )
