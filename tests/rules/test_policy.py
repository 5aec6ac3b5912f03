"""Waivers and levels."""

import datetime

import pytest
from msgspec.structs import replace
from support.branch import ENGINE, waiver
from support.history import TOML
from support.replay import stand_in

from pytest_trt.rules.policy import Policy
from pytest_trt.rules.table import RULES
from pytest_trt.settings.project import Waiver
from pytest_trt.settings.reasons import PLACEHOLDER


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


def test_a_level_that_is_raised_to_error_applies_before_it_is_merged(released):
    history = released()
    history.engine(batch=64)
    history.write(TOML, 'rules.profile-widened = "error"')
    assert history.judge().rules() == ["profile-widened"]
    assert history.judge().status == 1


@pytest.mark.parametrize("reason", [PLACEHOLDER, "Say why this  is safe.", "TODO", "...", "tbd!"])
def test_a_placeholder_is_no_reason(released, reason):
    history = released()
    history.engine(batch=8)
    history.paste(history.judge(), reason)
    verdict = history.judge()
    assert verdict.status == pytest.ExitCode.USAGE_ERROR
    assert "waivers[0].reason is a placeholder" in verdict.output


def test_a_placeholder_at_the_ref_can_be_replaced(released):
    history = released()
    history.write(TOML, waiver().replace("agreed", PLACEHOLDER))
    history.git.commit()
    history.write(TOML, waiver())
    assert history.judge().status == 0


def for_tensor(tensor, change=None):
    keys = {"model": "m", "rule": "input-added", "reason": "r", "expires": datetime.date.max}
    return Waiver(**keys, tensor=tensor, change=change)


@pytest.mark.parametrize(
    ("pattern", "tensor", "covered"),
    [
        ("past.*.key", "past.12.key", True),
        ("past.*.key", "past.12.value", False),
        ("past.*.key", "past.key", False),
        ("past.*", "pastel", False),
        ("*.*.k*", "past.1.key", True),
        ("*", "a\nb", True),
        ("x[0]*", "x[0].y", True),
        ("x[0]*", "x0.y", False),
        ("x?", "xy", False),
        ("X*", "xy", False),
        ("*", None, False),
    ],
)
def test_only_a_star_is_special_in_a_tensor(pattern, tensor, covered):
    policy = Policy(waivers=[for_tensor(pattern)])
    findings = policy.apply("m", [RULES["input-added"].finding("New.", tensor=tensor)])
    assert bool(findings[0].waived) == covered
    assert bool(policy.used(findings)) == covered


def test_a_pattern_is_still_for_one_change():
    policy = Policy(waivers=[for_tensor("*", "1 -> 2")])
    finding = RULES["input-added"].finding("New.", tensor="x", change="2 -> 3")
    assert policy.apply("m", [finding])[0].level == "error"


def test_the_waivers_of_a_finding_about_many_tensors_are_used():
    used = [for_tensor(each) for each in ("past.0.key", "past.1*", "*.value", "*", None)]
    policy = Policy(waivers=[*used, for_tensor("mask"), for_tensor("next.*")])
    (finding,) = policy.apply("m", [RULES["input-added"].finding("New.", tensor="past.0.key")])
    assert policy.used([replace(finding, tensor="past.*")]) == set(used)


def test_the_offered_waiver_has_the_models_own_name():
    policy = Policy(merged=(), titles={"m": "a/m"})
    finding = RULES["input-added"].finding("New.", tensor="x", change="none -> x")
    assert 'model = "m"' in policy.apply("m", [finding])[0].remedy
