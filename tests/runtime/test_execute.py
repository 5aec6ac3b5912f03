"""Counting an output's bad elements."""

import numpy as np
import pytest
from msgspec.structs import replace
from support import replay

from pytest_trt.runtime import execute
from pytest_trt.runtime.dtypes import numpy_dtype

RELU = replay.reply("two-profiles", "load").bindings
X = RELU.tensor("x")


@pytest.mark.parametrize("dtype", ["FLOAT", "HALF", "BF16"])
def test_nan_and_infinity_are_counted_apart_from_unwritten_elements(dtype):
    array = np.array([[1, np.inf], [np.nan, np.nan]]).astype(numpy_dtype(dtype))
    facts = execute.describe(replace(X, dtype=dtype), array, np.array([[0, 0], [0, 1]], bool))
    assert (facts.nan, facts.infinite, facts.first_not_finite) == (1, 1, (0, 1))
    assert (facts.unwritten, facts.first_unwritten) == (1, (1, 1))
