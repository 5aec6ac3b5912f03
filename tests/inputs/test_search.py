"""Candidates are tried on the CPU, and each input is proved to matter."""

import pytest
from support.choosing import choose, constants
from support.zoo import shapes

from pytest_trt.facts.values import Choice

MASKED = f"{constants(k=-3e38, two=2.0)} low = Mul(k, two) y = Where(mask, x, low)"


@pytest.mark.parametrize(
    ("body", "chosen"),
    [
        ("r = Tanh(x) y = Sqrt(r)", "None"),
        ("l = Log(x) y = Log(l)", "noise from 2 to 10"),
        ("n = Neg(x) y = Sqrt(n)", "noise from -1 to -0.1"),
    ],
)
def test_values_that_the_model_turns_into_nan_are_not_chosen(tmp_path, body, chosen):
    assert str(choose(tmp_path, "float[4,8] x", body).values.get("x")) == chosen


def test_only_the_input_that_needs_it_gets_other_values(tmp_path):
    choice = choose(tmp_path, "float[4,8] x, float[4,8] z", "n = Neg(z) r = Sqrt(n) y = Add(x, r)")
    assert str(choice.values["x"]) == "noise from -2 to 2"
    assert str(choice.values["z"]) == "noise from -1 to -0.1"


def test_an_index_out_of_range_is_not_chosen(tmp_path):
    choice = choose(tmp_path, "int64[32] a", "s = Mul(a, a) y = Gather(w, s)", weights=(70, 2))
    assert str(choice.values["a"]) == "whole numbers from 1 to 8"


def test_values_have_to_suit_every_point(tmp_path):
    flags = shapes("x:1", "x:1", "x:400")
    body = "s = Tanh(x) m = ReduceMin(s) a = ReduceMax(s) p = Mul(m, a) y = Sqrt(p)"
    assert "x" not in choose(tmp_path, "float[N] x", body, flags).values


def test_a_model_that_is_never_finite_gets_safe_values(tmp_path):
    body = "z = Sub(x, x) y = Div(z, z)"
    assert choose(tmp_path, "float[4] x", body) == Choice()


def test_an_output_that_may_be_infinite_rules_nothing_out(tmp_path):
    choice = choose(
        tmp_path, "float[4,8] x", "r = Relu(x) t = Tanh(r) y = Log(t)", non_finite=["y"]
    )
    assert str(choice.values["x"]) == "noise from -2 to 2"


def test_padding_may_be_minus_infinity(tmp_path):
    choice = choose(tmp_path, "float[4,8] x, bool[4,8] mask", MASKED)
    assert (choice.values["mask"].kind, choice.masked) == ("mask", ("y",))


def test_an_input_that_nothing_reads(tmp_path):
    assert choose(tmp_path, "float[4,8] x, int64[4,8] mask", "y = Neg(x)").ignored == ("mask",)


def test_an_input_that_is_read_and_changes_nothing(tmp_path):
    body = f"{constants(z=0.0)} f = Cast<to = 1>(mask) n = Mul(f, z) y = Add(x, n)"
    assert choose(tmp_path, "float[4,8] x, int64[4,8] mask", body).idle == ("mask",)


def test_a_change_that_is_only_rounding_proves_nothing(tmp_path):
    choice = choose(tmp_path, "float[4,8] x, float[4,1] z", "s = Add(x, z) y = Softmax(s)")
    assert choice.idle == ("z",)


@pytest.mark.parametrize(
    ("body", "weights"),
    [("s = Shape(a) y = Expand(w, s)", (1,)), ("y = Gather(w, a)", (1, 8))],
    ids=["only its shape is read", "its table has one row"],
)
def test_an_input_with_nothing_to_prove(tmp_path, body, weights):
    choice = choose(tmp_path, "int64[4,8] a", body, weights=weights)
    assert (list(choice.values), choice.idle, choice.ignored) == (["a"], (), ())


def test_a_later_candidate_is_chosen_if_only_it_has_an_effect(tmp_path):
    body = f"{constants(k=100.0)} t = Softsign(x) m = Mul(t, x) s = Sub(m, k) y = Relu(s)"
    assert str(choose(tmp_path, "float[4,8] x", body).values["x"]) == "noise from 0 to 255"
