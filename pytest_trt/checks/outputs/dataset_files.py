"""One file of a data set: its inputs, its labels, and the batches that an engine takes it in."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pytest_trt.facts.base import InputError
from pytest_trt.facts.bindings import BindingReport, TensorBinding
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.snapshot import DYNAMIC
from pytest_trt.facts.text import count, dims, names, nearest, quote
from pytest_trt.files.arrays import Arrays, portable, read_npz
from pytest_trt.rules.accuracy.samples import has_rows
from pytest_trt.rules.accuracy.verdict import invalid
from pytest_trt.runtime.dtypes import Array, numpy_dtype
from pytest_trt.runtime.input_arrays import check_type, sizes_of


@dataclass(frozen=True)
class Batch:
    profile: int
    inputs: Arrays
    rows: int  # How many are the file's own,
    size: int  # and how many there are with those that fill it up.


@dataclass(frozen=True)
class DataFile:
    name: str
    inputs: Arrays
    labels: Arrays
    rows: int
    batched: tuple[str, ...]  # The inputs that have those rows.

    @classmethod
    def read(cls, path: Path, name: str, bindings: BindingReport) -> DataFile:
        try:
            labels = read_npz(path)
            if absent := [tensor.name for tensor in bindings.inputs if tensor.name not in labels]:
                others = [key for key in labels if key not in bindings.contract.inputs]
                hint = nearest(absent[0], others)
                hint = f" {hint}" if hint.endswith("?") else ""
                raise InputError(
                    f"it lacks the input {quote(absent[0])}, and has {names(labels)}.{hint}"
                )
            inputs = {t.name: _as_input(t, labels.pop(t.name)) for t in bindings.inputs}
        except ValueError as error:
            raise _unusable(name, str(error)) from None
        tensors = [t for t in bindings.inputs if t.shape and not t.is_shape_tensor]
        tensors = [t for t in tensors if t.shape[0] == DYNAMIC] or tensors
        rows = next((len(inputs[t.name]) for t in tensors if inputs[t.name].ndim), 1)
        if rows == 0:
            raise _unusable(name, "it has no rows")
        batched = tuple(t.name for t in tensors if has_rows(inputs[t.name], rows))
        return cls(name, inputs, labels, rows, batched)

    def batches(self, bindings: BindingReport) -> Iterator[Batch]:
        """Yield the file as it is or, if no profile takes that, cut up and filled with repeats."""
        ranges, start = self._batch_sizes(bindings), 0
        while start < self.rows:
            left = self.rows - start
            sizes = {profile: min(max(left, low), high) for profile, (low, high) in ranges.items()}
            # The smallest batch that holds the rest, or else the largest.
            profile = min(sizes, key=lambda p: (sizes[p] < left, abs(sizes[p] - left)))
            size, rows = sizes[profile], min(sizes[profile], left)
            chosen = start + np.arange(size) % rows
            cut = {name: self.inputs[name][chosen] for name in self.batched if size != self.rows}
            yield Batch(profile, self.inputs | cut, rows, size)
            start += rows

    def answers(
        self, bindings: BindingReport, run: Callable[[Batch], Arrays], kept: Collection[str]
    ) -> Arrays:
        """Return the `kept` outputs for the file's rows."""
        parts: dict[str, list[Array]] = {}
        for batch in self.batches(bindings):
            outputs = {name: _widened(a) for name, a in run(batch).items() if name in kept}
            if batch.size == self.rows:
                return outputs
            for name, array in outputs.items():
                earlier = parts.setdefault(name, [])
                like = earlier[0] if earlier else array
                if array.shape != (batch.size, *like.shape[1:]):
                    raise _unusable(
                        self.name,
                        f"no profile takes its {count(self.rows, 'row')} at once, and the outputs "
                        f"cannot be put together. {quote(name)} is {dims(array.shape)} for a batch "
                        f"of {batch.size}",
                        "Write files that a profile takes as they are.",
                    )
                earlier.append(array[: batch.rows])
        return {name: np.concatenate(arrays) for name, arrays in parts.items()}

    def _batch_sizes(self, bindings: BindingReport) -> dict[int, tuple[int, int]]:
        """Return the least and the most rows of each profile that takes rows like these."""
        contract, found = bindings.contract, {}
        request = {t.name: sizes_of(t, self.inputs[t.name]) for t in bindings.inputs}
        batched = [name for name in self.batched if name in request]
        for profile in range(contract.profile_count):
            ranges = [contract.inputs[name].range(profile) for name in batched]
            low = max((size for each in ranges for size in each.min[:1]), default=self.rows)
            high = min((size for each in ranges for size in each.max[:1]), default=self.rows)
            largest = request | {name: (high, *request[name][1:]) for name in batched}
            if high and contract.refusal(largest, profile) is None:
                found[profile] = low, high
        if not found:
            refusal = contract.refusal(request, 0)
            raise _unusable(self.name, refusal[1] if refusal else "no profile takes it")
        return found


def _unusable(name: str, reason: str, remedy: str | None = None) -> Blocked:
    end = "" if reason.endswith((".", "?")) else "."
    return invalid(f"{quote(name)} cannot be used: {reason}{end}", remedy)


def _as_input(tensor: TensorBinding, array: Array) -> Array:
    dtype = numpy_dtype(tensor.dtype)
    if array.dtype == np.dtype(f"V{dtype.itemsize}") and dtype.isbuiltin == 2:
        array = array.view(dtype)  # NumPy saves bfloat16 and its kin as plain bytes.
    check_type(tensor, array)
    return array[None] if array.ndim == len(tensor.shape) - 1 else array


def _widened(array: Array) -> Array:
    """A metric's own sums would overflow or round in float16, and on the engine's side alone."""
    return array.astype(np.float32) if array.dtype == np.float16 else portable(array)
