"""An execution context, with its stream and its buffers."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeVar

import numpy as np
from msgspec.structs import replace

from pytest_trt.facts.base import UNKNOWN, InputError, RunError, Unknown
from pytest_trt.facts.bindings import BindingReport, TensorBinding
from pytest_trt.facts.captured import Overrun
from pytest_trt.facts.context import ContextDiagnostics, Readiness
from pytest_trt.facts.snapshot import DYNAMIC
from pytest_trt.facts.text import dims, names, nearest, quote
from pytest_trt.runtime import api, cuda, input_arrays
from pytest_trt.runtime.bindings import shape_of
from pytest_trt.runtime.buffers import Buffer, Deferred
from pytest_trt.runtime.diagnostics import read_diagnostics
from pytest_trt.runtime.dtypes import FILL, Array
from pytest_trt.runtime.host import Host
from pytest_trt.runtime.log import Messages
from pytest_trt.runtime.packing import Packing
from pytest_trt.runtime.readiness import read_readiness, shape_errors, unset_inputs

__tracebackhide__ = True

_Self = TypeVar("_Self", bound="ExecutionContext")


class ExecutionContext:
    """One execution context. `raw` is TensorRT's own IExecutionContext."""

    def __init__(self, host: Host, bindings: BindingReport, raw: api.IExecutionContext) -> None:
        self._host = host
        self._context: api.IExecutionContext | None = raw
        self._bindings = bindings
        self._guarded = False
        self._stream = cuda.Stream()
        self._buffers: dict[str, Buffer] = {}
        self._deferred: dict[str, Deferred] = {}
        self._has_listener: bool | Unknown = False
        self._listener: object = None  # Before 10.12, TensorRT does not keep it alive.
        self._last_call: tuple[str, Literal["ok", "failed"]] | None = None

    @property
    def _live(self) -> api.IExecutionContext:
        if self._context is None:
            raise RunError("this context is closed")
        return self._context

    @property
    def raw(self) -> Any:
        if self._has_listener is False:
            self._has_listener = UNKNOWN
        return self._live

    @property
    def closed(self) -> bool:
        return self._context is None

    @property
    def profile(self) -> int:
        return self._live.active_optimization_profile

    @property
    def stream(self) -> int:
        """The handle of the CUDA stream that this context runs on."""
        return self._stream.handle

    def run(self, arrays: Mapping[str, Array] | None = None, /, **named: Array) -> dict[str, Array]:
        """Return every output for these inputs. A wrong dtype or shape is refused, never cast.

        >>> context.run(images=batch)["scores"]
        >>> context.run({"input:0": batch})
        """
        given = {**(arrays or {}), **named}
        input_arrays.check(self._bindings, self.profile, given)
        if absent := [tensor.name for tensor in self._bindings.inputs if tensor.name not in given]:
            raise InputError(f"run() needs every input, and lacks {names(absent)}.")
        self.bind(given)
        return self.execute()

    def bind(self, arrays: Mapping[str, Array] | None = None, /, **named: Array) -> None:
        """Copy inputs to the GPU and, once all shapes are known, give each output its memory."""
        given = {**(arrays or {}), **named}
        input_arrays.check(self._bindings, self.profile, given)
        context = self._live
        tensors = [tensor for tensor in self._bindings.inputs if tensor.name in given]
        with self._calling("bind") as messages:
            for tensor in self._bindings.outputs:
                self._release(tensor.name)
            for tensor in tensors:
                name, array = tensor.name, np.asarray(given[tensor.name])
                if tensor.is_shape_tensor:
                    self._upload(tensor, Packing(tensor.dtype, array.shape), array)
                else:
                    accepted = context.set_input_shape(name, array.shape)
                    messages.require(accepted, f"{quote(name)} refused shape {dims(array.shape)}")
            # readiness() reports a contradiction, with TensorRT's words.
            unset = unset_inputs(context, self._bindings) or shape_errors(
                self._host, context, self._bindings
            )
            for tensor in tensors:
                array = np.asarray(given[tensor.name])
                if tensor.is_shape_tensor:
                    continue
                # Other formats need strides, which TensorRT gives only when all shapes are set.
                if unset and tensor.layouts[self.profile].format != "LINEAR":
                    self._release(tensor.name)
                else:
                    self._upload(tensor, self._packing(tensor, array.shape), array)
            for tensor in () if unset else self._bindings.outputs:
                self._bind_output(tensor)

    def execute(self, *, fill: int = FILL) -> dict[str, Array]:
        """Enqueue what `bind` set up, wait, and return the outputs.

        Every byte of an output is `fill` beforehand.
        """
        with self._calling("execute"):
            readiness = self.readiness()
            if not readiness.is_ready:
                raise RunError(str(readiness), readiness.errors)
            self.clear_outputs(fill)
            self.enqueue()
            return self.read_outputs()

    def overwrite(self, arrays: Mapping[str, Array]) -> None:
        """Give the bound inputs other values of the same shapes, at the same addresses."""
        for name, array in arrays.items():
            packing = self._packing(self._bindings.tensor(name), array.shape)
            self._buffer(name).write(packing.pack(array))

    def clear_outputs(self, fill: int = FILL) -> None:
        for tensor in self._bindings.outputs:
            if deferred := self._deferred.get(tensor.name):
                deferred.free()
                deferred.fill_byte, deferred.guarded = fill, self._guarded
            elif tensor.aliased_input is None:
                self._buffer(tensor.name).fill(fill)

    def enqueue(self) -> None:
        """Start one run on the context's stream, and do not wait for it."""
        enqueued = self._live.execute_async_v3(self._stream.handle)
        errors = tuple(str(each.error) for each in self._deferred.values() if each.error)
        if not enqueued or errors:
            raise RunError("TensorRT refused the enqueue", errors)

    def read_outputs(self) -> dict[str, Array]:
        """Wait for the stream, and return the outputs."""
        self._stream.synchronize()
        return {tensor.name: self._download(tensor) for tensor in self._bindings.outputs}

    def unbind(self) -> None:
        """Free every tensor's memory."""
        for name in [*self._buffers, *self._deferred]:
            self._release(name)

    @contextlib.contextmanager
    def guarding(self, on: bool = True) -> Iterator[None]:
        """Put guard bytes around the buffers that are allocated inside the block."""
        before, self._guarded = self._guarded, on
        try:
            yield
        finally:
            self._guarded = before

    def overruns(self) -> tuple[Overrun, ...]:
        """Return the guarded buffers that were written outside of."""
        late = ((name, buffer) for name, each in self._deferred.items() for buffer in each.buffers)
        found = (buffer.overrun(name) for name, buffer in (*self._buffers.items(), *late))
        return tuple(filter(None, found))

    def select_profile(self, profile: int) -> None:
        """Switch to another optimization profile. Inputs have to be bound again."""
        self._bindings.for_profile(profile)
        if profile != self.profile:
            with self._calling("select_profile") as messages:
                self.unbind()
                self._host.release.select_profile(self._live, profile, self._stream.handle)
                self._stream.synchronize()
                messages.require(self.profile == profile, f"profile {profile} cannot be selected")

    def set_debug_listener(self, listener: object) -> None:
        """Attach an IDebugListener in such a way that `diagnostics` knows of it."""
        with self._calling("set_debug_listener") as messages:
            attached = self._host.release.set_debug_listener(self._live, listener)
            messages.require(attached, "TensorRT refused the debug listener")
        self._listener, self._has_listener = listener, listener is not None

    def readiness(self) -> Readiness:
        """Return what each tensor still lacks, however the context was set up."""
        return read_readiness(self._host, self._live, self._bindings)

    def binding_report(self) -> BindingReport:
        """Return the engine's bindings in this context's profile, with its readiness."""
        return replace(self._bindings.for_profile(self.profile), readiness=self.readiness())

    def diagnostics(self, output: str | None = None) -> ContextDiagnostics:
        """Return what is attached to the context, and to `output` (by default the first)."""
        outputs = [tensor.name for tensor in self._bindings.outputs]
        if output is not None and output not in outputs:
            raise InputError(f"{quote(output)} is not an output. {nearest(output, outputs)}")
        output = next(iter(outputs), None) if output is None else output
        return read_diagnostics(self._host, self._live, output, self._has_listener, self._last_call)

    def close(self) -> None:
        """Release the context, its stream and its buffers."""
        if self._context is not None:
            cuda.is_usable()  # Waits for whatever was enqueued through `raw`.
            self.unbind()
            self._context = None
            self._stream.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Context: {'closed' if self.closed else f'profile {self.profile}'}>"

    @contextlib.contextmanager
    def _calling(self, operation: str) -> Iterator[Messages]:
        self._last_call = operation, "failed"
        cuda.activate()
        with self._host.log.capture() as messages:
            yield messages
        messages.require(True, f"TensorRT logged an error during the {operation} step")
        self._last_call = operation, "ok"

    def _packing(self, tensor: TensorBinding, shape: tuple[int, ...]) -> Packing:
        layout = tensor.layouts[self.profile]
        if layout.format == "LINEAR" or 0 in shape or not shape:
            return Packing(tensor.dtype, shape)
        try:
            strides = tuple(self._live.get_tensor_strides(tensor.name))
        except (ValueError, RuntimeError):  # Some releases return a Dims of negative length.
            strides = (DYNAMIC,)
        axis, components = layout.vectorized_dim, layout.components_per_element
        if min(strides) < 0 or axis is UNKNOWN or components is UNKNOWN:
            raise RunError(f"TensorRT gives no strides for {quote(tensor.name)} ({layout})")
        return Packing(tensor.dtype, shape, strides, axis, components)

    def _point(self, name: str, address: int) -> None:
        if not self._live.set_tensor_address(name, address):
            raise RunError(f"{quote(name)} refused its address")

    def _release(self, name: str) -> None:
        """Free a tensor's memory, and leave TensorRT no address of it."""
        self._live.set_tensor_address(name, 0)
        if name in self._buffers:
            self._buffers.pop(name).free()
        if name in self._deferred:
            self._deferred[name].free()

    def _allocate(self, tensor: TensorBinding, packing: Packing) -> Buffer:
        self._release(tensor.name)
        try:
            buffer = Buffer(tensor.location, packing.nbytes, self._stream, guarded=self._guarded)
        except RunError as error:
            raise RunError(
                f"{quote(tensor.name)} needs {packing.nbytes:,} bytes: {error}"
            ) from None
        self._buffers[tensor.name] = buffer
        self._point(tensor.name, buffer.address)
        return buffer

    def _upload(self, tensor: TensorBinding, packing: Packing, array: Array) -> None:
        self._allocate(tensor, packing).write(packing.pack(array))

    def _bind_output(self, tensor: TensorBinding) -> None:
        name, shape = tensor.name, shape_of(self._live, tensor)
        if tensor.aliased_input is not None:
            self._point(name, self._live.get_tensor_address(tensor.aliased_input))
        elif name in self._deferred:
            return
        elif DYNAMIC in shape:
            deferred = self._deferred[name] = Deferred(tensor.location, self._stream)
            if not self._live.set_output_allocator(name, deferred.allocator(self._host.trt)):
                raise RunError(f"{quote(name)} refused an output allocator")
        else:
            self._allocate(tensor, self._packing(tensor, shape))

    def _buffer(self, name: str) -> Buffer:
        buffer = self._buffers.get(name)
        if buffer is None or buffer.address != self._live.get_tensor_address(name):
            raise RunError(f"{quote(name)} was bound through .raw: enqueue through .raw as well")
        return buffer

    def _download(self, tensor: TensorBinding) -> Array:
        deferred = self._deferred.get(tensor.name)
        if deferred is None:
            buffer = self._buffer(tensor.aliased_input or tensor.name)
            packing = self._packing(tensor, shape_of(self._live, tensor))
        elif deferred.shape is None or not (deferred.buffers or 0 in deferred.shape):
            raise RunError(f"TensorRT gave no shape or took no memory for {quote(tensor.name)}")
        else:
            buffer = deferred.buffers[-1] if deferred.buffers else Buffer("HOST", 0, self._stream)
            packing = self._packing(tensor, deferred.shape)
        return packing.unpack(buffer.read(packing.nbytes))
