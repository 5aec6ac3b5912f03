"""The records of a binding report."""

import json

import pytest
from msgspec.structs import replace
from support import replay
from support.verdicts import validator

from pytest_trt import UNKNOWN

REPORT = replay.reply("two-profiles", "load").bindings


def test_records_are_frozen_and_fit_their_schemas():
    for name in ("types", "chw32", "shape-tensor", "aliased"):
        readiness = replay.reply(name, "run 0 min").ran.readiness
        report = replace(replay.reply(name, "load").bindings, readiness=readiness)
        validator("binding-report").validate(json.loads(report.to_json()))
        validator("readiness").validate(readiness.to_dict())
        assert report.is_ready_for_enqueue
        assert "\n" not in "".join(
            map(str, (report, readiness, *report.tensors, *readiness.tensors))
        )
    with pytest.raises(AttributeError):
        REPORT.profile_index = 1


def test_a_tensor_binding():
    x = replay.reply("chw32", "load").bindings.tensor("x")
    assert (x.index, x.format, x.vectorized_dim, x.components_per_element) == (0, "CHW32", 1, 32)
    assert x.profiles[0].max == (3, 5, 4, 3)
    with pytest.raises(KeyError, match="Did you mean x"):
        REPORT.tensor("X")


def test_unknown_is_neither_true_nor_false():
    assert UNKNOWN == "unknown"
    with pytest.raises(TypeError, match="unknown"):
        bool(UNKNOWN)
