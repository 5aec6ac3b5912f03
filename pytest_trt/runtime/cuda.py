"""The few CUDA driver calls that we need, on the first visible GPU."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from pytest_trt.facts.base import RunError
from pytest_trt.facts.captured import Device, Obstacle
from pytest_trt.runtime.warm_up import LIBRARY

_ABSENT = ("CUDA_ERROR_NO_DEVICE", "CUDA_ERROR_STUB_LIBRARY")


@functools.cache
def _driver() -> Any:
    from cuda.bindings import driver

    return driver


def call(function: str, *arguments: object) -> Any:
    """Return the result of a driver call, or raise its error."""
    try:
        status, *results = getattr(_driver(), function)(*arguments)
    except RuntimeError as error:  # The driver is older than the bindings, and lacks the function.
        remedy = "Install cuda-bindings in the major version of this machine's CUDA."
        raise RunError(f"{function}: {error}", rule="runner-broken", remedy=remedy) from None
    if int(status):
        raise RunError(f"{function} failed with {status.name}")
    return results[0] if results else None


@functools.cache
def find_device() -> Device | Obstacle:
    try:
        ctypes.CDLL(LIBRARY)  # With no driver, this saves importing the bindings.
        (status,) = _driver().cuInit(0)
    except ImportError as error:
        return Obstacle("no-cuda-bindings", f"cuda-bindings cannot be imported ({error})")
    except (OSError, RuntimeError):  # The second is for a library that the bindings cannot use.
        return Obstacle("no-gpu", "this machine has no NVIDIA driver")
    if status.name in _ABSENT:
        return Obstacle("no-gpu", f"the driver sees no GPU ({status.name})")
    if int(status):
        return Obstacle("driver", f"cuInit failed with {status.name}")
    try:
        return _describe(0)
    except RunError as error:
        return Obstacle("driver", str(error))


def visible_devices() -> tuple[Device, ...]:
    number = call("cuDeviceGetCount") if isinstance(find_device(), Device) else 0
    return tuple(map(_describe, range(number)))


def _describe(ordinal: int) -> Device:
    handle, attributes = call("cuDeviceGet", ordinal), _driver().CUdevice_attribute
    major, minor, multiprocessors = (
        call("cuDeviceGetAttribute", getattr(attributes, f"CU_DEVICE_ATTRIBUTE_{name}"), handle)
        for name in ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT")
    )
    version = call("cuDriverGetVersion")
    return Device(
        name=call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode().strip(),
        compute_capability=f"{major}.{minor}",
        multiprocessors=multiprocessors,
        total_memory=call("cuDeviceTotalMem", handle),
        cuda_version=f"{version // 1000}.{version % 1000 // 10}",
    )


@functools.cache
def device_uuid() -> str:
    return bytes(call("cuDeviceGetUuid", call("cuDeviceGet", 0)).bytes).hex()


@functools.cache
def _primary_context() -> object:
    return call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", 0))


def activate() -> None:
    """Make the GPU's primary context current: the one that TensorRT and PyTorch use too."""
    call("cuCtxSetCurrent", _primary_context())


def is_usable() -> bool:
    """Return False after an error, such as an illegal address, that fails every later call."""
    return not int(_driver().cuCtxSynchronize()[0])


class Stream:
    def __init__(self) -> None:
        self.handle = int(call("cuStreamCreate", 0))

    def synchronize(self) -> None:
        call("cuStreamSynchronize", self.handle)

    def close(self) -> None:
        _driver().cuStreamDestroy(self.handle)  # Its error would be one already reported.


class CudaGraph:
    """What `enqueue` puts on a stream, captured so that it can be launched again."""

    def __init__(self, stream: int, enqueue: Callable[[], None]) -> None:
        self._stream, driver = stream, _driver()
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        call("cuStreamBeginCapture", stream, mode)
        try:
            enqueue()
        finally:  # A stream is of no use until its capture has ended, even a failed one.
            status, graph = driver.cuStreamEndCapture(stream)
        if int(status):
            raise RunError(f"the capture ended with {status.name}")
        try:
            self._executable = call("cuGraphInstantiate", graph, 0)
        finally:
            driver.cuGraphDestroy(graph)

    def launch(self) -> None:
        call("cuGraphLaunch", self._executable, self._stream)

    def close(self) -> None:
        _driver().cuGraphExecDestroy(self._executable)


def shares_host_memory() -> bool:
    """Return whether the GPU has no memory of its own, as on a Jetson."""
    integrated = _driver().CUdevice_attribute.CU_DEVICE_ATTRIBUTE_INTEGRATED
    return bool(call("cuDeviceGetAttribute", integrated, call("cuDeviceGet", 0)))


def free_memory() -> int:
    return int(call("cuMemGetInfo"))


def time_each(enqueue: Callable[[], None], stream: int, times: int) -> list[float]:
    """Return the milliseconds between a pair of events around each of back-to-back enqueues."""
    record = _driver().cuEventRecord  # A failure shows when the times are read.
    pairs = [(call("cuEventCreate", 0), call("cuEventCreate", 0)) for _ in range(times)]
    try:
        for start, end in pairs:
            record(start, stream)
            enqueue()
            record(end, stream)
        call("cuStreamSynchronize", stream)
        return [_elapsed(start, end) for start, end in pairs]
    finally:
        for event in (event for pair in pairs for event in pair):
            _driver().cuEventDestroy(event)


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(LIBRARY)


def _elapsed(start: Any, end: Any) -> float:
    # cuda-bindings 13 would call cuEventElapsedTime_v2, which drivers before CUDA 12.8 lack.
    milliseconds, events = ctypes.c_float(), (ctypes.c_void_p(int(e)) for e in (start, end))
    if status := _library().cuEventElapsedTime(ctypes.byref(milliseconds), *events):
        raise RunError(f"cuEventElapsedTime failed with {_driver().CUresult(status).name}")
    return milliseconds.value


def free(address: int) -> None:
    _driver().cuMemFree(address)  # As in Stream.close.
