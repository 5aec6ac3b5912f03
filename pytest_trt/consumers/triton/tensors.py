"""What Triton refuses in the type and the shape of a tensor that the engine has."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from pytest_trt.consumers.source import span
from pytest_trt.consumers.triton.bindings import Binding, Pairs
from pytest_trt.consumers.triton.completion import Completion
from pytest_trt.consumers.triton.config import NO_TYPE, Entry
from pytest_trt.consumers.triton.entries import (
    TYPES,
    agree,
    array,
    declared,
    entry_for,
    is_non_linear,
    shape_fields,
    shapeless,
)
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import DYNAMIC, TensorContract
from pytest_trt.facts.text import dims, quote

# The field at fault, what is wrong with the binding, and the remedy.
_Faults = Iterator[tuple[str, str, str]]


def judge_tensors(completion: Completion, pairs: Pairs) -> Iterator[Finding]:
    for binding, tensor in pairs:
        faults = [("triton-type-mismatch", *fault) for fault in _types(completion, binding, tensor)]
        if completion.shapes_settled and (problem := _shape(completion, binding, tensor)):
            key = "dims" if binding.entry.reshape is None else "reshape"
            faults.append(
                ("triton-dims-mismatch", key, problem, _mended(completion, binding, tensor))
            )
        for rule, key, problem, remedy in faults:
            place = (*binding.place, key)
            yield completion.source.finding(
                rule, place, f"{binding} {problem}.", remedy, tensor.name
            )


def _types(completion: Completion, binding: Binding, tensor: TensorContract) -> _Faults:
    entry, wanted = binding.entry, TYPES.get(tensor.dtype)
    if binding.role == "batch_input" and wanted not in ("TYPE_INT32", "TYPE_FP32", None):
        problem = f"is {wanted} in the engine, and Triton supplies only INT32 or FP32"
        yield "data_type", problem, "Export it as one of those, and rebuild."
    elif wanted and entry.data_type not in (wanted, ""):
        given = "has no data_type" if entry.data_type == NO_TYPE else f"is {entry.data_type}"
        remedy = f"Write data_type: {wanted}"
        if binding.role == "control_input" and not binding.kind.endswith("CORRID"):
            remedy = {
                "TYPE_INT32": "Write int32_false_true: [ 0, 1 ]",
                "TYPE_FP32": "Write fp32_false_true: [ 0, 1 ]",
                "TYPE_BOOL": "Write bool_false_true: [ false, true ]",
            }.get(wanted, "Export it as INT32, FP32 or BOOL, and rebuild.")
        yield "data_type", f"{given}, and the engine's is {wanted}", remedy
    elif binding.kind.endswith("CORRID") and wanted not in ("TYPE_INT32", "TYPE_INT64", None):
        yield "data_type", f"is {wanted}, which cannot hold an id", "Export it as INT64."
    if not binding.is_listed:
        if tensor.shape_tensor:
            yield binding.key, "is a shape tensor", f"List it as an {tensor.mode.lower()}."
        return
    if entry.is_shape_tensor != tensor.shape_tensor:
        problem = f"is {'a' if tensor.shape_tensor else 'no'} shape tensor in the engine"
        remedy = f"Write is_shape_tensor: {str(tensor.shape_tensor).lower()}"
        yield "is_shape_tensor", problem, remedy
    layout = tensor.format_in(0)
    if entry.is_non_linear_format_io != is_non_linear(tensor) and layout != "unknown":
        remedy = f"Write is_non_linear_format_io: {str(is_non_linear(tensor)).lower()}"
        yield "is_non_linear_format_io", f"has the format {layout} in the engine", remedy
    if is_non_linear(tensor) and (entry.allow_ragged_batch or is_scattered(completion, binding)):
        problem = f"is ragged, which its format {layout} cannot be"
        yield "allow_ragged_batch", problem, "Rebuild with a linear format for it."
    if tensor.shape_tensor and is_scattered(completion, binding):
        yield "name", "is a shape tensor, and a batch_output", "Take its batch_output out."


def is_scattered(completion: Completion, binding: Binding) -> bool:
    return binding.entry.name in completion.scattered


def full_shape(completion: Completion, binding: Binding) -> tuple[int, ...]:
    if binding.entry.allow_ragged_batch:
        return (DYNAMIC,)
    return (DYNAMIC,) * completion.batching + binding.entry.shape


def _shape(completion: Completion, binding: Binding, tensor: TensorContract) -> str | None:
    entry, engine, full = binding.entry, declared(tensor), full_shape(completion, binding)
    if binding.is_listed and (problem := malformed(entry, completion.batching)):
        return problem
    if binding.is_listed and len(entry.dims) != 3 and is_non_linear(tensor):
        return f"has the format {tensor.format_in(0)}, which needs three dims"
    has = f"the engine's shape is {dims(engine)}"
    if tensor.shape_tensor:
        if tuple(size + completion.batching for size in entry.shape) == engine:
            return None
        batch = " and Triton adds the batch size," if completion.batching else ""
        return f"has {dims(entry.shape)} values,{batch} but {has}"
    if entry.allow_ragged_batch:
        if len(engine) == 1 and entry.shape[:1] == engine:
            return None
        return f"is ragged with dims {dims(entry.shape)}, so Triton flattens it, but {has}"
    if is_scattered(completion, binding):  # Only auto-complete looks at its dims.
        if completion.hints.get(entry.name, completion.batching) == completion.batching:
            return None
        return f"has dims {dims(entry.shape)}, which contradict the others on batching: {has}"
    if binding.role == "control_input" and DYNAMIC in engine:
        fits = completion.batching and engine == (DYNAMIC, 1)
    else:
        fits = agree(full, engine)
    if not fits:
        return f"is {dims(full)}{' with the batch axis' if completion.batching else ''}, and {has}"
    return _outside_profiles(full, tensor, completion.profiles) if tensor.mode == "INPUT" else None


def _outside_profiles(
    full: Sequence[int], tensor: TensorContract, profiles: Iterable[int]
) -> str | None:
    for profile in profiles:
        allowed = tensor.range(profile)
        for axis, (size, low, high) in enumerate(zip(full, allowed.min, allowed.max, strict=True)):
            if size != DYNAMIC and not low <= size <= high:
                takes = f"profile {profile} takes {span(low, high)}"
                return f"has {size} on the engine's axis {axis}, where {takes}"
    return None


def malformed(entry: Entry, batching: bool) -> str | None:
    """Return what Triton's core refuses in the entry alone."""
    if not entry.dims:
        return "has no dims"
    if any(size < 1 and size != DYNAMIC for size in (*entry.dims, *entry.shape)):
        return "has a size that is neither -1 nor positive"
    if not entry.shape and not batching:
        return "has an empty reshape, which needs max_batch_size above 0"
    if _runs(entry.dims) != _runs(entry.shape):
        return f"cannot be reshaped from {dims(entry.dims)} to {dims(entry.shape)}"
    if len(entry.dims) != 3 and entry.format != "FORMAT_NONE":
        return f"has {entry.format}, which needs three dims and has {len(entry.dims)}"
    return None


