"""Outputs at the old contract's points, from two contracts alone."""

from msgspec.structs import replace
from support.contracts import engine, output, same, tensor

from pytest_trt.facts.snapshot import Range
from pytest_trt.rules.contract.changes import compare, unverified
from pytest_trt.rules.contract.points import OldPoints


def errors(old, new):
    return [finding.rule for finding in compare(old, new) if finding.level == "error"]


def test_an_old_max_that_is_the_new_opt():
    new = engine(tensor("x", "1..4..8"), output("y", "2..8..16"))
    assert errors(same("2..3..4"), new) == ["dimension-changed"]


def test_only_unlisted_points_are_asked_for():
    assert OldPoints(same("1..3..4"), same("1..4..8")).to_ask() == {(0, "opt"): {"x": (3,)}}


def test_a_point_that_never_worked_is_not_asked_for():
    x, y = same("1..2..3").tensors
    old = engine(x, replace(y, profiles=(Range((1,), (2,), (-1,)),)))
    assert OldPoints(old, same("1..2..4")).to_ask() == {}


def test_a_size_that_the_data_now_decides():
    x, y = same("1..4").tensors
    new = engine(x, replace(y, profiles=(Range((-1,), (-1,), (-1,)),)))
    assert errors(same("1..4"), new) == ["dimension-changed"]


def test_a_point_that_is_refused_is_not_compared():
    assert unverified(same("1..2..8"), same("1..2..4")) == [
        "the sizes of y at the old max of profile 0, which the model no longer takes"
    ]


def test_a_fixed_output_leaves_no_gap():
    old, new = (engine(tensor("x", sizes), output("y", "3")) for sizes in ("2..4", "1..8"))
    assert unverified(old, new) == []


def test_many_lost_profiles_are_one_finding():
    (finding,) = compare(same("1..2 | 3..4 | 5..6 | 7..8"), same("1..2"))
    assert finding.headline.startswith("profiles 1 to 3 are gone")
