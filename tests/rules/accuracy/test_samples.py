"""How the files' arrays are joined for a metric."""

import numpy as np

from pytest_trt.rules.accuracy.samples import join, taken


def shapes(ragged):
    assert ragged.dtype == object
    return [each.shape for each in ragged]


def test_rows_are_joined_and_strings_keep_their_length():
    (labels,) = join([{"word": [np.array(["a", "b"]), np.array(["longer"])]}], [2, 1])
    assert labels["word"].tolist() == ["a", "b", "longer"]


def test_a_single_value_holds_for_each_row_or_for_the_file():
    classes = [np.array(7), np.array(8)]
    assert join([{"class": classes}], [2, 1])[0]["class"].tolist() == [7, 7, 8]
    (labels,) = join([{"class": classes, "boxes": [np.ones((5, 4))] * 2}], [2, 1])
    assert labels["class"].tolist() == [7, 8]


def test_batches_of_other_lengths_give_an_array_for_each_row():
    (outputs,) = join([{"y": [np.ones((2, 5)), np.ones((1, 7))]}], [2, 1])
    assert shapes(outputs["y"]) == [(5,), (5,), (7,)]


def test_a_file_with_one_box_is_not_taken_for_a_batch():
    (labels,) = join([{"boxes": [np.ones((size, 4)) for size in (1, 0, 3)]}], [1, 1, 1])
    assert shapes(labels["boxes"]) == [(1, 4), (0, 4), (3, 4)]


def test_the_engine_and_the_reference_are_treated_alike():
    engine, reference = ({"boxes": [np.ones((1, 4)), np.ones((size, 4))]} for size in (1, 2))
    engine, reference = join([engine, reference], [1, 1])
    assert [each.shape for each in engine["boxes"]] == [(1, 4), (1, 4)]


def test_a_file_is_one_sample_if_its_rows_cannot_be_told_apart():
    groups = [{"y": [np.ones((2, 3))] * 2}, {"boxes": [np.ones((2, 5)), np.ones((7, 5))]}]
    outputs, labels = join(groups, [2, 2])
    assert shapes(outputs["y"]) == [(2, 3), (2, 3)]
    assert shapes(labels["boxes"]) == [(2, 5), (7, 5)]


def test_a_metric_may_change_what_it_is_given():
    (kept,) = join([{"even": [np.ones((1, 2))] * 2, "odd": [np.ones(2), np.ones(3)]}], [1, 1])
    for array in taken(kept).values():
        array[0][:] = 0
    assert kept["even"][0].tolist() == [1, 1]
    assert kept["odd"][0].tolist() == [1, 1]
