"""Samples, ranges and arrays from a hook."""

import numpy as np
import pytest
from support import replay

from pytest_trt import InputError
from pytest_trt.facts.requests import Case, PackedArray, ValueRange
from pytest_trt.facts.values import Values
from pytest_trt.inputs.arrays import for_case, read_sample
from pytest_trt.runtime.dtypes import numpy_dtype

RELU = replay.reply("two-profiles", "load").bindings


def rows(count):
    return np.repeat(np.arange(count, dtype=np.float32), 3).reshape(count, 3)


@pytest.fixture
def sample(tmp_path):
    def save(name="s", **arrays):
        np.savez(tmp_path / f"{name}.npz", **arrays)
        return (str(tmp_path / f"{name}.npz"),)

    return save


def test_a_sample_runs_in_the_profile_that_takes_it(sample):
    profile, arrays, facts = for_case(RELU, Case(0, None, sample(x=rows(7))))
    assert (profile, arrays["x"].shape, facts[0].origin) == (1, (7, 3), "sample")


def test_a_sample_is_fitted_unless_one_has_the_shape(sample):
    samples = sample("a", x=rows(3)) + sample("b", x=rows(2) + 9)
    firsts = {
        point: for_case(RELU, Case(0, point, samples))[1]["x"][:, 0].tolist()
        for point in ("min", "opt", "max")
    }
    assert firsts == {"min": [0], "opt": [9, 10], "max": [0, 1, 2, 0]}


def test_a_bfloat16_sample(sample):
    report = replay.reply("bfloat16", "load").bindings
    given = np.arange(4).astype(numpy_dtype("BF16"))
    assert for_case(report, Case(0, None, sample(x=given)))[1]["x"].tolist() == [
        0,
        1,
        2,
        3,
    ]


@pytest.mark.parametrize(
    ("arrays", "point", "words"),
    [
        ({"x": np.ones((2, 3))}, "min", "the array is float64"),
        ({"X": rows(2)}, "min", "Did you mean x"),
        ({"x": np.ones((2, 4), np.float32)}, "min", r"has shape \[2, 4\]"),
        ({"x": rows(17)}, None, r"has shape \[17, 3\]"),
        ({"x": np.array([{}])}, None, "allow_pickle=False"),
        ({}, None, "holds no array"),
    ],
)
def test_samples_that_do_not_fit(sample, arrays, point, words):
    with pytest.raises(InputError, match=words):
        for_case(RELU, Case(0, point, sample(**arrays)))


def test_a_sample_that_is_no_npz_or_too_large(sample, tmp_path, monkeypatch):
    (tmp_path / "pointer.npz").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match=r"pointer\.npz cannot be used"):
        read_sample(tmp_path / "pointer.npz", RELU)
    monkeypatch.setattr("pytest_trt.files.arrays.MAX_BYTES", 10)
    with pytest.raises(InputError, match="the limit"):
        for_case(RELU, Case(0, None, sample(x=rows(2))))


def test_settings_and_hooks_that_do_not_fit():
    with pytest.raises(InputError, match="Did you mean x"):
        for_case(RELU, Case(0, "min", ranges={"xx": ValueRange(0, 1)}))
    with pytest.raises(InputError, match=r"needs float32 \[1, 3\]"):
        for_case(RELU, Case(0, "min", supplied={"x": PackedArray("float64", (1, 3), bytes(24))}))
    shaped = replay.reply("shape-tensor", "load").bindings
    assert for_case(shaped, Case(0, "max"))[1]["size"].tolist() == [4, 5]
    with pytest.raises(InputError, match="is a shape tensor"):
        for_case(shaped, Case(0, "min", ranges={"size": ValueRange(0, 1)}))


def test_what_the_user_gives_wins_over_chosen_values(sample):
    def origin(samples=(), **given):
        case = Case(0, "min", samples, chosen={"x": Values("noise", -2, 2)}, **given)
        return for_case(RELU, case)[2][0].origin

    assert origin() == "chosen"
    assert origin(ranges={"x": ValueRange(0, 1)}) == "range"
    assert origin(sample(x=rows(1))) == "sample"
    assert origin(supplied={"x": PackedArray("float32", (1, 3), bytes(12))}) == "hook"
