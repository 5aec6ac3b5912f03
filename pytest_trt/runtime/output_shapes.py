"""Work out each output's shape at the min, opt and max of every profile, with no enqueue."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from pytest_trt.facts.base import RunError
from pytest_trt.facts.bindings import BindingReport, Resolved, TensorBinding
from pytest_trt.facts.snapshot import DYNAMIC, POINTS, Range, Request
from pytest_trt.runtime import api
from pytest_trt.runtime.bindings import shape_of
from pytest_trt.runtime.buffers import HostMemory
from pytest_trt.runtime.context import ExecutionContext
from pytest_trt.runtime.dtypes import numpy_dtype
from pytest_trt.runtime.host import Host

_Shapes = dict[str, tuple[int, ...]]


def with_output_shapes(
    host: Host, context: ExecutionContext, report: BindingReport
) -> BindingReport:
    """Return `report` with the outputs' profiles. The context is left with shapes set."""
    seen: list[list[_Shapes]] = []
    for profile in reversed(range(report.profile_count)):
        context.select_profile(profile)
        requests = ({t.name: t.profiles[profile].at(p) for t in report.inputs} for p in POINTS)
        seen.insert(0, [shapes_at(host, context.raw, report, request) for request in requests])

    def complete(tensor: TensorBinding) -> TensorBinding:
        declared = tuple(map(int, tensor.shape))
        # An engine declares its output shapes for profile 0 alone: with one profile for batch 2
        # and one for batch 4, it calls the batch axis a fixed 2.
        found = [shapes[tensor.name] for points in seen for shapes in points if shapes]
        shape = tuple(
            size if all(other[axis] == size for other in found) else DYNAMIC
            for axis, size in enumerate(declared)
        )
        ranges = (Range(*(shapes.get(tensor.name, shape) for shapes in points)) for points in seen)
        return replace(tensor, shape=shape, profiles=tuple(ranges))

    tensors = (complete(t) if t.mode == "OUTPUT" else t for t in report.tensors)
    return replace(report, tensors=tuple(tensors))


@contextlib.contextmanager
def with_request(
    context: api.IExecutionContext, report: BindingReport, request: Request
) -> Iterator[None]:
    """Give a context the shapes of a request and, inside the block, its shape tensors' values."""
    values: dict[str, HostMemory] = {}
    try:
        for tensor in report.inputs:
            sizes = request[tensor.name]
            if tensor.is_shape_tensor:
                data = np.array(sizes, numpy_dtype(tensor.dtype)).view(np.uint8)
                values[tensor.name] = HostMemory(max(data.size, 1))
                values[tensor.name].write(0, data)
                context.set_tensor_address(tensor.name, values[tensor.name].address)
            else:
                context.set_input_shape(tensor.name, sizes)
        yield
    finally:
        for name in values:
            context.set_tensor_address(name, 0)


def shapes_at(
    host: Host, context: api.IExecutionContext, report: BindingReport, request: Request
) -> _Shapes:
    """Return the outputs' shapes, or nothing if the graph cannot take the request."""
    try:
        with host.log.capture() as messages, with_request(context, report, request):
            shapes = {tensor.name: shape_of(context, tensor) for tensor in report.outputs}
    except RunError:
        return {}
    return {} if messages.errors else shapes


def resolve(
    host: Host, context: api.IExecutionContext, report: BindingReport, request: Request
) -> Resolved:
    """Return the outputs' shapes, or the objections that would stop an enqueue."""
    try:
        with host.log.capture() as messages, with_request(context, report, request):
            host.release.infer_shapes(context)
            shapes = {tensor.name: shape_of(context, tensor) for tensor in report.outputs}
    except RunError as error:
        return Resolved(False, {}, tuple(messages.errors[:1]) or (error.summary,))
    if messages.errors:
        return Resolved(False, {}, tuple(messages.errors[:1]))
    return Resolved(True, dict(shapes))
