"""An output check goes on after a fault."""

import pytest

from pytest_trt.checks.outputs.tally import tallied
from pytest_trt.facts.events import Note
from pytest_trt.facts.findings import Blocked
from pytest_trt.rules.table import RULES


def fault(tensor, message="", rule="reference-mismatch"):
    return RULES[rule].finding(message, tensor=tensor)


def test_the_first_fault_of_each_output_is_kept_and_nothing_is_said_to_match():
    events = tallied([fault("a", "first"), Note("matched"), fault("a", "again"), fault("b")])
    with pytest.raises(Blocked) as raised:
        next(events)
    assert raised.value.findings == (fault("a", "first"), fault("b"))


def test_what_stops_the_check_later_does_not_hide_them():
    def events():
        yield fault("a")
        raise Blocked(fault(None, rule="worker-crashed"))

    with pytest.raises(Blocked) as raised:
        list(tallied(events()))
    assert [each.rule for each in raised.value.findings] == ["reference-mismatch", "worker-crashed"]


def test_a_gap_is_reported_once_and_ends_nothing():
    gap = fault("a", rule="outputs-unverified")
    assert list(tallied([gap, Note("matched"), fault("a", "again", gap.rule)])) == [
        gap,
        Note("matched"),
    ]
