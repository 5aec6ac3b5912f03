"""Read the binding report of a loaded engine."""

from __future__ import annotations

from typing import cast

import numpy as np
from msgspec.structs import replace

from pytest_trt.facts.base import UNKNOWN, RunError
from pytest_trt.facts.bindings import BindingReport, Layout, TensorBinding
from pytest_trt.facts.snapshot import DYNAMIC, POINTS, Location, Mode, Range
from pytest_trt.facts.text import quote
from pytest_trt.runtime import api, cuda
from pytest_trt.runtime.buffers import HostBuffer
from pytest_trt.runtime.dtypes import numpy_dtype
from pytest_trt.runtime.host import Host


def read_bindings(host: Host, engine: api.ICudaEngine) -> BindingReport:
    with host.log.capture() as messages:
        tensors = tuple(_tensor(host, engine, index) for index in range(engine.num_io_tensors))
    messages.require(True, "TensorRT could not describe the engine's tensors")
    report = BindingReport(
        engine_name=engine.name,
        profile_index=0,
        tensors=tensors,
        profile_count=engine.num_optimization_profiles,
        line=str(host.line.library),
        diagnostics=tuple(
            f"{quote(tensor.name)}: {host.line.library} does not name its format"
            for tensor in tensors
            if any(layout.format == UNKNOWN for layout in tensor.layouts)
        ),
    )
    return report if report.profile_count == 1 else _across_profiles(host, engine, report)


def _tensor(host: Host, engine: api.ICudaEngine, index: int) -> TensorBinding:
    name = engine.get_tensor_name(index)
    mode = cast(Mode, engine.get_tensor_mode(name).name)
    shape_tensor = engine.is_shape_inference_io(name)
    layouts, ranges = [], []
    for profile in range(engine.num_optimization_profiles):
        axis = engine.get_tensor_vectorized_dim(name, profile)
        components = engine.get_tensor_components_per_element(name, profile) if axis >= 0 else 1
        format_name = host.line.format_name(engine, name, profile)
        layouts.append(Layout(format_name, axis if axis >= 0 else None, components))
        if mode == "INPUT":
            if shape_tensor:
                bounds = engine.get_tensor_profile_values(profile, name)
            else:
                bounds = engine.get_tensor_profile_shape(name, profile)
            ranges.append(Range(*map(tuple, bounds)))
    return TensorBinding(
        index=index,
        name=name,
        mode=mode,
        dtype=engine.get_tensor_dtype(name).name,
        shape=tuple(engine.get_tensor_shape(name)),
        location=cast(Location, engine.get_tensor_location(name).name),
        is_shape_tensor=shape_tensor,
        format=layouts[0].format,
        vectorized_dim=layouts[0].vectorized_dim,
        components_per_element=layouts[0].components_per_element,
        layouts=tuple(layouts),
        profiles=tuple(ranges),
        aliased_input=host.line.aliased_input(engine, name) if mode == "OUTPUT" else None,
    )


def _across_profiles(host: Host, engine: api.ICudaEngine, report: BindingReport) -> BindingReport:
    """Return `report` with every output axis that differs between profiles marked dynamic.

    An engine gives its output shapes for profile 0 alone: with one profile for batch 2 and one for
    batch 4, it calls the batch axis a fixed 2. A context with no device memory tells the rest.
    """
    shapes = {tensor.name: list(tensor.shape) for tensor in report.outputs}
    unmanaged = host.trt.ExecutionContextAllocationStrategy.__members__["USER_MANAGED"]
    stream = cuda.Stream()
    try:
        with host.log.capture() as messages:
            context = engine.create_execution_context(unmanaged)
            if context is None:
                raise messages.error("the engine was deserialized, and gives no execution context")
            for profile in range(1, report.profile_count):
                switched = context.set_optimization_profile_async(profile, stream.handle)
                stream.synchronize()
                messages.require(switched, f"profile {profile} cannot be selected")
                for point in POINTS:
                    sizes = {t.name: t.profiles[profile].at(point) for t in report.inputs}
                    for name, seen in _output_shapes(host, context, report, sizes).items():
                        pairs = zip(shapes[name], seen, strict=True)
                        shapes[name] = [old if old == new else DYNAMIC for old, new in pairs]
    finally:
        stream.close()
    tensors = tuple(replace(t, shape=tuple(shapes.get(t.name, t.shape))) for t in report.tensors)
    return replace(report, tensors=tensors)


def _output_shapes(
    host: Host,
    context: api.IExecutionContext,
    report: BindingReport,
    sizes: dict[str, tuple[int, ...]],
) -> dict[str, tuple[int, ...]]:
    """Return nothing if the graph cannot take `sizes`: the run at that point will say so."""
    values = []
    with host.log.capture() as messages:
        for tensor in report.inputs:
            if tensor.is_shape_tensor:
                data = np.array(sizes[tensor.name], numpy_dtype(tensor.dtype)).view(np.uint8)
                values.append(HostBuffer(max(data.size, 1)))
                values[-1].write(data)
                context.set_tensor_address(tensor.name, values[-1].address)
            else:
                context.set_input_shape(tensor.name, sizes[tensor.name])
        try:
            return {} if messages.errors else {t.name: shape_of(context, t) for t in report.outputs}
        except RunError:
            return {}


def shape_of(context: api.IExecutionContext, tensor: TensorBinding) -> tuple[int, ...]:
    """Return the tensor's shape in a context, with -1 for sizes that are not determined yet."""
    try:
        return tuple(context.get_tensor_shape(tensor.name))
    except ValueError:  # An invalid Dims has a negative length.
        raise RunError(f"TensorRT cannot work out the shape of {quote(tensor.name)}") from None
