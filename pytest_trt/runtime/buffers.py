"""The memory behind a context's tensors."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from pytest_trt.facts.base import RunError
from pytest_trt.facts.captured import Overrun
from pytest_trt.facts.snapshot import Location
from pytest_trt.runtime import api, cuda
from pytest_trt.runtime.dtypes import Array

ALIGNMENT = 256
GUARD_BYTES = 64 << 10
# Unlike one byte repeated, no fill and no computed value is likely to match it for long.
_PATTERN = np.resize(np.array([0xA5, 0x3C, 0x96, 0xC3, 0x69], np.uint8), GUARD_BYTES)


class _Memory(Protocol):
    address: int

    def write(self, offset: int, data: Array) -> None: ...
    def fill(self, offset: int, nbytes: int, byte: int) -> None: ...
    def read(self, offset: int, nbytes: int) -> Array: ...
    def free(self) -> None: ...


class _DeviceMemory:
    def __init__(self, nbytes: int, stream: cuda.Stream) -> None:
        self._stream = stream
        self.address = int(cuda.call("cuMemAlloc", nbytes))

    def _do(self, function: str, target: int, source: int, nbytes: int) -> None:
        if nbytes:
            cuda.call(function, target, source, nbytes, self._stream.handle)
            self._stream.synchronize()

    def write(self, offset: int, data: Array) -> None:
        self._do("cuMemcpyHtoDAsync", self.address + offset, data.ctypes.data, data.size)

    def fill(self, offset: int, nbytes: int, byte: int) -> None:
        self._do("cuMemsetD8Async", self.address + offset, byte, nbytes)

    def read(self, offset: int, nbytes: int) -> Array:
        data = np.empty(nbytes, np.uint8)
        self._do("cuMemcpyDtoHAsync", data.ctypes.data, self.address + offset, nbytes)
        return data

    def free(self) -> None:
        cuda.free(self.address)


class HostMemory:
    """Where a shape tensor lives: TensorRT reads it on the CPU, as late as the enqueue."""

    def __init__(self, nbytes: int) -> None:
        memory = np.zeros(nbytes + ALIGNMENT, np.uint8)
        self._data = memory[-memory.ctypes.data % ALIGNMENT :][:nbytes]
        self.address: int = self._data.ctypes.data

    def write(self, offset: int, data: Array) -> None:
        self._data[offset : offset + data.size] = data

    def fill(self, offset: int, nbytes: int, byte: int) -> None:
        self._data[offset : offset + nbytes] = byte

    def read(self, offset: int, nbytes: int) -> Array:
        return self._data[offset : offset + nbytes].copy()

    def free(self) -> None:
        """NumPy owns the memory."""


class Buffer:
    """One tensor's memory and, if `guarded`, a known pattern on each side of it."""

    def __init__(
        self, location: Location, nbytes: int, stream: cuda.Stream, *, guarded: bool = False
    ) -> None:
        self.nbytes = nbytes
        self._guard = GUARD_BYTES * guarded
        whole = max(nbytes + 2 * self._guard, 1)  # An empty tensor needs an address too.
        self._memory: _Memory = (
            HostMemory(whole) if location == "HOST" else _DeviceMemory(whole, stream)
        )
        self.address = self._memory.address + self._guard
        for offset in (0, self._guard + nbytes) if guarded else ():
            self._memory.write(offset, _PATTERN)

    def write(self, data: Array) -> None:
        self._memory.write(self._guard, data)

    def fill(self, byte: int) -> None:
        self._memory.fill(self._guard, self.nbytes, byte)

    def read(self, nbytes: int) -> Array:
        return self._memory.read(self._guard, nbytes)

    def overrun(self, name: str) -> Overrun | None:
        """Return how far the guards have been written into, if at all."""
        before, after = (
            np.flatnonzero(self._memory.read(offset, self._guard) != _PATTERN[: self._guard])
            for offset in (0, self._guard + self.nbytes)
        )
        reach = self._guard - int(before.min(initial=self._guard)), int(after.max(initial=-1)) + 1
        return Overrun(name, self.nbytes, *reach) if any(reach) else None

    def free(self) -> None:
        self._memory.free()


class Deferred:
    """An output whose size depends on the data, so that TensorRT asks for it while it runs."""

    def __init__(self, location: Location, stream: cuda.Stream) -> None:
        self._location = location
        self._stream = stream
        self.buffers: list[Buffer] = []
        self.shape: tuple[int, ...] | None = None
        self.error: RunError | None = None
        self.fill_byte = 0
        self.guarded = False
        self._largest = 0

    def allocate(self, nbytes: int) -> int:
        # TensorRT 8.5 asks for the upper bound at first. Later it may ask for the size of the
        # previous result, and write a larger one.
        nbytes = self._largest = max(nbytes, self._largest)
        if self.buffers and self.buffers[-1].nbytes >= nbytes:  # As in a loop of timed enqueues.
            return self.buffers[-1].address
        try:
            self.buffers.append(Buffer(self._location, nbytes, self._stream, guarded=self.guarded))
            self.buffers[-1].fill(self.fill_byte)
        except RunError as error:  # TensorRT would swallow it.
            self.error = error
            return 0
        return self.buffers[-1].address

    def free(self) -> None:
        while self.buffers:
            self.buffers.pop().free()
        self.shape = self.error = None

    def allocator(self, trt: api.Module) -> object:
        """Return an IOutputAllocator that serves this output."""
        output = self

        class Allocator(trt.IOutputAllocator):  # type: ignore[misc, name-defined]
            def reallocate_output(self, name: str, memory: int, size: int, alignment: int) -> int:
                return output.allocate(size)

            def reallocate_output_async(
                self, name: str, memory: int, size: int, alignment: int, stream: int
            ) -> int:
                return output.allocate(size)

            def notify_shape(self, name: str, shape: api.Dims) -> None:
                output.shape = tuple(shape)

        return Allocator()
