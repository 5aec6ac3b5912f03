"""Tolerances, through the assertion that needs no GPU."""

import ml_dtypes
import numpy as np
import pytest

from pytest_trt import UsageError, assert_outputs_close
from pytest_trt.rules.tolerance.envelopes import ESTIMATES

VALUES = np.random.RandomState(0).normal(0, 3, (4, 200)).astype(np.float32)


def complaint(actual, expected=VALUES, **options):
    try:
        assert_outputs_close({"y": actual}, {"y": expected}, **options)
    except AssertionError as error:
        return str(error)
    return None


def changed(index, value, array=VALUES):
    copy = array.copy()
    copy[index] = value
    return copy


@pytest.mark.parametrize("precision", ESTIMATES)
def test_no_default_passes_zeros_other_weights_or_another_order(precision):
    for wrong in (0 * VALUES, -VALUES, VALUES[::-1], changed(2, 0)):
        assert complaint(wrong, precision=precision)


@pytest.mark.parametrize(("dtype", "name"), [(np.float16, "FP16"), (ml_dtypes.bfloat16, "BF16")])
def test_an_arrays_type_is_its_precision(dtype, name):
    assert complaint((VALUES * 1.015).astype(dtype)) is None
    assert f"{name}'s" in complaint((VALUES * 2).astype(dtype))
    assert "FP32's" in complaint(VALUES * 1.015)


def test_the_message_has_the_share_and_the_worst_element():
    wrong = changed((1, 7), 50, changed((3, 2), VALUES[3, 2] + 1))
    assert "in 2 of 800 elements (0.25%)" in complaint(wrong)
    assert f"The worst is at [1, 7]: 50, not {VALUES[1, 7]:.7g} ±" in complaint(wrong)
    assert "it is [3, 200], not [4, 200]" in complaint(VALUES[:3])


def test_large_boxes_do_not_excuse_the_scores_beside_them():
    detections = np.random.RandomState(0).random((1, 6, 100)).astype(np.float32)
    detections[:, :4] *= 640
    for channel, passes in ((0, True), (5, False)):
        moved = changed((0, channel, 9), detections[0, channel, 9] + 0.3, detections)
        assert (complaint(moved, detections, precision="FP16") is None) == passes


def test_few_detections_and_masked_logits_hide_nothing():
    random = np.random.RandomState(0)
    fields = random.random((20, 4)) * 640, random.random((20, 1)), random.randint(40, 80, (20, 1))
    detections = np.hstack(fields)[None].astype(np.float32)
    for step, passes in (
        ([0.5] * 4 + [0.01, 0], True),
        ([0] * 5 + [1], False),
        ([0] * 4 + [0.2, 0], False),
    ):
        assert (complaint(detections + step, detections, precision="FP16") is None) == passes
    masked = changed((0, slice(10)), -1e4, VALUES[:1])
    assert complaint(changed((0, slice(10, None)), VALUES[1, 10:], masked), masked)
    assert "throughout" in complaint(VALUES * 1.3, precision="int8")


@pytest.mark.parametrize("options", [{}, {"precision": "FP16"}, {"cosine": 0.9999}])
@pytest.mark.parametrize("mask", [-1e4, -1e9, np.finfo(np.float32).min])
@pytest.mark.parametrize("masked", [1, 101, 190])
def test_no_share_of_masks_hides_the_other_logits(options, mask, masked):
    added = changed((0, slice(masked)), mask, 0 * VALUES[:1])
    expected = VALUES[:1] - 15 + added
    assert complaint(VALUES[:1] - 15.001 + added, expected, **options) is None
    assert complaint(VALUES[1:2] - 15 + added, expected, **options)
    assert complaint(VALUES[:1] - 15, expected, **options)


def test_large_values_are_no_masks():
    large = VALUES * 1e4
    assert complaint(large + 20, large) is None
    assert complaint(-abs(large[::-1]) - 1e4, -abs(large) - 1e4, cosine=0.99)


