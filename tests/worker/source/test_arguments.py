"""Which argument of a source model gets which input."""

import numpy as np
import pytest

from pytest_trt.worker.source import arguments


@pytest.mark.parametrize(
    ("function", "inputs", "received"),
    [
        (lambda a, b: (a, b), "b a", ("a", "b")),
        (lambda a, b: (a, b), "x y", ("x", "y")),
        (lambda a, b: (a, b), "x a", ("a", "x")),
        (lambda a, /, *, b: (a, b), "b x", ("x", "b")),
        (lambda a, b=None, c=None: (a, b, c), "a.1 c.1", ("a.1", None, "c.1")),
        (lambda a=None, b=None, **more: (a, b, more), "x y", ("x", "y", {})),
        (lambda a, b=1, **more: (a, b, more), "a y", ("a", 1, {"y": "y"})),
        (lambda **inputs: inputs, "x past.0", {"x": "x", "past.0": "past.0"}),
        (lambda a, *more: (a, more), "x y z", ("x", ("y", "z"))),
    ],
)
def test_by_name_and_the_others_in_order(function, inputs, received):
    places = arguments.place(arguments.parameters_of(function), inputs.split())
    assert arguments.call(function, places, {name: name for name in places}) == received


def test_a_function_that_is_written_in_c():
    places = arguments.place(arguments.parameters_of(np.subtract), ["x", "y"])
    assert arguments.call(np.subtract, places, {"y": 1, "x": 3}) == 2
