"""Between an array and the bytes that TensorRT reads."""

import numpy as np
import pytest

from pytest_trt.runtime.dtypes import numpy_dtype
from pytest_trt.runtime.packing import Packing


def test_four_bit_elements_go_low_half_first():
    array = np.array([1, -2, 3]).astype(numpy_dtype("INT4"))
    assert Packing("INT4", (3,)).pack(array).tolist() == [0xE1, 0x03]


@pytest.mark.parametrize(
    ("strides", "components", "order"),
    [((18, 6, 3, 1), 2, (0, 1, 3, 4, 2)), ((12, 1, 6, 2), 4, (0, 3, 4, 1, 2))],
    ids=["CHW2", "HWC in vectors of 4"],
)
def test_vectorized_formats_are_padded_with_zeros(strides, components, order):
    array = np.arange(1, 61, dtype=np.float16).reshape(2, 5, 2, 3)
    padded = np.pad(array, [(0, 0), (0, -5 % components), (0, 0), (0, 0)])
    expected = padded.reshape(2, -1, components, 2, 3).transpose(order)
    packing = Packing("HALF", array.shape, strides, 1, components)
    assert packing.pack(array).tobytes() == expected.tobytes()
    np.testing.assert_array_equal(packing.unpack(packing.pack(array)), array)
