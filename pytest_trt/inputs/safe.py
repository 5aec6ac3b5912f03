"""Values from a range: the user's or, where nothing is known of an input, a harmless one."""

from __future__ import annotations

import math

from pytest_trt.facts.base import InputError
from pytest_trt.facts.bindings import TensorBinding
from pytest_trt.facts.requests import ValueRange
from pytest_trt.facts.text import quote
from pytest_trt.inputs import bits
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
    if whole:
        return bits.whole_numbers(tensor.name, shape, int(low), int(high)).astype(dtype, copy=False)
    share = bits.fractions(tensor.name, shape)
    share *= high / 2 - low / 2  # Halved, because the widest ranges overflow.
    share += low / 2
    share *= 2
    return share.astype(dtype, copy=False)
