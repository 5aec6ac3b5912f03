"""Arrays of chosen values."""

import zlib

import numpy as np
import pytest
from msgspec.structs import replace

from pytest_trt.facts.values import Axis, Values
from pytest_trt.inputs.filling import fill

SHAPES = {"ids": (3, 2), "mask": (3, 12), "audio": (3, 100), "lengths": (3,)}
MASK = Values("mask", 0, 1, Axis("ids", 1))
POSITIONS = Values("positions", axis=Axis("mask", 1))
LENGTHS = Values("lengths", axis=Axis("audio", 1))
KINDS = {
    "noise": Values("noise", -2, 2),
    "whole": Values("whole", 0, 30521, padding=1),
    "indices": Values("whole", axis=Axis("audio", 1)),
    "columns": Values("whole", 0, 32, highs=(*range(1, 33), 32)),
    "mask": MASK,
    "positions": POSITIONS,
    "lengths": LENGTHS,
    "places": Values("places", high=76),
}


def made(values, shape):
    return fill(values, "x", SHAPES | {"x": shape})


def test_each_kind_never_changes():
    checksums = {kind: zlib.crc32(made(v, (9, 17, 33)).tobytes()) for kind, v in KINDS.items()}
    assert checksums == {
        "noise": 0xF60E1983,
        "whole": 0x459AC3DB,
        "indices": 0xB0DCB2CA,
        "columns": 0xDEB7F6F7,
        "mask": 0x7DC5DDED,
        "positions": 0x650FC74E,
        "lengths": 0x20151DCD,
        "places": 0xA979CF74,
    }, "this outdates users' golden files"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 0), (1,), (1, 1), (5,), (2, 3, 20, 20)])
def test_any_shape_is_filled_and_has_other_values(kind, shape):
    first, other = made(KINDS[kind], shape), made(replace(KINDS[kind], other=True), shape)
    assert first.shape == other.shape == shape
    assert (first != other).any() == bool(first.size)


@pytest.mark.parametrize("kind", KINDS)
def test_a_larger_batch_starts_with_the_smaller(kind):
    assert (made(KINDS[kind], (4, 20, 20))[:1] == made(KINDS[kind], (1, 20, 20))).all()


def test_noise_has_both_signs_and_stays_in_its_range():
    noise = made(KINDS["noise"], (2, 3, 64, 64))
    assert -2 <= noise.min() < -1.5 < 1.5 < noise.max() <= 2
    assert noise.mean((2, 3)).std() > 0.05  # Plain noise would give 0.02.


def test_ids_meet_both_ends_of_the_vocabulary():
    assert made(Values("whole", 0, 30521), (1, 2)).tolist() == [[30521, 0]]


def test_padding_differs_by_row():
    assert made(MASK, (3, 2)).tolist() == [[1, 0], [1, 1], [1, 0]]
    assert made(Values("mask", 1, 0), (3, 20)).sum(1).tolist() == [6, 0, 12]
    assert made(LENGTHS, (3,)).tolist() == [70, 100, 40]
    assert made(replace(LENGTHS, full=True), (2,)).tolist() == [100, 40]


def test_a_mask_and_positions_agree_with_a_cache():
    mask, positions = fill(MASK, "mask", SHAPES), made(POSITIONS, (3, 2))
    assert mask[:, -2:].all()
    assert positions[:, 0].tolist() == mask[:, :-2].sum(1).tolist() == [7, 10, 4]


def test_positions_are_not_what_a_model_would_assume():
    steps = np.diff(made(Values("positions"), (2, 6)))
    assert steps.min() == 1 < steps.max()
    assert made(Values("positions", high=7), (2, 8)).max() <= 7


def test_places_are_distinct():
    assert len({*made(KINDS["places"], (7, 11)).flat}) == 77
