"""Check that arrays fit an engine's inputs."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pytest_trt.facts.base import InputError
from pytest_trt.facts.bindings import BindingReport, TensorBinding
from pytest_trt.facts.text import dims, nearest, quote
from pytest_trt.runtime.dtypes import Array, numpy_dtype

__tracebackhide__ = True


def sizes_of(tensor: TensorBinding, array: Array) -> tuple[int, ...]:
    """Return what a profile limits: the array's shape or, for a shape tensor, its values."""
    return tuple(array.reshape(-1).tolist()) if tensor.is_shape_tensor else array.shape


def input_named(report: BindingReport, name: str) -> TensorBinding:
    tensor = report.by_name.get(name)
    if tensor is None or tensor.mode != "INPUT":
        raise InputError(f"{quote(name)} is not an input. {nearest(name, report.contract.inputs)}")
    return tensor


def check_type(tensor: TensorBinding, array: object) -> None:
    name, expected = quote(tensor.name), numpy_dtype(tensor.dtype)
    if not isinstance(array, np.ndarray | np.generic):
        raise InputError(f"{name} needs a NumPy array of {expected}, not a {type(array).__name__}.")
    if array.dtype != expected:
        raise InputError(
            f"{name} is {expected}, and the array is {array.dtype}. "
            "Nothing is cast here, because production would not cast either."
        )
    if tensor.is_shape_tensor and array.shape != tensor.shape:
        raise InputError(f"{name} has shape {dims(tensor.shape)}, not {dims(array.shape)}.")


def check(report: BindingReport, profile: int, arrays: Mapping[str, Array]) -> None:
    """Raise an InputError unless every array fits its input exactly, in `profile`."""
    request = {}
    for name, array in arrays.items():
        tensor = input_named(report, name)
        check_type(tensor, array)
        request[name] = sizes_of(tensor, array)
    contract = report.contract
    if refusal := contract.refusal(request, profile):
        others = contract.profiles_accepting(request)
        raise InputError(f"{refusal[1]}." + (f" Profile {others[0]} takes it." if others else ""))
