"""Judging one execution."""

from msgspec.structs import replace
from support import replay

from pytest_trt.facts.base import UNKNOWN
from pytest_trt.rules.failures.run import judge_run


def test_zeros_from_a_plan_that_may_be_stripped():
    ran = replay.reply("relu", "run 0 min").ran
    zeros = replace(ran, outputs=(replace(ran.outputs[0], all_zero=True),))
    assert judge_run(ran, UNKNOWN, {}) == judge_run(zeros, False, {}) == []
    assert [finding.rule for finding in judge_run(zeros, UNKNOWN, {})] == ["weights-stripped"]
