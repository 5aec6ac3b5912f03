"""What Triton makes of a config once it has the engine: profiles, batching and auto-complete."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from pytest_trt.consumers.source import span
from pytest_trt.consumers.triton.config import NO_TYPE, Batcher, Document, Entry, Reshape
from pytest_trt.consumers.triton.entries import (
    TYPES,
    array,
    declared,
    entry_for,
    has_batch_axis,
    is_non_linear,
    shape_fields,
    string,
)
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot, TensorContract
from pytest_trt.facts.text import count, quote


class Completion:
    """`config` is the completed config, and `findings` are what went wrong on the way to it."""

    def __init__(self, document: Document, engine: Snapshot, *, auto_complete: bool) -> None:
        self.written = written = document.config
        self.source = document.source
        self.engine = engine
        self.tensors = {tensor.name: tensor for tensor in engine.tensors}
        self.findings: list[Finding] = []
        # Triton completes only a config whose first instance group is on a GPU.
        self.auto_complete = auto_complete and not written.enables("enable_multi_device")
        listed = [self._profiles(index) for index in range(len(written.instance_group))]
        self.groups = [profiles or (0,) for profiles in listed] or [(0,)]
        self.profiles = sorted({profile for group in self.groups for profile in group})
        self._limit, self._limiter = self._batch_limit({p for ps in listed for p in ps} or {0})
        # With a wrong profile or a misplaced batch axis, their consequences are not reported.
        self.shapes_settled = not self.findings
        self.max_batch = self._max_batch()
        self.batching = self.max_batch > 0
        self.inferred = self.batching and not written.max_batch_size
        self.config = replace(written, max_batch_size=self.max_batch)
        if self.auto_complete:
            self._complete()

    @cached_property
    def inputs(self) -> dict[str, Entry]:
        """The completed config's inputs by name."""
        return {entry.name: entry for entry in reversed(self.config.input)}

    @cached_property
    def scattered(self) -> set[str]:
        """The outputs that are the target of a batch_output."""
        return {name for batch in self.config.batch_output for name in batch.target_name}

    def ideal(self, tensor: TensorContract) -> Entry | None:
        return entry_for(tensor, self.batching, self.profiles)

    def _profiles(self, group: int) -> tuple[int, ...]:
        found = []
        have = self.engine.profile_count
        for text in self.written.instance_group[group].profile:
            number = re.match(r"\s*[+-]?[0-9]{1,10}", text)  # As std::stoi reads it.
            if number and 0 <= int(number[0]) < have:
                found.append(int(number[0]))
                continue
            self.findings.append(
                self.source.finding(
                    "triton-profile-missing",
                    ("instance_group", group, "profile"),
                    f"it selects profile {string(text)}, and the engine has "
                    f"{count(have, 'profile')}: {span(0, have - 1)}.",
                    f"Write profile: {array(string(str(index)) for index in range(have))}",
                )
            )
        return tuple(dict.fromkeys(found))

    def _batch_limit(self, profiles: set[int]) -> tuple[int, str | None]:
        """Return the largest batch of any profile, and the input that sets it."""
        inputs = self.engine.inputs.values()
        if not inputs:
            return 0, None
        return max(min(((*t.range(p).max, 0)[0], t.name) for t in inputs) for p in profiles)

    def _surplus(self, entry: Entry) -> int | None:
        """Return how many more axes, or shape values, the engine has than the entry."""
        tensor = self.tensors.get(entry.name)
        if tensor is None or not entry.shape or entry.allow_ragged_batch:
            return None
        if tensor.shape_tensor:
            return (*declared(tensor), 0)[0] - entry.shape[0]
        return len(tensor.shape) - len(entry.shape)

    @cached_property
    def hints(self) -> dict[str, bool]:
        """Whether each entry that auto-complete looks at hints at batching."""
        found = {}
        for entry in (*self.written.input, *self.written.output) if self.auto_complete else ():
            if entry.allow_ragged_batch:
                break
            if (surplus := self._surplus(entry)) is not None:
                found[entry.name] = surplus == 1
        return found

    def _max_batch(self) -> int:
        most = max(self.written.max_batch_size, 0)
        entries = (*self.written.input, *self.written.output)
        ragged = any(entry.allow_ragged_batch for entry in entries)
        surplus = [n for n in map(self._surplus, entries) if n is not None]
        if not most and self.auto_complete:
            # Triton batches on a single hint, and refuses a mix. Then we blame the fewer entries.
            batching = ragged or not surplus or 2 * surplus.count(1) > len(surplus)
            return self._limit if batching else 0
        if not ragged and set(surplus) == {0 if most else 1}:
            self.shapes_settled = False
            self.findings.append(self._misplaced_axis(most))
        elif self.auto_complete and self.shapes_settled and most > self._limit:
            self.findings.append(
                self.batch_finding(
                    f"max_batch_size is {most}, and the first axis of {quote(self._limiter or '')} "
                    f"goes up to {self._limit} in the selected profiles.",
                    f"Write max_batch_size: {self._limit}",
                    self._limiter,
                )
            )
        return most

    def _misplaced_axis(self, most: int) -> Finding:
        if not most:
            return self.batch_finding(
                "the dims leave the engine's first axis out, and max_batch_size is 0.",
                f"Write max_batch_size: {self._limit}",
            )
        remedy = "Write max_batch_size: 0"
        if 1 < most <= self._limit and has_batch_axis(self.engine, self.profiles):
            remedy = "\n".join(("Leave the batch axis out:", *self._without_batch_axis()))
        return self.batch_finding(
            f"max_batch_size is {most}, so Triton puts a batch axis in front of the dims, and they "
            "already have all of the engine's axes.",
            remedy,
        )

    def _without_batch_axis(self) -> Iterator[str]:
        for entry in (*self.written.input, *self.written.output):
            tensor = self.tensors.get(entry.name)
            if ideal := tensor and entry_for(tensor, True, self.profiles):
                without = ", with no reshape" if entry.reshape and not ideal.reshape else ""
                yield f"  name: {string(entry.name)} {' '.join(shape_fields(ideal))}{without}"

    def batch_finding(self, message: str, remedy: str, tensor: str | None = None) -> Finding:
        place = ("max_batch_size",)
        return self.source.finding("triton-batch-mismatch", place, message, remedy, tensor)

    def _complete(self) -> None:
        written = self.written
        # A name is cut at its first space, and then is no longer the engine's.
        inputs, outputs = (
            tuple(map(self._filled, given or (Entry(name.partition(" ")[0]) for name in tensors)))
            for given, tensors in (
                (written.input, self.engine.inputs),
                (written.output, self.engine.outputs),
            )
        )
        self.config = replace(self.config, input=inputs, output=outputs)
        if self.batching and self._limit > 1 and written.sequence_batching is None:
            self.config = replace(
                self.config, dynamic_batching=written.dynamic_batching or Batcher()
            )

    def _filled(self, entry: Entry) -> Entry:
        tensor = self.tensors.get(entry.name)
        if tensor is None:
            return entry
        if entry.data_type == NO_TYPE:
            entry = replace(entry, data_type=TYPES.get(tensor.dtype, NO_TYPE))
        if not entry.dims and tensor.shape_tensor:
            entry = replace(entry, dims=tuple(size - self.batching for size in declared(tensor)))
        elif not entry.dims:
            dims = declared(tensor)[self.batching :]
            entry = replace(entry, dims=dims or (1,), reshape=entry.reshape if dims else Reshape())
        return replace(
            entry,
            is_shape_tensor=entry.is_shape_tensor or tensor.shape_tensor,
            is_non_linear_format_io=entry.is_non_linear_format_io or is_non_linear(tensor),
        )
