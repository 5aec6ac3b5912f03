"""ONNX models whose weights hold a NaN."""

import numpy as np
import onnx
from onnx import numpy_helper

from support import zoo


def weights(value=np.nan, dtype=np.float32):
    array = np.ones((4, 4), dtype)
    array[1, 2] = value
    return array


def save(path, body="y = MatMul(x, w)", *tensors, **keywords):
    """Write a model from x to y. Its initializers are `tensors`, or a w with one NaN."""
    model = onnx.load(zoo.Spec(f"(float[4,4] x) => (float[4,4] y) {{ {body} }}").save(path))
    model.graph.initializer.extend(tensors or [numpy_helper.from_array(weights(), "w")])
    onnx.save(model, path, **keywords)
    return path


def save_external(path, array):
    tensor = numpy_helper.from_array(array, "w")
    options = {"save_as_external_data": True, "size_threshold": 0, "location": "poids é.bin"}
    return save(path, "y = Add(x, w)", tensor, **options).with_name("poids é.bin")
