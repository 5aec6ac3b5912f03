"""Waivers and levels."""

import datetime

import pytest
from support.branch import ENGINE, waiver
from support.replay import stand_in

from pytest_trt.rules.policy import Policy
from pytest_trt.rules.table import RULES
from pytest_trt.settings.project import Waiver


@pytest.mark.parametrize("other", [waiver(tensor="y"), waiver(model="n"), waiver("rank-changed")])
def test_a_waiver_covers_only_what_it_names(replayed, configure_branch, other):
    configure_branch(other)
    verdict = replayed(ENGINE)
    assert (verdict.errors, verdict.rules("warning")) == (["dimension-frozen"], ["waiver-unused"])


def test_an_expired_waiver_says_so_and_an_unused_one_only_warns(replayed, configure_branch):
    configure_branch(waiver(expires="2020-02-03"))
    verdict = replayed(ENGINE)
    assert verdict.rules() == ["dimension-frozen"]
    assert "Its waiver expired on 2020-02-03" in verdict.output
    verdict = replayed(ENGINE, "--trt-update")
    assert (verdict.status, verdict.rules()) == (0, ["waiver-unused"])


def test_a_waiver_holds_through_its_last_day():
    day = datetime.date(2030, 1, 1)
    waivers, finding = (
        [Waiver(model="m", rule="input-added", reason="r", expires=day)],
        RULES["input-added"].finding("x"),
    )
    levels = [
        Policy({}, waivers, day + datetime.timedelta(n)).apply("m", [finding])[0].level
        for n in (0, 1)
    ]
    assert levels == ["info", "error"]


def test_a_waiver_is_not_unused_while_its_check_is_deselected(replayed, configure_branch):
    configure_branch(waiver())
    assert replayed(ENGINE, "-k", "load").rules() == []


def test_a_level_can_be_raised(branch, replayed, configure_branch):
    configure_branch('rules.snapshot-outdated = "error"')
    stand_in(branch / "m.engine", "two-profiles")
    assert replayed(ENGINE).errors == ["snapshot-outdated"]


def test_lowering_a_blocking_rule_lists_what_it_leaves_unverified(check_engine):
    verdict = check_engine("relu", settings='rules.snapshot-missing = "warning"')
    assert (verdict.data["verdict"], list(verdict.gaps)) == ("incomplete", ["m.engine::contract"])
