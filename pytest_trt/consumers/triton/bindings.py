"""Every mention of an engine's tensor in a config, and whether the names are the engine's."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pytest_trt.consumers.source import Place
from pytest_trt.consumers.triton.completion import Completion
from pytest_trt.consumers.triton.config import BatchInput, Entry
from pytest_trt.consumers.triton.entries import described, fields, shapeless, string
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import DYNAMIC, Mode, TensorContract
from pytest_trt.facts.text import names, quote

Role = Literal["input", "output", "control_input", "batch_input", "state"]
# Each wrong name is compared with each unlisted one, up to this many pairs in all.
_MAX_COMPARISONS = 2500


@dataclass(frozen=True)
class Binding:
    """`entry` is what Triton takes the tensor for. `kind` is a control's or a batch input's."""

    role: Role
    mode: Mode
    place: Place
    key: str  # The field that holds the name.
    entry: Entry
    kind: str = ""

    @property
    def is_listed(self) -> bool:
        return self.role in ("input", "output")

    @property
    def follows_batch(self) -> bool:
        """Whether, under batching, its first axis or shape value is the size of the batch."""
        return self.role != "batch_input" and not self.entry.allow_ragged_batch

    def __str__(self) -> str:
        return f"{self.role} {quote(self.entry.name)}"


Pairs = list[tuple[Binding, TensorContract]]


def _bindings(completion: Completion) -> Iterator[Binding]:
    """In Triton's order, so that a state comes after an entry for the same tensor."""
    config = completion.config
    for index, entry in enumerate(config.input):
        yield Binding("input", "INPUT", ("input", index), "name", entry)
    for index, entry in enumerate(config.output):
        yield Binding("output", "OUTPUT", ("output", index), "name", entry)
    for index, given in enumerate(config.sequence.control_input):
        place: Place = ("sequence_batching", "control_input", index)
        for control in given.control:
            data_type = control.data_type if control.is_id else next(iter(control.values), "")
            entry = Entry(given.name, data_type, (1,))
            yield Binding("control_input", "INPUT", place, "name", entry, control.kind)
    for index, batch in enumerate(config.batch_input):
        for name in batch.target_name:
            entry = Entry(name, batch.data_type, _batch_dims(completion, batch))
            place = ("batch_input", index)
            yield Binding("batch_input", "INPUT", place, "target_name", entry, batch.kind)
    for index, state in enumerate(config.sequence.state):
        place = ("sequence_batching", "state", index)
        read, written = (
            Entry(name, state.data_type, state.dims)
            for name in (state.input_name, state.output_name)
        )
        yield Binding("state", "INPUT", place, "input_name", read)
        yield Binding("state", "OUTPUT", place, "output_name", written)


def source_rank(completion: Completion, batch: BatchInput) -> int:
    source = completion.inputs.get(batch.source_input[0]) if batch.source_input else None
    return DYNAMIC if source is None else len(source.shape)


def _batch_dims(completion: Completion, batch: BatchInput) -> tuple[int, ...]:
    rank = source_rank(completion, batch)
    ranks = (rank,) if rank else ()
    if completion.batching:
        return ranks if batch.kind == "BATCH_ITEM_SHAPE" else ()
    return {
        "BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO": (2,),
        "BATCH_MAX_ELEMENT_COUNT_AS_SHAPE": (DYNAMIC,),
        "BATCH_ITEM_SHAPE": (1, *ranks),
        "BATCH_ITEM_SHAPE_FLATTEN": ranks,
    }.get(batch.kind, (1,))


def match_names(completion: Completion) -> tuple[Pairs, list[Finding]]:
    """Return each binding with its tensor, and the findings on those that have none."""
    matched: dict[str, Binding] = {}
    findings, strays = [], []
    for binding in _bindings(completion):
        name = binding.entry.name
        if name not in completion.tensors or completion.tensors[name].mode != binding.mode:
            strays.append(binding)
        elif name not in matched:
            matched[name] = binding
        elif binding.role != "state":
            findings.append(_twice(completion, matched[name], binding))
    missing = {name: tensor for name, tensor in completion.tensors.items() if name not in matched}
    for mode in ("INPUT", "OUTPUT"):
        findings += _strays(completion, [b for b in strays if b.mode == mode], missing)
    for tensor in missing.values():
        text = _entry_text(completion, tensor)
        message = f"the engine's {described(tensor)} is not listed, and Triton needs them all."
        place = (tensor.mode.lower(),)
        findings.append(
            completion.source.finding(
                "triton-name-mismatch", place, message, f"Add {text}", tensor.name
            )
            if text
            else shapeless(tensor)
        )
    return [(binding, completion.tensors[name]) for name, binding in matched.items()], findings


def _entry_text(completion: Completion, tensor: TensorContract) -> str | None:
    entry = completion.ideal(tensor)
    return f"{tensor.mode.lower()} {{ {' '.join(fields(entry))} }}" if entry else None


def _twice(completion: Completion, first: Binding, second: Binding) -> Finding:
    name = second.entry.name
    message = f"{second} is already listed as {first.role}."
    remedy = f"Take the {first.role} entry out." if first.role != second.role else "Keep one."
    if first.role == "input" and not completion.written.input:
        message = f"with no input listed, auto-complete lists them all, and so {second} twice."
        remedy = "List the inputs that clients send, as pytest-trt triton generate prints them."
    return completion.source.finding("triton-name-mismatch", second.place, message, remedy, name)


def _strays(
    completion: Completion, strays: list[Binding], missing: dict[str, TensorContract]
) -> Iterator[Finding]:
    """Judge one side's names that the engine lacks. The tensors they stand for leave `missing`."""
    if not strays:
        return
    side = strays[0].mode.lower()
    tensors = completion.engine.inputs if side == "input" else completion.engine.outputs
    choices = names(tensors)
    free = {name.casefold(): name for name in missing if name in tensors}
    compare = len(strays) * len(free) <= _MAX_COMPARISONS
    cutoff = 0 if len(free) == 1 == len(strays) else 0.6
    uncut = defaultdict(list)
    for name in reversed(free.values()):
        uncut[name.partition(" ")[0]].append(name)
    for binding in strays:
        name = binding.entry.name
        message = f"{binding} is not in the engine, whose {side}s are {choices}."
        remedy = "Take it out."
        if binding.is_listed and not getattr(completion.written, side):
            message = (
                f"auto-complete cuts the name of an {side} at its first space, to {quote(name)}."
            )
            remedy = f"List every {side}, as pytest-trt triton generate prints them."
            if uncut[name]:
                missing.pop(uncut[name].pop(), None)
        elif tensor := completion.tensors.get(name):
            message = f"{binding} is an {tensor.mode.lower()} of the engine."
            if missing.pop(name, None) and (text := _entry_text(completion, tensor)):
                remedy = f"In its place, write {text}"
        elif compare and (close := difflib.get_close_matches(name.casefold(), free, 1, cutoff)):
            meant = free.pop(close[0])
            missing.pop(meant, None)
            remedy = f"Write {binding.key}: {string(meant)}"
        place = (*binding.place, binding.key)
        yield completion.source.finding("triton-name-mismatch", place, message, remedy, name)
