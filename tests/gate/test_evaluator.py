"""A check that is stopped passes only if the user has allowed the cause by name."""

import datetime

import pytest

from pytest_trt.facts.findings import Blocked
from pytest_trt.gate.evaluator import Evaluator
from pytest_trt.rules.policy import Policy
from pytest_trt.rules.table import RULES
from pytest_trt.settings.project import Waiver

RULE = "device-differs"  # A warning.
WAIVER = Waiver(model="m", rule=RULE, reason="agreed", expires=datetime.date.max)


def errors(rule, policy=None):
    outcome = Evaluator(policy).evaluate(Blocked(RULES[rule].finding("Why.")).throw, "m")
    assert outcome.skipped.reason == "Why."
    return [finding.rule for finding in outcome.findings if finding.level == "error"]


@pytest.mark.parametrize("rule", [RULE, "model-added"])
def test_a_rule_that_is_mild_by_default_allows_nothing(rule):
    assert errors(rule) == ["check-not-run"]


@pytest.mark.parametrize("policy", [Policy({RULE: "info"}), Policy(waivers=[WAIVER])])
def test_a_level_or_a_waiver_names_it(policy):
    assert errors(RULE, policy) == []


def test_a_limit_that_no_setting_removes():
    assert errors("needs-own-runtime") == []
