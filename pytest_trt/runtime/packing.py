"""Between a NumPy array and the bytes that TensorRT reads or writes."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from pytest_trt.runtime.dtypes import FOUR_BIT, Array, numpy_dtype


@dataclass(frozen=True)
class Packing:
    """One tensor's memory at one shape.

    `strides` is None for row-major. Otherwise it is TensorRT's, and counts vectors of `components`
    scalars; the vector axis is padded to a whole number of vectors.
    """

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    vector_axis: int | None = None
    components: int = 1

    @property
    def scalars(self) -> int:
        """How many scalars the memory holds, padding included."""
        if self.strides is None or 0 in self.shape or not self.shape:
            return math.prod(self.shape)
        spans = (
            extent * stride for extent, stride in zip(self._extents, self.strides, strict=True)
        )
        return max(spans) * self.components

    @property
    def nbytes(self) -> int:
        if self.dtype in FOUR_BIT:
            return (self.scalars + 1) // 2
        return self.scalars * numpy_dtype(self.dtype).itemsize

    def pack(self, array: Array) -> Array:
        """Return the array's bytes. Padding is zero, as TensorRT requires of inputs."""
        if self.strides is None:
            flat = np.ascontiguousarray(array).reshape(-1)
        else:
            flat = np.zeros(self.scalars, array.dtype)
            for index, lane in self._lanes(flat):
                lane[...] = array.view(lane.dtype)[index]
        data: Array = flat.view(np.uint8)
        if self.dtype in FOUR_BIT:  # The first element is in the low half of a byte.
            data = np.append(data, np.zeros(data.size % 2, np.uint8)) & 0x0F
            return data[0::2] | data[1::2] << 4
        return data

    def unpack(self, data: Array) -> Array:
        """Return the array that `data` holds, without padding."""
        if self.dtype in FOUR_BIT:
            data = np.stack([data & 0x0F, data >> 4], axis=-1).reshape(-1)[: self.scalars]
        flat = data.view(numpy_dtype(self.dtype))
        if self.strides is None:
            return flat.reshape(self.shape)
        array = np.empty(self.shape, flat.dtype)
        for index, lane in self._lanes(flat):
            array.view(lane.dtype)[index] = lane
        return array

    @property
    def _extents(self) -> list[int]:
        return [
            -(-size // self.components) if axis == self.vector_axis else size
            for axis, size in enumerate(self.shape)
        ]

    def _lanes(self, flat: Array) -> list[tuple[tuple[slice, ...], Array]]:
        """Return, for each component of a vector, its part of the array and its view of `flat`."""
        bits = flat.view(f"u{flat.itemsize}")  # as_strided knows only NumPy's own types.
        steps = [stride * self.components * flat.itemsize for stride in self.strides or ()]
        lanes = []
        for lane in range(self.components if flat.size else 0):
            index = tuple(
                slice(lane, None, self.components) if axis == self.vector_axis else slice(None)
                for axis in range(len(self.shape))
            )
            shape = [len(range(size)[part]) for size, part in zip(self.shape, index, strict=True)]
            lanes.append((index, as_strided(bits[lane:], shape, steps)))
        return lanes
