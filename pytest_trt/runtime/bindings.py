"""Read the binding report of a loaded engine."""

from __future__ import annotations

import math
from typing import cast

from pytest_trt.facts.base import UNKNOWN, RunError
from pytest_trt.facts.bindings import BindingReport, TensorBinding
from pytest_trt.facts.snapshot import Location, Mode, Range
from pytest_trt.facts.text import quote
from pytest_trt.runtime import api
from pytest_trt.runtime.host import Host


def read_bindings(host: Host, engine: api.ICudaEngine) -> BindingReport:
    """Return what the engine declares. output_shapes.py adds its outputs' profiles."""
    with host.log.capture() as messages:
        try:
            name = engine.name
            tensors = tuple(_tensor(host, engine, index) for index in range(engine.num_io_tensors))
        except ValueError as error:  # A damaged plan can hold invalid shapes and names.
            messages.errors.append(str(error))
    messages.require(True, "TensorRT could not describe the engine's tensors")
    return BindingReport(
        engine_name=name,
        profile_index=0,
        tensors=tensors,
        profile_count=engine.num_optimization_profiles,
        line=str(host.release.library),
        diagnostics=tuple(
            f"{quote(tensor.name)}: {host.release.library} does not name its format"
            for tensor in tensors
            if any(layout.format == UNKNOWN for layout in tensor.layouts)
        ),
    )


def _tensor(host: Host, engine: api.ICudaEngine, index: int) -> TensorBinding:
    name = engine.get_tensor_name(index)
    mode = cast(Mode, engine.get_tensor_mode(name).name)
    shape_tensor = engine.is_shape_inference_io(name)
    shape, profiles = tuple(engine.get_tensor_shape(name)), range(engine.num_optimization_profiles)
    layouts = [host.release.layout(engine, name, profile) for profile in profiles]

    def allowed(profile: int) -> Range:
        if not shape_tensor:
            return Range(*map(tuple, engine.get_tensor_profile_shape(name, profile)))
        if not (length := math.prod(shape)):
            return Range((), (), ())
        if values := host.release.shape_values(engine, name, profile, length):
            return Range(*map(tuple, values))
        raise RunError(
            f"profile {profile} has no values for the shape tensor {quote(name)}",
            rule="load-failed",
            remedy="Rebuild it with that tensor's values in --minShapes and --maxShapes.",
        )

    return TensorBinding(
        index=index,
        name=name,
        mode=mode,
        dtype=engine.get_tensor_dtype(name).name,
        shape=shape,
        location=cast(Location, engine.get_tensor_location(name).name),
        is_shape_tensor=shape_tensor,
        format=layouts[0].format,
        vectorized_dim=layouts[0].vectorized_dim,
        components_per_element=layouts[0].components_per_element,
        layouts=tuple(layouts),
        profiles=tuple(map(allowed, profiles)) if mode == "INPUT" else (),
        aliased_input=host.release.aliased_input(engine, name) if mode == "OUTPUT" else None,
    )


def shape_of(context: api.IExecutionContext, tensor: TensorBinding) -> tuple[int, ...]:
    """Return the tensor's shape in a context, with -1 for sizes that are not determined yet."""
    try:
        return tuple(context.get_tensor_shape(tensor.name))
    except (ValueError, RuntimeError):  # Some releases return a Dims of negative length.
        raise RunError(f"TensorRT cannot work out the shape of {quote(tensor.name)}") from None