@pytest.mark.parametrize("shape", [(1, 1, 6), (1, 3, 6), (1, 20, 85)])
def test_scores_beside_boxes_count_in_few_rows(shape):
    found = np.random.RandomState(0).uniform(0.5, 1, shape).astype(np.float32)
    found[..., :4] *= 640
    assert complaint(found * 1.004, found, precision="FP16") is None
    assert complaint(changed((..., 4), 0, found), found, precision="FP16")


def test_a_logit_that_is_small_by_chance_is_no_score():
    logits = changed((..., 7), 0.5, np.tile(VALUES[:1] * 30, (32, 1)))
    assert complaint(logits + 0.2, logits, precision="FP16") is None


@pytest.mark.parametrize("shape", [(8,), (8, 1), (1, 100)])
def test_classes_that_are_floats_have_to_be_the_same(shape):
    classes = np.random.RandomState(0).randint(500, 1000, shape).astype(np.float32)
    assert complaint(classes + 0.01, classes) is None
    assert complaint(classes + 1, classes)


def test_small_outputs_are_judged_at_their_own_size():
    assert complaint(VALUES[::-1] * 1e-6, VALUES * 1e-6)
    assert complaint(np.float32(1.001), np.float32(1)) is None
    assert complaint(np.float32(1e-9), np.float32(0))
    assert complaint(np.empty((0, 3)), np.empty((0, 3))) is None


@pytest.mark.parametrize("options", [{}, {"absolute": 1e9}, {"cosine": 0.5}, {"top_k": 1}])
@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_what_is_not_finite_matches_only_itself(options, odd):
    holed = changed((0, 0), odd)
    assert complaint(holed, holed, **options) is None
    assert complaint(holed, **options)
    assert complaint(VALUES, holed, **options)


def test_integers_have_to_be_equal():
    large = np.array([2**60, 5] * 50)
    assert complaint(changed(0, 2**60 + 1, large), large)
    assert complaint(changed(1, 6, large), large, absolute=1) is None
    assert complaint(changed(1, 6, large), large, outliers=0.01) is None
    assert complaint(np.array([True, False]), np.array([True, True]))


def test_a_tolerance_of_ones_own_replaces_the_default():
    assert complaint(VALUES * 2, cosine=0.9999) is None
    assert "cosine similarity of -1.000000" in complaint(-VALUES, cosine=0.5)
    assert complaint(VALUES * 1.09, relative=0.1) is None
    assert complaint(VALUES + 0.001, absolute=0.0005)
    assert complaint(VALUES * 2, cosine=0.9, absolute=0.1)
    assert complaint(VALUES * 2, absolute=0, outputs={"y": {"top_k": 3}}) is None


def test_top_k():
    ranks = np.array([[1.0, 4, 3, 3], [9, 8, 0, 1]])
    assert complaint(np.array([[0.0, 5, 1, 9], [7, 8, 0, 1]]), ranks, top_k=2) is None
    assert "top 1 of 2 of 2 rows" in complaint(
        np.array([[0, 5, 1, 9], [7, 8, 0, 1]]), ranks, top_k=1
    )
    assert complaint(0 * ranks, ranks, top_k=1)
    assert complaint(-ranks, ranks, top_k=4)  # Any 4 of 4 are the same, so that cannot be the test.


@pytest.mark.parametrize(
    "options",
    [
        {"atol": 1},
        {"absolute": -1},
        {"precision": "FP17"},
        {"outputs": {"z": {}}},
        {"outputs": {"y": 1}},
    ],
)
def test_wrong_keywords(options):
    with pytest.raises(UsageError):
        complaint(VALUES, **options)


def test_what_is_left_out_is_a_warning():
    with pytest.warns(pytest.PytestWarning, match="Not verified: the values of y"):
        assert complaint(-VALUES, compare=False, absolute=np.float32(1)) is None


@pytest.mark.parametrize(("actual", "same"), [(-1e38, True), (-65504, True), (-50, False)])
def test_any_value_that_masks_a_logit_will_do(actual, same):
    assert (complaint(np.float32([1, actual]), np.float32([1, -np.inf])) is None) == same
