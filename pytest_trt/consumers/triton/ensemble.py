"""Whether the steps of an ensemble fit the models that they run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, permutations

from msgspec.structs import replace

from pytest_trt.consumers.source import Place
from pytest_trt.consumers.triton.config import NO_TYPE, Config, Document, Entry, Step
from pytest_trt.consumers.triton.entries import agree, array, string
from pytest_trt.consumers.triton.names import UNVERIFIED
from pytest_trt.consumers.triton.sizes import EngineEnd, judge_sizes
from pytest_trt.consumers.triton.wiring import (
    STEPS,
    End,
    ends_by_tensor,
    setting_faults,
    stream_faults,
    wiring_faults,
)
from pytest_trt.facts.events import NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import DYNAMIC
from pytest_trt.facts.text import dims, names, quote
from pytest_trt.rules.contract.links import Stage

RULE = "triton-ensemble-mismatch"


@dataclass(frozen=True)
class Member:
    """A model that a step runs. `config` is as Triton would have it, as far as that is known."""

    config: Config
    versions: list[int]
    is_complete: bool  # Whether a side that lists nothing has nothing.
    stage: Stage | None = None  # Its engine, in the profiles that the config selects.
    is_tensorrt: bool = False

    @cached_property
    def entries(self) -> dict[str, dict[str, Entry]]:
        sides = {"input": self.config.input, "output": self.config.output}
        return {side: {e.name: e for e in reversed(given)} for side, given in sides.items()}

    def ambiguous(self, side: str) -> set[str]:
        """Return the names that no step can map. Triton overlooks an input's exact repeat."""
        listed = self.config.output if side == "output" else set(self.config.input)
        return {name for name, times in Counter(e.name for e in listed).items() if times > 1}


@dataclass(frozen=True)
class _Type:
    data_type: str
    dims: tuple[int, ...]
    batching: bool

    @property
    def full(self) -> tuple[int, ...]:
        return (DYNAMIC,) * self.batching + self.dims


