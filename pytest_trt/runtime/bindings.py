"""Read the binding report of a loaded engine."""

from __future__ import annotations

from typing import cast

from pytest_trt.facts.base import UNKNOWN, RunError
from pytest_trt.facts.bindings import BindingReport, Layout, TensorBinding
from pytest_trt.facts.snapshot import Location, Mode, Range
from pytest_trt.facts.text import quote
from pytest_trt.runtime import api
from pytest_trt.runtime.host import Host


def read_bindings(host: Host, engine: api.ICudaEngine) -> BindingReport:
    """Return what the engine declares. output_shapes.py adds its outputs' profiles."""
    with host.log.capture() as messages:
        tensors = tuple(_tensor(host, engine, index) for index in range(engine.num_io_tensors))
    messages.require(True, "TensorRT could not describe the engine's tensors")
    return BindingReport(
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


def shape_of(context: api.IExecutionContext, tensor: TensorBinding) -> tuple[int, ...]:
    """Return the tensor's shape in a context, with -1 for sizes that are not determined yet."""
    try:
        return tuple(context.get_tensor_shape(tensor.name))
    except ValueError:  # An invalid Dims has a negative length.
        raise RunError(f"TensorRT cannot work out the shape of {quote(tensor.name)}") from None
