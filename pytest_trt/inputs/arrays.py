"""All inputs of one run, each from a hook, a sample, a range, chosen values or safe ones."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from pytest_trt.facts.base import InputError
from pytest_trt.facts.bindings import BindingReport, TensorBinding
from pytest_trt.facts.captured import InputFacts, Origin
from pytest_trt.facts.requests import Case, PackedArray, ValueRange
from pytest_trt.facts.snapshot import DYNAMIC, Request
from pytest_trt.facts.text import dims, names, quote
from pytest_trt.facts.values import Values
from pytest_trt.files.arrays import read_npz
from pytest_trt.inputs.filling import fill
from pytest_trt.inputs.safe import generate
from pytest_trt.runtime.dtypes import Array, numpy_dtype
from pytest_trt.runtime.input_arrays import check, check_type, input_named, sizes_of

__tracebackhide__ = True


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
    given = sample, case.ranges, case.supplied, case.chosen
    return profile, *assemble(report, profile, request, *given)


def assemble(
    report: BindingReport,
    profile: int,
    request: Request | None,
    sample: Mapping[str, Array],
    ranges: Mapping[str, ValueRange],
    supplied: Mapping[str, PackedArray],
    chosen: Mapping[str, Values],
) -> tuple[dict[str, Array], tuple[InputFacts, ...]]:
    """Return every input at the requested sizes or, with no request, the sample as it is."""
    for name in (*ranges, *supplied):
        if input_named(report, name).is_shape_tensor:
            raise InputError(f"{quote(name)} is a shape tensor: its values come from the profile.")
    if request is None:
        opt = {tensor.name: tensor.profiles[profile].opt for tensor in report.inputs}
        shapes = opt | {name: array.shape for name, array in sample.items()}
    else:
        shapes = {tensor.name: tuple(request[tensor.name]) for tensor in report.inputs}
    arrays, facts = {}, []
    for tensor in report.inputs:
        name, sizes, values = tensor.name, shapes[tensor.name], None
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
        elif name not in ranges and (values := chosen.get(name)):
            origin, array = "chosen", fill(values, name, shapes).astype(numpy_dtype(tensor.dtype))
        else:
            origin = "range" if name in ranges else "generated"
            array = generate(tensor, sizes, ranges.get(name))
        arrays[name] = array
        facts.append(InputFacts(name, sizes_of(tensor, array), origin, values))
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
