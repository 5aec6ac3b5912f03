"""Which shapes the sweep draws, and how it shrinks them."""

import random

import pytest

from pytest_trt import InputError, Range, Snapshot, TensorContract
from pytest_trt.checks.outputs.shape_space import ShapeSpace, shrink


def contract(**ranges):
    tensors = (
        TensorContract(
            name, "INPUT", "FLOAT", (-1,) * len(low), "DEVICE", False, "LINEAR", None,
            (Range(low, high, high),),
        )
        for name, (low, high) in ranges.items()
    )  # fmt: skip
    return Snapshot(1, 1, tuple(tensors))


def drawn(snapshot, takes=lambda shapes: True, steps=None, number=40, seed=0):
    space = ShapeSpace(snapshot, 0, steps or {}, takes)
    return [space.shapes(choice) for choice in space.draw(number, seed)]


IMAGES = contract(x=((1, 3, 32, 32), (8, 3, 640, 640)))


def test_shapes_are_seeded_distinct_and_within_the_profile():
    shapes = drawn(IMAGES)
    assert shapes == drawn(IMAGES) != drawn(IMAGES, seed=1)
    assert len({each["x"] for each in shapes}) == 40
    assert all(IMAGES.profiles_accepting(each) for each in shapes)
    assert [each["x"] for each in shapes[:2]] == [(2, 3, 33, 33), (7, 3, 639, 639)]
    assert any(each["x"][2] != each["x"][3] for each in shapes)


def test_multiples():
    shapes = drawn(IMAGES, steps={"x": (1, 1, 32, 48)})
    assert {(each["x"][2] % 32, each["x"][3] % 48) for each in shapes} == {(0, 0)}
    for steps in ({"y": (1,)}, {"x": (32,)}, {"x": (1, 1, 1, 1000)}):
        with pytest.raises(InputError):
            drawn(IMAGES, steps=steps)


def test_axes_that_belong_together_move_together():
    def takes(shapes):
        (_, length, other), (_, past) = shapes["mask"], shapes["past"]
        return length == other == past + 1

    model = contract(mask=((1, 2, 2), (4, 65, 65)), past=((1, 1), (4, 64)))
    shapes = drawn(model, takes)
    assert all(takes(each) and each["mask"][0] == each["past"][0] for each in shapes)
    assert len({each["past"][1] for each in shapes}) > 10


def test_shrinking_finds_the_smallest_past_a_threshold_or_with_a_remainder():
    generator = random.Random(0)
    for _ in range(200):
        least, rest = generator.randrange(500), generator.randrange(7)
        start = (least + generator.randrange(500), rest + 7 * generator.randrange(40), 99)

        def fails(choice, least=least, rest=rest):
            return choice[0] >= least and choice[1] % 7 == rest

        assert shrink(start, fails) == (least, rest, 0)
