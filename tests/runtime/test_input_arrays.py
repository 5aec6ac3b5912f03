"""Generated inputs, samples and arrays from a hook."""

import zlib

import numpy as np
import pytest
from msgspec.structs import replace
from support import replay

from pytest_trt import InputError
from pytest_trt.facts.bindings import NUMPY_NAMES
from pytest_trt.facts.requests import Case, PackedArray, ValueRange
from pytest_trt.runtime import execute, input_arrays
from pytest_trt.runtime.dtypes import numpy_dtype, untouched
from pytest_trt.runtime.packing import Packing

RELU = replay.reply("two-profiles", "load").bindings
X = RELU.tensor("x")


@pytest.mark.parametrize("dtype", NUMPY_NAMES)
@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5)])
def test_every_type_is_generated_harmless_and_survives_packing(dtype, shape):
    tensor = replace(X, dtype=dtype)
    array = input_arrays.generate(tensor, shape, None)
    assert (array.dtype, array.shape) == (numpy_dtype(dtype), shape)
    assert array.tobytes() == input_arrays.generate(tensor, shape, None).tobytes()
    assert (array.astype(float) > 0).all()
    packing = Packing(dtype, shape)
    data = packing.pack(array)
    assert data.size == packing.nbytes
    assert packing.unpack(data).tobytes() == array.tobytes()

    blank = packing.unpack(np.full(packing.nbytes, execute.SECOND_FILL, np.uint8))
    facts = execute.describe(tensor, blank, untouched(tensor.dtype, blank, execute.SECOND_FILL))
    assert (facts.unwritten, facts.nan) == (array.size, 0)


@pytest.mark.parametrize(
    ("dtype", "values", "checksum"),
    [
        ("FLOAT", None, 0x626C8A68),
        ("HALF", None, 0xFA869768),
        ("FLOAT", ValueRange(2, 3), 0x318BE4E4),
        ("UINT8", None, 0x3EEC3F98),
        ("INT64", ValueRange(0, 1), 0x0AE0D94D),
        ("INT64", ValueRange(0, 1 << 40), 0x9314AD4B),
    ],
)
def test_generated_values_never_change(dtype, values, checksum):
    array = input_arrays.generate(replace(X, dtype=dtype), (64, 64), values)
    assert zlib.crc32(array.tobytes()) == checksum, (
        f"Generated inputs have changed, in our code or with NumPy {np.__version__}. "
        "That outdates users' golden files, and the recordings of all runs with such inputs."
    )


def test_ranges():
    values = input_arrays.generate(X, (1000,), ValueRange(-5, -3))
    assert -5 <= values.min() < -4.9 < -3.1 < values.max() <= -3
    whole = input_arrays.generate(replace(X, dtype="INT64"), (100,), ValueRange(0, 2))
    assert set(whole) == {0, 1, 2}
    for dtype, values in (("UINT8", ValueRange(0, 256)), ("INT32", ValueRange(0.2, 0.8))):
        with pytest.raises(InputError, match="cannot hold"):
            input_arrays.generate(replace(X, dtype=dtype), (1,), values)


def rows(count):
    return np.repeat(np.arange(count, dtype=np.float32), 3).reshape(count, 3)


@pytest.fixture
def sample(tmp_path):
    def save(name="s", **arrays):
        np.savez(tmp_path / f"{name}.npz", **arrays)
        return (str(tmp_path / f"{name}.npz"),)

    return save


def test_a_sample_runs_in_the_profile_that_takes_it(sample):
    profile, arrays, facts = input_arrays.for_case(RELU, Case(0, None, sample(x=rows(7))))
    assert (profile, arrays["x"].shape, facts[0].origin) == (1, (7, 3), "sample")


def test_a_sample_is_fitted_unless_one_has_the_shape(sample):
    samples = sample("a", x=rows(3)) + sample("b", x=rows(2) + 9)
    firsts = {
        point: input_arrays.for_case(RELU, Case(0, point, samples))[1]["x"][:, 0].tolist()
        for point in ("min", "opt", "max")
    }
    assert firsts == {"min": [0], "opt": [9, 10], "max": [0, 1, 2, 0]}


def test_a_bfloat16_sample(sample):
    report = replay.reply("bfloat16", "load").bindings
    given = np.arange(4).astype(numpy_dtype("BF16"))
    assert input_arrays.for_case(report, Case(0, None, sample(x=given)))[1]["x"].tolist() == [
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
        input_arrays.for_case(RELU, Case(0, point, sample(**arrays)))


def test_a_sample_that_is_no_npz_or_too_large(sample, tmp_path, monkeypatch):
    (tmp_path / "pointer.npz").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match=r"pointer\.npz cannot be used"):
        input_arrays.read_sample(tmp_path / "pointer.npz", RELU)
    monkeypatch.setattr("pytest_trt.files.arrays.MAX_BYTES", 10)
    with pytest.raises(InputError, match="the limit"):
        input_arrays.for_case(RELU, Case(0, None, sample(x=rows(2))))


def test_settings_and_hooks_that_do_not_fit():
    with pytest.raises(InputError, match="Did you mean x"):
        input_arrays.for_case(RELU, Case(0, "min", ranges={"xx": ValueRange(0, 1)}))
    with pytest.raises(InputError, match=r"needs float32 \[1, 3\]"):
        input_arrays.for_case(
            RELU, Case(0, "min", supplied={"x": PackedArray("float64", (1, 3), bytes(24))})
        )
    shaped = replay.reply("shape-tensor", "load").bindings
    assert input_arrays.for_case(shaped, Case(0, "max"))[1]["size"].tolist() == [4, 5]
    with pytest.raises(InputError, match="is a shape tensor"):
        input_arrays.for_case(shaped, Case(0, "min", ranges={"size": ValueRange(0, 1)}))
