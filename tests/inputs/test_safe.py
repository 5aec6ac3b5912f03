"""Values from a range."""

import zlib

import numpy as np
import pytest
from msgspec.structs import replace
from support import replay

from pytest_trt import InputError
from pytest_trt.facts.bindings import NUMPY_NAMES
from pytest_trt.facts.requests import ValueRange
from pytest_trt.inputs.safe import generate
from pytest_trt.runtime import execute
from pytest_trt.runtime.dtypes import numpy_dtype, untouched
from pytest_trt.runtime.packing import Packing

RELU = replay.reply("two-profiles", "load").bindings
X = RELU.tensor("x")


@pytest.mark.parametrize("dtype", NUMPY_NAMES)
@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5)])
def test_every_type_is_generated_harmless_and_survives_packing(dtype, shape):
    tensor = replace(X, dtype=dtype)
    array = generate(tensor, shape, None)
    assert (array.dtype, array.shape) == (numpy_dtype(dtype), shape)
    assert array.tobytes() == generate(tensor, shape, None).tobytes()
    assert (array.astype(float) > 0).all()
    packing = Packing(dtype, shape)
    data = packing.pack(array)
    assert data.size == packing.nbytes
    assert packing.unpack(data).tobytes() == array.tobytes()

    blank = packing.unpack(np.full(packing.nbytes, execute.SECOND_FILL, np.uint8))
    facts = execute.describe(tensor, blank, untouched(tensor.dtype, blank, execute.SECOND_FILL))
    assert (facts.unwritten, facts.nan) == (array.size, 0)


@pytest.mark.parametrize(
    ("dtype", "values", "checksum"),
    [
        ("FLOAT", None, 0x626C8A68),
        ("HALF", None, 0xFA869768),
        ("FLOAT", ValueRange(2, 3), 0x318BE4E4),
        ("UINT8", None, 0x3EEC3F98),
        ("INT64", ValueRange(0, 1), 0x0AE0D94D),
        ("INT64", ValueRange(-5, 3_000_000_000), 0x59BC9CAA),
        ("INT64", ValueRange(0, 1 << 40), 0x9314AD4B),
    ],
)
def test_generated_values_never_change(dtype, values, checksum):
    array = generate(replace(X, dtype=dtype), (64, 64), values)
    assert zlib.crc32(array.tobytes()) == checksum, "this outdates users' golden files"


def test_ranges():
    values = generate(X, (1000,), ValueRange(-5, -3))
    assert -5 <= values.min() < -4.9 < -3.1 < values.max() <= -3
    whole = generate(replace(X, dtype="INT64"), (100,), ValueRange(0, 2))
    assert set(whole) == {0, 1, 2}
    for dtype, values in (("UINT8", ValueRange(0, 256)), ("INT32", ValueRange(0.2, 0.8))):
        with pytest.raises(InputError, match="cannot hold"):
            generate(replace(X, dtype=dtype), (1,), values)