def _runs(shape: Sequence[int]) -> list[int]:
    """Return the number of elements before, between and after the variable axes."""
    products = [1]
    for variable, sizes in groupby(shape, lambda size: size == DYNAMIC):
        if variable:
            products += [1 for _ in sizes]
        else:
            products[-1] = math.prod(sizes)
    return products


def _mended(completion: Completion, binding: Binding, tensor: TensorContract) -> str:
    if binding.role in ("control_input", "batch_input"):
        return f"Export it with shape {dims(full_shape(completion, binding))}, and rebuild."
    if binding.entry.allow_ragged_batch:
        if len(tensor.shape) == 1:
            return f"Write dims: {array(declared(tensor))}"
        return "Write allow_ragged_batch: false, or export it with one axis."
    ideal = completion.ideal(tensor)
    if ideal is None:
        if other := entry_for(tensor, not completion.batching, completion.profiles):
            batch = "max_batch_size: 0" if completion.batching else "a max_batch_size above 0"
            return f"Write {batch}, and {' '.join(shape_fields(other))}"
        return shapeless(tensor).remedy
    if binding.role == "state":
        return f"Write dims: {array(ideal.shape)}"
    surplus = []
    if binding.entry.reshape is not None and ideal.reshape is None:
        surplus.append("reshape")
    if binding.entry.format != "FORMAT_NONE" and len(ideal.dims) != 3:
        surplus.append("format")
    without = f", with no {' and no '.join(surplus)}" if surplus else ""
    return f"Write {' '.join(shape_fields(ideal))}{without}"


def judge_least_batch(completion: Completion, pairs: Pairs) -> Iterator[Finding]:
    """Triton sets every input to max_batch_size as it loads, in every selected profile."""
    lows = [
        (tensor.range(profile).min[0], profile, tensor.name)
        for binding, tensor in pairs
        if binding.mode == "INPUT" and binding.follows_batch and not tensor.shape_tensor
        for profile in completion.profiles
    ]
    low, profile, name = max(lows, default=(0, 0, ""))
    if completion.batching and low > completion.max_batch:
        message = (
            f"max_batch_size is {completion.max_batch}"
            f"{' by auto-complete' if completion.inferred else ''}, and the "
            f"first axis of {quote(name)} is at least {low} in profile {profile}."
        )
        remedy = f"Write max_batch_size: {low}"
        if any(t.range(profile).max[0] < low for b, t in pairs if b.mode == "INPUT" and t.shape):
            remedy = "Write max_batch_size: 0 and every tensor's whole shape as its dims."
        yield completion.batch_finding(message, remedy, name)
