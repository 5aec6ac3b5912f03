"""Work out what a context still lacks before an enqueue.

`all_binding_shapes_specified` is no help: it is true while a shape tensor is unset, and while two
inputs disagree about a dimension that they share.
"""

from __future__ import annotations

import contextlib

from pytest_trt.facts.base import UNKNOWN, RunError, Unknown
from pytest_trt.facts.bindings import BindingReport, TensorBinding
from pytest_trt.facts.context import Missing, Readiness, TensorReadiness
from pytest_trt.facts.snapshot import DYNAMIC
from pytest_trt.runtime import api
from pytest_trt.runtime.bindings import shape_of
from pytest_trt.runtime.host import Host


def unset_inputs(context: api.IExecutionContext, report: BindingReport) -> set[str]:
    """Return the dynamic inputs that have no shape yet, and the shape tensors with no values."""
    return {
        tensor.name
        for tensor in report.inputs
        if (
            context.get_tensor_address(tensor.name) == 0
            if tensor.is_shape_tensor
            else DYNAMIC in shape_of(context, tensor)
        )
    }


def shape_errors(host: Host, context: api.IExecutionContext, report: BindingReport) -> list[str]:
    """Return TensorRT's objections to the input shapes, all of which have to be set."""
    try:
        with host.log.capture() as messages:
            host.release.infer_shapes(context)
            for tensor in report.outputs:
                shape_of(context, tensor)
    except RunError as error:
        return list(dict.fromkeys(messages.errors)) or [error.summary]
    return list(dict.fromkeys(messages.errors))


def read_readiness(host: Host, context: api.IExecutionContext, report: BindingReport) -> Readiness:
    profile = context.active_optimization_profile
    with host.log.capture():
        unset = unset_inputs(context, report)
        errors = [] if unset else shape_errors(host, context, report)
        resolved = not unset and not errors
        tensors = []
        for tensor in report.tensors:
            shape: tuple[int, ...] | Unknown = UNKNOWN
            with contextlib.suppress(RunError):
                shape = shape_of(context, tensor)
            if tensor.mode == "INPUT":
                missing = _input(context, tensor, shape, profile, tensor.name in unset)
            else:
                data_dependent = resolved and shape is not UNKNOWN and DYNAMIC in shape
                missing = _output(context, tensor, data_dependent)
            tensors.append(TensorReadiness(tensor.name, tensor.mode, shape, tuple(missing)))
    ready = resolved and not any(tensor.missing for tensor in tensors)
    return Readiness(profile, ready, tuple(tensors), tuple(errors))


def _input(
    context: api.IExecutionContext,
    tensor: TensorBinding,
    shape: tuple[int, ...] | Unknown,
    profile: int,
    unset: bool,
) -> list[Missing]:
    bound = context.get_tensor_address(tensor.name) != 0
    if tensor.is_shape_tensor:
        return [] if bound else ["values"]
    missing: list[Missing] = []
    if unset:
        missing.append("shape")
    # set_input_shape accepts a shape that only another profile takes.
    elif shape is not UNKNOWN and not tensor.profiles[profile].contains(shape):
        missing.append("shape within the profile")
    return missing if bound else [*missing, "address"]


def _output(
    context: api.IExecutionContext, tensor: TensorBinding, data_dependent: bool
) -> list[Missing]:
    address = context.get_tensor_address(tensor.name)
    if tensor.aliased_input is not None:
        shared = address != 0 and address == context.get_tensor_address(tensor.aliased_input)
        return [] if shared else ["its input's address"]
    if context.get_output_allocator(tensor.name) is not None:
        return []
    if data_dependent:
        return ["allocator"]
    return [] if address else ["address"]
