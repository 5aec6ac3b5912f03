"""Work out what a context still lacks before an enqueue.

`all_binding_shapes_specified` is no help: it is true while a shape tensor is unset, and while two
inputs disagree about a dimension that they share.
"""

from __future__ import annotations

from pytest_trt.facts.base import UNKNOWN, RunError, Unknown
from pytest_trt.facts.bindings import BindingReport, TensorBinding
from pytest_trt.facts.context import Missing, Readiness, TensorReadiness
from pytest_trt.facts.snapshot import DYNAMIC
from pytest_trt.runtime import api
from pytest_trt.runtime.bindings import shape_of
from pytest_trt.runtime.log import Log


def read_readiness(log: Log, context: api.IExecutionContext, report: BindingReport) -> Readiness:
    profile = context.active_optimization_profile
    with log.capture() as messages:
        try:
            unset = context.infer_shapes()
        except RuntimeError as error:
            unset = []
            messages.errors = messages.errors or [str(error)]
    inferred = not unset and not messages.errors
    tensors = []
    for tensor in report.tensors:
        shape: tuple[int, ...] | Unknown = UNKNOWN
        with log.capture():
            try:
                shape = shape_of(context, tensor)
            except RunError:
                inferred = False
        if tensor.mode == "INPUT":
            missing = _input(context, tensor, shape, profile, tensor.name in unset)
        else:
            missing = _output(
                context, tensor, inferred and shape is not UNKNOWN and DYNAMIC in shape
            )
        tensors.append(TensorReadiness(tensor.name, tensor.mode, shape, tuple(missing)))
    ready = inferred and not any(tensor.missing for tensor in tensors)
    return Readiness(profile, ready, tuple(tensors), tuple(messages.errors))


def _input(
    context: api.IExecutionContext,
    tensor: TensorBinding,
    shape: tuple[int, ...] | Unknown,
    profile: int,
    unset: bool,
) -> list[Missing]:
    bound = context.get_tensor_address(tensor.name) != 0
    if tensor.is_shape_tensor:
        return [] if bound and not unset else ["values"]
    missing: list[Missing] = []
    if unset or (shape is not UNKNOWN and DYNAMIC in shape):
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
