"""The inputs of a model that a request leaves out."""

from support.contracts import engine, output, tensor

from pytest_trt.rules.contract.requests import requests_around


def test_the_other_inputs_follow_the_linked_ones():
    inputs = tensor("ids", "1..4 1..16"), tensor("past", "1..4 0..9"), tensor("mask", "1..4 1..25")
    requests = list(requests_around(engine(*inputs, output("y", "1")), 0, {"past": (3, 5)}))
    assert requests[0] == {"ids": (3, 1), "past": (3, 5), "mask": (3, 1)}
    assert {"ids": (3, 1), "past": (3, 5), "mask": (3, 6)} in requests[:4]
