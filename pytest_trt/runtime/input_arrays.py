"""The arrays that go into an engine: checking a user's, and making our own."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from pytest_trt.facts.base import InputError
from pytest_trt.facts.bindings import BindingReport, TensorBinding
from pytest_trt.facts.captured import InputFacts, Origin
from pytest_trt.facts.requests import Case, PackedArray, ValueRange
from pytest_trt.facts.snapshot import DYNAMIC, Request
from pytest_trt.facts.text import dims, names, nearest, quote
from pytest_trt.files.arrays import read_npz
from pytest_trt.runtime.dtypes import INTEGERS, Array, limits, numpy_dtype

__tracebackhide__ = True

# Positive, so that a logarithm, a root or a divisor stays finite.
_FLOATS = ValueRange(0.1, 1.0)
# A wide integer may be an index, a length, a mask or a divisor, and 1 is harmless as each of them.
ALL_ONES = ("INT32", "INT64", "BOOL")
_DEFAULTS = {
    **dict.fromkeys(ALL_ONES, ValueRange(1, 1)),
    "FP4": ValueRange(0.5, 1.0),  # Anything smaller may round to zero.
    "INT4": ValueRange(1, 7),
    "INT8": ValueRange(1, 100),
    "UINT8": ValueRange(1, 100),
}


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


def generate(tensor: TensorBinding, shape: tuple[int, ...], values: ValueRange | None) -> Array:
    """Return the same values for the same name and shape, on every machine."""
    dtype = numpy_dtype(tensor.dtype)
    whole = tensor.dtype in (*INTEGERS, "BOOL")
    values = values or _DEFAULTS.get(tensor.dtype, _FLOATS)
    least, greatest = limits(tensor.dtype)
    low, high = (
        (math.ceil(values.min), math.floor(values.max)) if whole else (values.min, values.max)
    )
    if not least <= low <= high <= greatest:
        raise InputError(
            f"{quote(tensor.name)} is {tensor.dtype}, which cannot hold {values.min}..{values.max}."
        )
    random = np.random.default_rng(zlib.crc32(tensor.name.encode()))
    if whole:
        return random.integers(int(low), int(high), shape, endpoint=True).astype(dtype, copy=False)
    share = random.random(shape, np.float32)
    share *= high / 2 - low / 2  # Halved, because the widest ranges overflow.
    share += low / 2
    share *= 2
    return share.astype(dtype, copy=False)


def read_sample(path: Path, report: BindingReport) -> dict[str, Array]:
    """Return the arrays of an .npz file, each checked against its input's type."""
    try:
        arrays = read_npz(path)
        for name, array in arrays.items():
            tensor = input_named(report, name)
            dtype = numpy_dtype(tensor.dtype)
            # NumPy saves bfloat16 and its kin as plain bytes.
            if array.dtype == np.dtype(f"V{dtype.itemsize}") and dtype.isbuiltin == 2:
                arrays[name] = array.view(dtype)
            check_type(tensor, arrays[name])
    except ValueError as error:
        raise InputError(f"The sample {quote(path.name)} cannot be used: {error}") from None
    return arrays


def _fit(tensor: TensorBinding, array: Array, shape: tuple[int, ...]) -> Array:
    """Return a sample repeated or cut to `shape`, along the input's dynamic axes only."""
    if array.ndim != len(shape) or any(
        have != want and (declared != DYNAMIC or have == 0)
        for declared, have, want in zip(tensor.shape, array.shape, shape, strict=True)
    ):
        given = f"The sample of {quote(tensor.name)} has shape {dims(array.shape)}"
        raise InputError(f"{given}, and the input is {dims(tensor.shape)}.")
    for axis, size in enumerate(shape):
        if array.shape[axis] != size:
            array = array.take(np.arange(size), axis, mode="wrap")
    return array


def profile_for(report: BindingReport, sample: Mapping[str, Array], label: str) -> int:
    """Return the first profile that takes a sample as it is."""
    open_ended = [t.name for t in report.inputs if t.contract.has_ranges and t.name not in sample]
    if open_ended:
        lack = f"The sample {quote(label)} lacks {names(open_ended)}"
        raise InputError(f"{lack}. Only inputs of a fixed shape can be left out.")
    request = {name: sizes_of(input_named(report, name), array) for name, array in sample.items()}
    return next(iter(report.contract.profiles_accepting(request)), 0)


def closest(
    report: BindingReport, samples: Iterable[dict[str, Array]], request: Request
) -> dict[str, Array]:
    """Return the sample that has exactly the requested shapes, or else the first."""
    first: dict[str, Array] = {}
    for sample in samples:
        if all(sizes_of(report.tensor(n), array) == request[n] for n, array in sample.items()):
            return sample
        first = first or sample
    return first


def for_case(
    report: BindingReport, case: Case
) -> tuple[int, dict[str, Array], tuple[InputFacts, ...]]:
    """Return the profile to run in, every input's array, and where each came from."""
    samples = (read_sample(Path(path), report) for path in case.samples)
    if case.point is None:
        sample, request = next(samples), None
        profile = profile_for(report, sample, Path(case.samples[0]).name)
    else:
        profile, request = case.profile, report.contract.request_at(case.profile, case.point)
        sample = closest(report, samples, request)
    return profile, *assemble(report, profile, request, sample, case.ranges, case.supplied)


def assemble(
    report: BindingReport,
    profile: int,
    request: Request | None,
    sample: Mapping[str, Array],
    ranges: Mapping[str, ValueRange],
    supplied: Mapping[str, PackedArray],
) -> tuple[dict[str, Array], tuple[InputFacts, ...]]:
    """Return every input at the requested sizes or, with no request, the sample as it is."""
    for name in (*ranges, *supplied):
        if input_named(report, name).is_shape_tensor:
            raise InputError(f"{quote(name)} is a shape tensor: its values come from the profile.")
    arrays, facts = {}, []
    for tensor in report.inputs:
        name = tensor.name
        sizes = tensor.profiles[profile].opt if request is None else tuple(request[name])
        origin: Origin
        if name in sample and request is None:
            origin, array = "sample", sample[name]
        elif tensor.is_shape_tensor:
            array = np.array(sizes, numpy_dtype(tensor.dtype))
            origin, array = "profile", array.reshape([int(size) for size in tensor.shape])
        elif name in supplied:
            origin, array = "hook", _supplied(tensor, supplied[name], sizes)
        elif name in sample:
            origin = "sample" if sample[name].shape == sizes else "fitted sample"
            array = _fit(tensor, sample[name], sizes)
        else:
            origin = "range" if name in ranges else "generated"
            array = generate(tensor, sizes, ranges.get(name))
        arrays[name] = array
        facts.append(InputFacts(name, sizes_of(tensor, array), origin))
    check(report, profile, arrays)
    return arrays, tuple(facts)


def _supplied(tensor: TensorBinding, given: PackedArray, shape: tuple[int, ...]) -> Array:
    dtype = numpy_dtype(tensor.dtype)
    if (given.dtype, given.shape) != (str(dtype), shape):
        raise InputError(
            f"pytest_trt_inputs gave {quote(tensor.name)} as {given.dtype} {dims(given.shape)}, "
            f"and this run needs {dtype} {dims(shape)}."
        )
    return np.frombuffer(given.data, dtype).reshape(shape)
