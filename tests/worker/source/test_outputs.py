"""Which of a source model's results is which output."""

from collections import namedtuple
from dataclasses import make_dataclass

import numpy as np
import pytest

from pytest_trt.worker.source.outputs import flatten, match

ROW, TABLE = np.zeros(2), np.zeros((2, 3))


@pytest.mark.parametrize(
    ("result", "paths"),
    [
        (ROW, ["0"]),
        ((ROW, None, [ROW, (1.5,)], "text"), ["0", "2.0", "2.1.0"]),
        ({"loss": None, "states": (ROW, ROW)}, ["states.0", "states.1"]),
        (namedtuple("Result", "a b")(ROW, ROW), ["a", "b"]),
        (make_dataclass("Result", ["a", "b"])(None, ROW), ["b"]),
    ],
)
def test_paths(result, paths):
    assert list(flatten(result)) == paths


@pytest.mark.parametrize(
    ("outputs", "paths"),
    [
        ({"more": (2,), "tokens": (2,)}, ["more", "tokens"]),
        ({"y": (2,)}, ["pooled"]),
        ({"y": (5,)}, ["pooled"]),
        ({"y": None}, ["tokens"]),
        ({"x": (2,), "y": (2, 3), "z": (2,)}, ["tokens", "pooled", "more"]),
    ],
)
def test_by_name_or_else_in_order_by_shape(outputs, paths):
    leaves = {"tokens": TABLE, "pooled": ROW, "more": ROW}
    assert list(match(leaves, outputs, ()).values()) == paths


def test_a_number_that_an_exporter_made_up_is_no_position():
    assert match(flatten((ROW, ROW)), {"1": (2,), "7": (2,)}, ()) == {"1": "0", "7": "1"}