@dataclass(frozen=True)
class EnsembleCheck:
    """`members` gives None for a model that cannot be told. `model` is the one being checked."""

    ensemble: Document
    members: Callable[[str], Member | None]
    model: str
    deployed: bool  # Otherwise more versions may come, with the plans.

    @cached_property
    def _ends(self) -> dict[str, list[End]]:
        return ends_by_tensor(self.ensemble.config)

    def events(self) -> Iterator[Finding | NotVerified]:
        config = self.ensemble.config
        yield from (self._finding(*fault) for fault in setting_faults(config))
        known = [
            (index, step, member)
            for index, step in enumerate(config.steps)
            if (member := self.members(step.model_name))
        ]
        limits = ((member.config.max_batch_size, step.model_name) for _, step, member in known)
        most, model = min((limit for limit in limits if limit[0] > 0), default=(0, ""))
        if 0 < most < (taken := config.max_batch_size):
            message = f"the ensemble takes batches of {taken}, and {quote(model)} of {most}."
            yield self._finding(("max_batch_size",), message, f"Write max_batch_size: {most}")
        for index, step, member in known:
            yield from self._version((*STEPS, index), step, member)
        # A wrong map also leaves tensors loose, and its own finding says more.
        faults = [
            finding
            for index, step, member in known
            for side in ("input", "output")
            for finding in self._map((*STEPS, index), step, member, side)
        ] or [self._finding(*fault) for fault in wiring_faults(config)]
        yield from faults
        if faults:
            return
        for tensor, ends in self._ends.items():
            events = list(self._tensor(tensor, ends))
            yield from events or self._between_engines(ends)
        decoupled = {i for i, _, m in known if m.config.model_transaction_policy.decoupled}
        yield from (self._finding(*fault) for fault in stream_faults(config, decoupled))

    def _finding(self, at: Place, message: str, remedy: str, tensor: str | None = None) -> Finding:
        return self.ensemble.source.finding(RULE, at, message, remedy, tensor)

    def _version(self, place: Place, step: Step, member: Member) -> Iterator[Finding | NotVerified]:
        model, version, loaded = quote(step.model_name), step.model_version, member.versions
        if version in (-1, *loaded) or (self.deployed and not loaded):
            return
        if not self.deployed and version and member.config.version_policy.allows(version):
            label = self.ensemble.source.label
            yield NotVerified(
                f"version {version} of {model}, which {label} needs, is not there yet"
            )
            return
        message = f"the step needs version {version} of {model}"
        message += f", whose policy loads {names(map(str, loaded))}." if loaded else "."
        message += "" if version else " With no model_version, it is 0."
        yield self._finding((*place, "model_version"), message, "Write model_version: -1")

    def _map(self, at: Place, step: Step, member: Member, side: str) -> Iterator[Finding]:
        mapping = step.input_map if side == "input" else step.output_map
        known, model = member.entries[side], quote(step.model_name)
        if not known and not member.is_complete:
            return
        unmapped = {name: entry for name, entry in known.items() if name not in mapping}
        choices = names(reversed(known))
        if side == "output" and not mapping:
            example = string(next(reversed(known), "OUTPUT"))
            remedy = f'Add output_map {{ key: {example} value: "TENSOR" }}'
            yield self._finding(at, f"the step of {model} maps no output.", remedy)
        for name in sorted(mapping.keys() & member.ambiguous(side)):
            message = f"the config of {model} lists {side} {quote(name)} more than once."
            yield self._finding((*at, f"{side}_map", name), message, "Keep one entry there.", name)
        for name in sorted(mapping.keys() - known):
            tensor, remedy = mapping[name], "Take it out."
            if tensor in unmapped and len(self._ends[tensor]) == 1:  # They are swapped.
                del unmapped[tensor]
                remedy = f"Write key: {string(tensor)} value: {string(name)}"
            elif unmapped:
                remedy = f"Write key: {string(unmapped.popitem()[0])}"
            message = f"{model} has no {side} {quote(name)}, only {choices}."
            yield self._finding((*at, f"{side}_map", name), message, remedy, name)
        for name in reversed(unmapped) if side == "input" else ():
            if not unmapped[name].optional:
                remedy = f'Add input_map {{ key: {string(name)} value: "TENSOR" }}'
                message = f"nothing feeds input {quote(name)} of {model}."
                yield self._finding(at, message, remedy, name)

    def _type(self, end: End) -> _Type | None:
        config = self.ensemble.config
        if end.step is None:  # Inside an ensemble, its own tensors are reshaped.
            entry = (config.input if end.side == "input" else config.output)[int(end.place[1])]
            return _Type(entry.data_type, entry.shape, config.max_batch_size > 0)
        member = self.members(end.model)
        stated = member and member.entries[end.side].get(end.name)
        if not member or not stated or not stated.dims or stated.data_type == NO_TYPE:
            return None
        return _Type(stated.data_type, stated.dims, member.config.max_batch_size > 0)

    def _tensor(self, tensor: str, ends: list[End]) -> Iterator[Finding | NotVerified]:
        types: dict[_Type, End] = {}
        for end in sorted(ends, key=lambda end: not end.writes):
            if stated := self._type(end):
                types.setdefault(stated, end)
            else:
                yield self._untyped(tensor, end)
        for one, other in combinations(types, 2):
            if one.data_type != other.data_type or not (
                agree(one.dims, other.dims) or agree(one.full, other.full)
            ):
                yield self._mismatch(tensor, {types[one]: one, types[other]: other})
                return

    def _untyped(self, tensor: str, end: End) -> Finding | NotVerified:
        member, source = self.members(end.model), self.ensemble.source
        why = f"since no config or snapshot gives the type and dims of {end}"
        if member is None or member.is_tensorrt:  # Its absence, or its snapshot's, is reported.
            return NotVerified(f"{quote(tensor)} in {source.label}, {why}")
        message = f"{quote(tensor)} was not checked, {why}."
        remedy = f"Write its data_type and dims in the config of {quote(end.model)}."
        return source.finding(UNVERIFIED, end.place, message, remedy, end.name)

    def _between_engines(self, ends: list[End]) -> Iterator[Finding | NotVerified]:
        steps = filter(None, map(self._engine_end, ends))
        for writer, reader in permutations(steps, 2):
            if not writer.end.writes or reader.end.writes:
                continue
            for event in judge_sizes(writer, reader, self.ensemble.config.max_batch_size):
                if isinstance(event, NotVerified):
                    yield event
                elif self._is_narrowed(writer):
                    yield NotVerified(f"whether the ensemble allows this: {event.headline}")
                else:
                    at = self._finding(reader.end.place, event.message, event.remedy)
                    yield replace(event, message=at.message, file=at.file, line=at.line)

    def _engine_end(self, end: End) -> EngineEnd | None:
        member = None if end.step is None else self.members(end.model)
        entry = member.entries[end.side].get(end.name) if member else None
        if not member or not member.stage or not entry:
            return None
        found = EngineEnd(end, entry, member.stage, member.config.max_batch_size)
        return found if found.is_plain else None

    def _is_narrowed(self, writer: EngineEnd) -> bool:
        """Return whether some config fixes an input's size that this step's engine leaves open."""
        step, tensors = self.ensemble.config.steps[writer.end.step or 0], writer.stage.tensors
        return any(
            declared == DYNAMIC != size
            for name, tensor in step.input_map.items()
            if name in tensors
            for stated in filter(None, map(self._type, self._ends[tensor]))
            for declared, size in zip(tensors[name].shape[::-1], stated.dims[::-1], strict=False)
        )

    def _mismatch(self, tensor: str, types: dict[End, _Type]) -> Finding:
        """The message is the same in the checks of the models at both ends."""
        (first, one), (second, other) = types.items()
        kept, changed = sorted(types, key=self._certainty, reverse=True)
        if one.data_type != other.data_type:
            has, fix = (one.data_type, other.data_type), f"data_type: {types[kept].data_type}"
        else:
            has = dims(one.full), dims(other.full)
            fix = f"dims: {array(types[kept].full[types[changed].batching :])}"
        message = f"{quote(tensor)} is {has[0]} as {first}, and {has[1]} as {second}."
        remedy = f"Make them agree. For {changed}, that is {fix}"
        return self._finding(second.place, message, remedy, kept.name)

    def _certainty(self, end: End) -> tuple[bool, ...]:
        """An end that an engine confirms is right, and else a model's is likelier to be."""
        member = self.members(end.model) if end.step is not None else None
        return end.model == self.model, bool(member and member.stage), member is not None
