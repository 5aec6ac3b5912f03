"""Which targets a runner builds for."""

import pytest

from pytest_trt.facts.captured import Device, Environment, Library
from pytest_trt.rules.contract.runners import is_built_for
from pytest_trt.settings.targets import Target

A10 = Device("A10", "8.6", 72, 24 << 30, "12.6")


@pytest.mark.parametrize(
    ("version", "targets", "built"),
    [
        ("10.3.0", [("8.5",), ("10.3",), ("10.8",)], ["trt10.3"]),
        ("10.3.0", [("10.3", "8.6"), ("10.3", "8.7")], ["trt10.3-sm86"]),
        ("10.3.0", [("10",), ("10.3",)], ["trt10", "trt10.3"]),
        ("10.3.0", [("8.5", "8.6"), ("10.8", "8.7"), ("11.0", "8.6")], ["trt10.8-sm87"]),
        ("8.5.3.1", [("10.3",), ("11.0",)], []),
    ],
)
def test_the_targets_that_get_the_gpu(version, targets, built):
    fleet, runner = [Target(*t) for t in targets], Environment(Library("tensorrt", version), A10)
    assert [each.label for each in fleet if is_built_for(each, fleet, runner)] == built
