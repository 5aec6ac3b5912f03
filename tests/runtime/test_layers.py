"""Precisions in the inspector's JSON."""

import pytest
from support.plans import public

from pytest_trt.runtime.layers import read_precisions


@pytest.mark.parametrize(
    ("name", "most", "coarsest"),
    [
        ("trt10.16-h100-mnist", "FP32", "FP32"),
        ("trt8-a100-resnet-fp16", "FP16", "FP16"),
        ("trt8.6-names-only", None, None),
    ],
)
def test_precisions_in_real_dumps(name, most, coarsest):
    found = read_precisions(public(f"layer-info/{name}.json").read_text())
    assert (max(found.layers, key=found.layers.get, default=None), found.coarsest) == (
        most,
        coarsest,
    )
