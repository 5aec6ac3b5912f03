"""Detections are compared as sets. No GPU is needed."""

import ml_dtypes
import numpy as np
import pytest
from support.zoo import Spec

from pytest_trt import InputError, assert_outputs_close
from pytest_trt.facts.expectations import OutputSettings
from pytest_trt.facts.precision import Rounding
from pytest_trt.graph.reference.model import CpuModel
from pytest_trt.rules.tolerance.closeness import Standard, mismatches
from pytest_trt.rules.tolerance.envelopes import carried_over

RANDOM = np.random.RandomState(0)
_CORNERS = RANDOM.uniform(0, 500, (12, 2))
# x1, y1, x2, y2, score, class. The last score is at the threshold of 0.25.
ROWS = np.float32(
    np.column_stack(
        (
            _CORNERS,
            _CORNERS + RANDOM.uniform(40, 120, (12, 2)),
            np.linspace(0.9, 0.251, 12),
            np.arange(12) % 3,
        )
    )
)


def complaint(actual, expected=ROWS, **detections):
    try:
        assert_outputs_close({"found": actual}, {"found": expected}, detections=detections or True)
    except AssertionError as error:
        return str(error)
    return None


def changed(index, step):
    copy = ROWS.copy()
    copy[index] += step
    return copy


def test_their_order_does_not_count():
    assert complaint(ROWS[::-1]) is None
    assert complaint(ROWS[None, ::-1], ROWS[None]) is None
    assert complaint(ROWS[:0], ROWS[:0]) is None


def test_a_lost_one_an_extra_one_and_another_class():
    assert "it lacks 1 of 12 detections, and has 0 more" in complaint(ROWS[1:])
    assert "The first missing one is row 0 of image 0" in complaint(ROWS[1:])
    assert "it lacks 0 of 11 detections, and has 1 more" in complaint(ROWS, ROWS[1:])
    assert "it lacks 1 of 12 detections, and has 1 more" in complaint(changed((0, 5), 1))
    assert complaint(ROWS[:0])
    assert complaint(np.vstack((ROWS, ROWS[:1])))


def test_one_at_the_threshold_may_come_and_go():
    assert "give it in `detections`" in complaint(ROWS[:-1])
    assert complaint(ROWS[:-1], scores=4, threshold=0.25) is None
    assert complaint(ROWS, ROWS[:-1], scores=4, threshold=0.25) is None
    assert complaint(ROWS[:-2], scores=4, threshold=0.25)


def test_a_full_table_may_end_in_another_of_the_same_score():
    assert complaint(changed((-1, slice(4)), 300)) is None
    assert complaint(changed((-2, slice(4)), 300))
    confident = changed((..., 4), 0.99 - ROWS[:, 4])
    assert complaint(confident + np.float32([0, 0, 0, 0, 0, 1]), confident)
    assert complaint(changed((0, 5), 1)[:1], ROWS[:1])


def test_in_few_rows_boxes_and_classes_do_not_excuse_scores():
    few = changed((..., 5), 20)[:3]
    assert complaint(few * np.float32([1, 1, 1, 1, 0.9, 1]), few)
    with pytest.raises(AssertionError):
        assert_outputs_close({"y": few * np.float32([1, 1, 1, 1, 0.9, 1])}, {"y": few})


def test_nan_and_an_impossible_count_are_never_excused():
    assert "nan" in complaint(changed((-1, 0), np.nan))
    full = plugin_outputs(ROWS, slots=12)
    with pytest.raises(AssertionError, match="n differs"):
        assert_outputs_close(full | {"n": np.int32([[999]])}, full)


def test_a_few_may_be_their_neighbours_but_scores_and_boxes_count():
    assert complaint(changed((3, slice(4)), 8)) is None
    assert complaint(changed((..., slice(4)), 8))
    assert complaint(changed((3, 4), 0.1))
    assert complaint(changed(3, [8, 8, 8, 8, -0.3, 0]))


def test_boxes_as_centres_and_sizes():
    centred = ROWS.copy()
    centred[:, :2], centred[:, 2:4] = (ROWS[:, :2] + ROWS[:, 2:4]) / 2, ROWS[:, 2:4] - ROWS[:, :2]
    assert complaint(centred[::-1] * np.float32([1.001] * 5 + [1]), centred) is None
    assert complaint(centred[1:], centred)


def plugin_outputs(rows, slots=20, filler=0):
    padded = np.vstack((rows, np.full((slots - len(rows), 6), filler, np.float32)))[None]
    count, classes = np.int32([[len(rows)]]), padded[..., 5].astype(np.int32)
    return {"n": count, "b": padded[..., :4], "s": padded[..., 4], "c": classes}


def test_the_plugins_outputs_are_recognized_unless_that_is_turned_off():
    actual, expected = plugin_outputs(ROWS[::-1], filler=7), plugin_outputs(ROWS)
    assert_outputs_close(actual, expected)
    with pytest.raises(AssertionError, match=r"b differs .* it lacks 1 of 12"):
        assert_outputs_close(plugin_outputs(ROWS[1:]), expected)
    with pytest.raises(AssertionError, match="s differs"):
        assert_outputs_close(actual, expected, outputs={"b": {"detections": False}})
    named = {"scores": "s", "classes": "c", "count": "n", "threshold": 0.25}
    assert_outputs_close(plugin_outputs(ROWS[:-1]), expected, outputs={"b": {"detections": named}})


