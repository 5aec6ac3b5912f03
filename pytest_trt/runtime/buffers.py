"""The memory behind a context's tensors."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from pytest_trt.facts.base import RunError
from pytest_trt.facts.snapshot import Location
from pytest_trt.runtime import api, cuda
from pytest_trt.runtime.dtypes import Array

ALIGNMENT = 256


class Buffer(Protocol):
    address: int

    def write(self, data: Array) -> None: ...
    def fill(self, byte: int) -> None: ...
    def read(self, nbytes: int) -> Array: ...
    def free(self) -> None: ...


class DeviceBuffer:
    def __init__(self, nbytes: int, stream: cuda.Stream) -> None:
        self._nbytes = nbytes
        self._stream = stream
        self.address = int(cuda.call("cuMemAlloc", nbytes))

    def write(self, data: Array) -> None:
        if data.size:
            source = data.ctypes.data
            cuda.call("cuMemcpyHtoDAsync", self.address, source, data.size, self._stream.handle)
            self._stream.synchronize()

    def fill(self, byte: int) -> None:
        cuda.call("cuMemsetD8Async", self.address, byte, self._nbytes, self._stream.handle)
        self._stream.synchronize()

    def read(self, nbytes: int) -> Array:
        data = np.empty(nbytes, np.uint8)
        if nbytes:
            target = data.ctypes.data
            cuda.call("cuMemcpyDtoHAsync", target, self.address, nbytes, self._stream.handle)
            self._stream.synchronize()
        return data

    def free(self) -> None:
        cuda.free(self.address)


class HostBuffer:
    """Where a shape tensor lives: TensorRT reads it on the CPU, as late as the enqueue."""

    def __init__(self, nbytes: int) -> None:
        memory = np.zeros(nbytes + ALIGNMENT, np.uint8)
        self._data = memory[-memory.ctypes.data % ALIGNMENT :][:nbytes]
        self.address: int = self._data.ctypes.data

    def write(self, data: Array) -> None:
        self._data[: data.size] = data

    def fill(self, byte: int) -> None:
        self._data[:] = byte

    def read(self, nbytes: int) -> Array:
        return self._data[:nbytes].copy()

    def free(self) -> None:
        """NumPy owns the memory."""


def allocate(location: Location, nbytes: int, stream: cuda.Stream) -> Buffer:
    nbytes = max(nbytes, 1)  # An empty tensor needs an address too.
    return HostBuffer(nbytes) if location == "HOST" else DeviceBuffer(nbytes, stream)


class Deferred:
    """An output whose size depends on the data, so that TensorRT asks for it while it runs."""

    def __init__(self, location: Location, stream: cuda.Stream) -> None:
        self._location = location
        self._stream = stream
        self.buffers: list[Buffer] = []
        self.shape: tuple[int, ...] | None = None
        self.error: RunError | None = None
        self.fill_byte = 0

    def allocate(self, nbytes: int) -> int:
        try:
            self.buffers.append(allocate(self._location, nbytes, self._stream))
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
