"""Fill an input with the values that were chosen for it.

Masks, lengths, positions and padding ids all follow `_lengths`, so they agree with each other.
Golden files hold a hash of these arrays. To make other ones, add a kind.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from pytest_trt.facts.values import Values
from pytest_trt.inputs import bits
from pytest_trt.runtime.dtypes import Array

# The hundredths of each row that are not padding. The first has some, since it may be the only one.
_FILLED = (70, 100, 40, 85, 55, 25, 95, 60)
_PATCHES, _LEAST_SIDE = 4, 16


@dataclass(frozen=True)
class _Input:
    values: Values
    seed: str
    shape: tuple[int, ...]
    extent: int  # The size of the values' `axis`, or 0.

    @property
    def width(self) -> int:
        return self.shape[-1] if self.shape else 1

    def by_row(self, each: Callable[[int], Array]) -> Array:
        """Return a value for each row of the batch, shaped to broadcast along the other axes."""
        rows = self.shape[0] if len(self.shape) > 1 else 1
        return each(rows).reshape(-1, *[1] * (len(self.shape) - 1))


def fill(values: Values, name: str, shapes: Mapping[str, tuple[int, ...]]) -> Array:
    """Return the input `name` of a request, as FP32 or INT64."""
    axis, shape = values.axis, shapes[name]
    extent = sum(shapes.get(axis.input, ())[axis.index :][:1]) if axis else 0
    made = _KINDS[values.kind](_Input(values, name + "'" * values.other, shape, extent))
    return np.broadcast_to(made, shape or (1,)).reshape(shape)


def _lengths(rows: int, size: int, other: bool = False) -> Array:
    lengths = np.minimum(np.maximum(np.resize(_FILLED, rows) * size // 100, 1), size)
    return np.where(lengths < size, size, size // 2) if other else lengths


def _noise(given: _Input) -> Array:
    """Half of it is constant over patches, since a network averages plain noise away."""
    shape, values = given.shape, given.values
    share = bits.fractions(given.seed, shape)
    if sides := [axis for axis in range(1, len(shape))[-2:] if shape[axis] >= _LEAST_SIDE]:
        coarse = tuple(_PATCHES if axis in sides else size for axis, size in enumerate(shape))
        patches = bits.fractions(f"{given.seed}/patches", coarse)
        for axis in sides:
            patches = patches.take(np.arange(shape[axis]) * _PATCHES // shape[axis], axis)
        share += patches
        share /= 2
    share *= np.float32(values.high - values.low)
    share += np.float32(values.low)
    return share


def _whole(given: _Input) -> Array:
    values, low = given.values, int(given.values.low)
    high = max(given.extent - 1, 0) if values.axis else int(values.high)
    made = bits.whole_numbers(given.seed.removesuffix("'"), given.shape, low, high)
    if made.size > 1:  # Both ends are met, however small the input is.
        last = _lengths(1, given.width)[0] - 1  # The highest id may be the one that ends a text.
        made.flat[[last, last - 1 if last > 1 else last + 1]] = high, low
    spans = np.array(values.highs if len(values.highs) == given.width else high) - low + 1
    steps = bits.whole_numbers(given.seed, given.shape, 0, high - low) if values.other else None
    made = made - low if steps is None else made - low + 1 + steps % np.maximum(spans - 1, 1)
    made = made % spans + low
    if values.padding is not None and len(given.shape) > 1:
        lengths = given.by_row(lambda rows: _lengths(rows, given.width))
        made = np.where(np.arange(given.width) < lengths, made, values.padding)
    return made


def _mask(given: _Input) -> Array:
    """With a cache, the padding ends the cache. So no token is left with nothing to attend to."""
    values, steps = given.values, np.arange(given.width)
    padded = given.width - given.extent if given.extent < given.width else given.width
    lengths = given.by_row(lambda rows: _lengths(rows, padded, values.other))
    return np.where((steps < lengths) | (steps >= padded), int(values.high), int(values.low))


def _positions(given: _Input) -> Array:
    """They skip a few halfway, or they would be what a model assumes when it is given none."""
    values, steps, cached = given.values, np.arange(given.width), given.extent - given.width
    start = given.by_row(lambda rows: _lengths(rows, cached) if cached > 0 else np.arange(rows) + 1)
    made = start + steps + 3 * (steps >= (given.width + 1) // 2)
    made = made + (steps + 1) * values.other
    return np.asarray(made % (int(values.high) + 1) if values.high else made)


def _row_lengths(given: _Input) -> Array:
    rows = given.shape[0] if given.shape else 1
    lengths = _lengths(rows + 1, given.extent, given.values.other)[int(given.values.full) :][:rows]
    return lengths.reshape(-1, *[1] * (len(given.shape) - 1))


def _places(given: _Input) -> Array:
    size = given.extent or int(given.values.high) + 1
    steps = np.arange(math.prod(given.shape))
    first = max(_lengths(1, size)[0] - len(steps), 0) + given.values.other
    return np.asarray((first + steps) % size).reshape(given.shape)


_KINDS: dict[str, Callable[[_Input], Array]] = {
    "noise": _noise,
    "whole": _whole,
    "mask": _mask,
    "positions": _positions,
    "lengths": _row_lengths,
    "places": _places,
}
