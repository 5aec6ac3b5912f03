"""NumPy's arrays, to and from the records that travel between pytest and its worker."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pytest_trt.facts.bindings import NUMPY_NAMES
from pytest_trt.facts.requests import PackedArray
from pytest_trt.runtime.dtypes import Array, numpy_dtype

_TENSORRT_NAMES = {numpy: tensorrt for tensorrt, numpy in NUMPY_NAMES.items()}


def pack(arrays: Mapping[str, Array]) -> dict[str, PackedArray]:
    return {name: PackedArray(str(a.dtype), a.shape, a.tobytes()) for name, a in arrays.items()}


def unpack(packed: Mapping[str, PackedArray]) -> dict[str, Array]:
    def one(each: PackedArray) -> Array:
        ours = _TENSORRT_NAMES.get(each.dtype)
        return np.frombuffer(each.data, numpy_dtype(ours) if ours else each.dtype)

    return {name: one(each).reshape(each.shape) for name, each in packed.items()}