@pytest.mark.parametrize(
    ("name", "detections", "words"),
    [
        ("n", True, "needs rows of at least 4 numbers"),
        ("b", {"scores": "score"}, "names score"),
        ("b", {"scores": 4}, "names column 4, and it has only 4"),
        ("b", {"threshold": 0.5}, "needs `scores`"),
        ("b", {"count": "s"}, "does not fit"),
        ("b", {"others": ["n"]}, "does not fit"),
    ],
)
def test_settings_that_do_not_fit(name, detections, words):
    outputs = plugin_outputs(ROWS)
    with pytest.raises(InputError, match=words):
        assert_outputs_close(outputs, outputs, outputs={name: {"detections": detections}})


AS_ARRAYS = {"kept": OutputSettings(detections=False)}
_NUMBER = "{} = Constant<value = {}[1] {{{}}}>()".format
_HEAD = f"""(float[1,300,4] boxes, float[1,300,16] features) => (OUTPUTS) {{
    logits = MatMul(features, w) scores = Sigmoid(logits) {_NUMBER("most", "int64", 40)}
    {_NUMBER("overlap", "float", 0.5)} {_NUMBER("least", "float", 0.6)} {_NUMBER("two", "int64", 2)}
    by_class = Transpose<perm = [0, 2, 1]>(scores)"""
_NMS = "picked = NonMaxSuppression(boxes, by_class, most, overlap, least)"
_BRANCH = f"g () => (int64[] picked) {{ {_NMS} }}"
SELECTIONS = {
    "indices": ("int64[] picked", _NMS),
    "gathered": (
        "float[] kept, float[] score",
        f"{_NMS} third = Constant<value = int64 {{2}}>() which = Gather<axis = 1>(picked, third)"
        " kept = Gather<axis = 1>(boxes, which) flat = Flatten(scores)"
        " score = Gather<axis = 1>(flat, which)",
    ),
    "in-a-branch": (  # As torchvision exports it.
        "int64[] found",
        f"yes = Constant<value = bool {{1}}>() found = If <then_branch = {_BRANCH}, "
        f"else_branch = {_BRANCH}> (yes)",
    ),
    "top": (
        "float[] kept, float[] score",
        "flat = Flatten(scores) score, which = TopK(flat, most)"
        " rest = Constant<value = int64[1] {-1}>()"
        " line = Reshape(which, rest) kept = Gather<axis = 1>(boxes, line)",
    ),
    "plugin": (
        "int32[] n, float[] kept, float[] score, int32[] label",
        "n, kept, score, label = EfficientNMS_TRT<max_output_boxes = 99, score_threshold = 0.6>"
        "(boxes, scores)",
    ),
}


@pytest.mark.parametrize("selection", SELECTIONS)
def test_a_models_own_selection_needs_no_settings(tmp_path, selection):
    outputs, body = SELECTIONS[selection]
    graph = f"{_HEAD.replace('OUTPUTS', outputs)} {body} }}"
    model = CpuModel(Spec(graph, opset=13, weights=(16, 1)).save(tmp_path / "m.onnx"), ())
    reordered = 0
    for seed in range(10):
        random = np.random.RandomState(seed)
        corners = random.uniform(0, 300, (1, 300, 2))
        boxes = np.concatenate((corners, corners + random.uniform(40, 80, corners.shape)), -1)
        inputs = {
            "boxes": np.float32(boxes),
            "features": np.float32(random.normal(0, 1, (1, 300, 16))),
        }
        exact, envelopes = model.exact(inputs).outputs, model.measure(inputs, Rounding("BF16"), {})
        assert len(envelopes.detections) == 1
        assert max(envelopes.extra.values()) < 20
        narrow = {
            name: np.float32(array.astype(ml_dtypes.bfloat16)) for name, array in inputs.items()
        }
        rounded, standard = model.exact(narrow).outputs, Standard("BF16", envelopes=envelopes)
        reordered += bool(mismatches(rounded, exact, Standard("BF16", AS_ARRAYS)))
        assert mismatches(rounded, exact, standard) == []
        around = Standard("BF16", envelopes=carried_over(envelopes, exact, rounded))
        assert mismatches(exact, rounded, around) == []
        wrong = model.exact(inputs | {"features": inputs["features"][:, ::-1]}).outputs
        assert mismatches(wrong, exact, standard)
    assert reordered


def test_a_classifiers_top_5_is_no_detection(tmp_path):
    body = f"m = MatMul(x, w) {_NUMBER('k', 'int64', 5)} values, classes = TopK(m, k)"
    spec = Spec(
        f"(float[4,16] x) => (float[] values, int64[] classes) {{ {body} }}", weights=(16, 99)
    )
    model, inputs = (
        CpuModel(spec.save(tmp_path / "m.onnx"), ()),
        {"x": np.float32(RANDOM.random((4, 16)))},
    )
    assert model.measure(inputs, Rounding("FP16"), {}).detections == {}
