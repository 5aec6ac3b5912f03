"""The shapes that one profile allows, as a few free sizes: drawing from them, and shrinking."""

from __future__ import annotations

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pytest_trt.facts.base import InputError
from pytest_trt.facts.snapshot import Shapes, Snapshot
from pytest_trt.facts.text import count, nearest, quote

Picked = tuple[int, ...]  # For each free size, an index into its offsets.
_Axis = tuple[str, int]

_SCANNED = 12  # Below a failing size, so many of the smallest are tried in turn.

__tracebackhide__ = True


@dataclass(frozen=True)
class _Size:
    """Axes that move together, and how far above their minimum they may be."""

    axes: tuple[_Axis, ...]
    offsets: range


class ShapeSpace:
    def __init__(
        self,
        contract: Snapshot,
        profile: int,
        multiple_of: Mapping[str, Sequence[int]],
        takes: Callable[[Shapes], bool],
    ) -> None:
        """`takes` says whether TensorRT can work out the outputs' shapes for a request."""
        self._least, self._most = (contract.request_at(profile, point) for point in ("min", "max"))
        self._steps = multiple_of
        for name, steps in multiple_of.items():
            if name not in self._least:
                raise InputError(f"`multiple-of` names {quote(name)}. {nearest(name, self._least)}")
            if len(steps) != len(self._least[name]):
                wanted = count(len(self._least[name]), "number")
                raise InputError(f"`multiple-of` needs {wanted} for {quote(name)}, one an axis.")
        free, bound = self._groups(takes)
        self._sizes = [self._size(axes) for axes in (*free, *bound)]
        self._sum: tuple[_Size, list[int]] | None = None
        self._find_sum(len(free), takes)

    def _span(self, axis: _Axis) -> int:
        return self._most[axis[0]][axis[1]] - self._least[axis[0]][axis[1]]

    def _groups(
        self, takes: Callable[[Shapes], bool]
    ) -> tuple[list[list[_Axis]], list[list[_Axis]]]:
        """An engine does not say which axes share a dimension, so this is inferred.

        The same axis of inputs with the same range is one. What TensorRT then refuses to have
        moved alone moves with all else of its kind that has as many sizes.
        """
        alike: dict[object, list[_Axis]] = defaultdict(list)
        for name, sizes in self._least.items():
            for index, least in enumerate(sizes):
                if span := self._span((name, index)):
                    alike[index, least, span].append((name, index))
        free, bound = [], defaultdict[int, list[_Axis]](list)
        for axes in alike.values():
            size = self._size(axes)
            # Not the minimum where there is a choice: a size of 1 broadcasts against any other.
            probe = self._moved(self._most, size, size.offsets[(len(size.offsets) - 1) // 2])
            if len(alike) == 1 or takes(probe):
                free.append(axes)
            else:
                bound[self._span(axes[0])] += axes
        return free, [bound[span] for span in sorted(bound)]

    def _find_sum(self, start: int, takes: Callable[[Shapes], bool]) -> None:
        """Make the widest bound size follow two others, as a decoder's mask does new and past."""
        sizes = self._sizes
        spans = [self._span(size.axes[0]) for size in sizes]
        for parts in itertools.combinations_with_replacement(range(start, len(sizes) - 1), 2):
            if sum(spans[part] for part in parts) == spans[-1]:
                self._sizes, self._sum = sizes[:-1], (sizes[-1], list(parts))
                if takes(self.shapes(tuple(len(size.offsets) // 2 for size in self._sizes))):
                    return
                self._sizes, self._sum = sizes, None

    def _size(self, axes: Sequence[_Axis]) -> _Size:
        steps = {(n, i): self._steps[n][i] for n, i in axes if n in self._steps}
        name, index = max(steps, key=steps.__getitem__, default=axes[0])
        step = math.lcm(*steps.values())
        offsets = range(-self._least[name][index] % step, self._span(axes[0]) + 1, step)
        if not offsets:
            raise InputError(f"No size of {quote(name)}'s axis {index} is a multiple of {step}.")
        return _Size(tuple(axes), offsets)

    def _moved(self, shapes: Shapes, size: _Size, offset: int) -> Shapes:
        return {
            name: tuple(
                self._least[name][index] + offset if (name, index) in size.axes else value
                for index, value in enumerate(sizes)
            )
            for name, sizes in shapes.items()
        }

    def shapes(self, choice: Picked) -> Shapes:
        shapes = self._least
        for size, index in zip(self._sizes, choice, strict=True):
            shapes = self._moved(shapes, size, size.offsets[index])
        if self._sum is not None:
            total = sum(self._sizes[part].offsets[choice[part]] for part in self._sum[1])
            shapes = self._moved(shapes, self._sum[0], total)
        return shapes

    def draw(self, number: int, seed: int) -> list[Picked]:
        """Return `number` choices, or all if there are no more. Next to min and max come first."""
        lengths = [len(size.offsets) for size in self._sizes]
        if math.prod(lengths) <= number:
            return list(itertools.product(*map(range, lengths))) if lengths else []
        edges = tuple(min(1, n - 1) for n in lengths), tuple(max(n - 2, 0) for n in lengths)
        drawn = dict.fromkeys(edges[:number])
        generator = random.Random(seed)
        while len(drawn) < number:
            # Of its methods, Python promises only random() to give the same in every version.
            drawn[tuple(int(generator.random() * n) for n in lengths)] = None
        return list(drawn)


def shrink(choice: Picked, fails: Callable[[Picked], bool]) -> Picked:
    """Return a choice that still fails, and in which no one size could be made smaller."""
    while True:
        before = choice
        for position in range(len(choice)):
            choice = _shrink_one(choice, position, fails)
        if choice == before:
            return choice


def _shrink_one(choice: Picked, position: int, fails: Callable[[Picked], bool]) -> Picked:
    def at(index: int) -> Picked:
        return (*choice[:position], index, *choice[position + 1 :])

    # Faults of small sizes come and go, as with a remainder. Those of large ones have a threshold.
    for index in range(min(choice[position], _SCANNED)):
        if fails(at(index)):
            return at(index)
    low, high = _SCANNED - 1, choice[position]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if fails(at(middle)) else (middle, high)
    return at(high)
