"""The values that an input may want, best first. The graph decides, and a name is only a hint."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from pytest_trt.facts.bindings import BindingReport, TensorBinding
from pytest_trt.facts.values import Axis, InputRole, Use, Values
from pytest_trt.inputs.safe import ALL_ONES

# None stands for the safe values.
Candidates = tuple[Values | None, ...]

_FLOATS = ("FLOAT", "HALF", "BF16")  # The narrower types are quantized, with scales of their own.
_SPREAD = 2  # Normalized data, such as an image, lies about so far from zero.
_OTHER_NOISE = (Values("noise", -_SPREAD, _SPREAD), Values("noise", 0, 255))
_POSITIVE = Values("noise", 0.5, 2)
_TIMESTEPS = 1000
_MOST_AXES = 3
_MOST_LABELS = 64


def candidates(bindings: BindingReport, uses: Mapping[str, Use]) -> dict[str, Candidates]:
    """Return what to try for each input that the model has too."""
    inputs = {
        tensor.name: _Input(tensor, uses[tensor.name], bindings, uses)
        for tensor in bindings.inputs
        if tensor.name in uses and not tensor.is_shape_tensor
        if tensor.dtype in (*_FLOATS, *ALL_ONES, "UINT8")
    }
    return {name: tuple(dict.fromkeys(each.candidates())) for name, each in inputs.items()}


@dataclass(frozen=True)
class _Input:
    tensor: TensorBinding
    use: Use
    bindings: BindingReport
    uses: Mapping[str, Use]

    def candidates(self) -> Iterator[Values | None]:
        if self.tensor.dtype == "BOOL":
            yield from (*self._masks(), None)
        elif self.tensor.dtype == "UINT8":
            yield from (*self._by_role(), Values("noise", 0, 255), None)
        elif self.tensor.dtype in _FLOATS:
            # With no threshold, TensorRT drops a negative score, and ONNX Runtime does not.
            yield from [None] if "share" in self.use.roles else ()
            yield from (*self._by_role(), self._noise(), None, Values("noise", 2, 10))
            yield from (Values("noise", -1, -0.1), *_OTHER_NOISE)
        else:
            yield from self._by_role()
            yield from [self._noise(pixels=True)] if len(self.tensor.shape) > 2 else ()
            yield from (Values("whole", 1, 100), Values("whole", 1, 8), Values("whole", 0, 1))
            yield from (None, Values("whole", 0, 0))

    def _by_role(self) -> Iterator[Values]:
        use, wide = self.use, self.tensor.dtype != "UINT8"
        if self._is_positions():
            last = use.indices[1] if use.indices and "index" in use.roles else 0
            yield Values("positions", high=last, axis=self._longest_row("mask", "flag"))
        if "index" in use.roles and use.indices:
            yield from self._ids(
                use.indices[0], use.indices[1] if wide else min(use.indices[1], 255)
            )
        elif wide and not {"slot", "length", "place"}.isdisjoint(use.roles):
            yield from self._along_an_axis()
        elif self._is_labels():
            yield Values("whole", min(*use.equals, 0), max(*use.equals, 1))
        elif self._is_mask():
            yield from self._masks()
        elif wide:
            yield from self._numbers()

    def _ids(self, low: int, high: int) -> Iterator[Values]:
        columns, padding = self.use.columns, next(iter(self.use.equals), -1)
        if len(set(columns)) > 1 and self.tensor.dtype != "UINT8":
            yield Values("whole", low, max(columns), highs=columns)
        if low <= padding <= high and high > 2:
            yield Values("whole", low, high, padding=padding)
        yield Values("whole", low, high)

    def _along_an_axis(self) -> Iterator[Values]:
        use = self.use
        kind: Literal["places", "whole"] = "places" if "slot" in use.roles else "whole"
        if "length" in use.roles and "slot" not in use.roles:
            yield from self._lengths()
        if not {"slot", "place"}.isdisjoint(use.roles):
            yield from [Values(kind, high=use.indices[1])] if use.indices else ()
            yield from (Values(kind, axis=axis) for axis in self._axes())

    def _numbers(self) -> Iterator[Values]:
        roles, floating = self.use.roles, self.tensor.dtype in _FLOATS
        if "angle" in roles and self._per_row == 1:
            last = min((_TIMESTEPS - 1) / abs(self.use.scale), _TIMESTEPS - 1)
            yield Values("noise", 0, last) if last < 100 and floating else Values("whole", 1, 999)
        elif self._is_size():
            # Less than the image's own, or boxes that are clipped to it would not show that.
            side = max(max(each.profiles[0].opt[1:]) for each in self._images)
            yield Values("whole", max(side // 2, 1), max(side * 7 // 8, 2))
        elif floating and ("divisor" in roles or ("factor" in roles and self._hints("scale"))):
            yield _POSITIVE
        elif not floating and self._per_row == 1 and self._hints("len"):
            yield from self._lengths()

    def _noise(self, *, pixels: bool = False) -> Values:
        """Return what the model's own scaling, if it has any, turns into normalized data."""
        scale, shift = abs(self.use.scale), self.use.shift / self.use.scale
        reach, middle = _SPREAD / scale, -shift
        if not (1e-2 < reach < 6e4 and abs(middle) < 100 * reach) or (scale > 1 and not shift):
            reach, middle = _SPREAD, 0
        # A far smaller one may be a wrong calibration, which values that suit it would hide.
        if self.use.reach and _SPREAD / 8 <= self.use.reach < 6e4:
            reach, middle = self.use.reach, 0
        if not middle and (
            200 < max(1 / scale, self.use.reach or 0) < 300 or (pixels and scale == 1)
        ):
            return Values("noise", 0, 255)
        # It subtracts the mean of values that start at 0, such as pixels, and may not scale them.
        if 0 < middle < reach or (scale == 1 and middle > 10 * reach):
            reach = middle
        return Values("noise", float(f"{middle - reach:.3g}"), float(f"{middle + reach:.3g}"))

    def _is_positions(self) -> bool:
        roles, floating = self.use.roles, self.tensor.dtype in _FLOATS
        if self._hints("pos") and ("angle" in roles or not floating):
            return {"place", "slot", "length"}.isdisjoint(roles)
        return "angle" in roles and not floating and self._per_row != 1

    def _is_labels(self) -> bool:
        """Return whether the model tells a few whole numbers apart, and reads no more of it."""
        equals = {0, 1, *self.use.equals}
        return 1 < max(equals) - min(equals) < _MOST_LABELS and "number" not in self.use.roles

    def _is_mask(self) -> bool:
        roles, hinted = set(self.use.roles), self._hints("mask")
        if self.tensor.dtype in (*_FLOATS, "UINT8"):
            selects = "mask" in roles or (hinted and roles & {"flag", "factor"})
            return bool(selects) and (hinted or "number" not in roles)
        multiplies = "factor" in roles and self._per_row > 4
        return hinted or bool(roles & {"mask", "flag"} and self._per_row > 1) or multiplies

    def _is_size(self) -> bool:
        if self._per_row > 4 or self._hints("scale|ratio|factor"):
            return False
        scales = not {"factor", "divisor"}.isdisjoint(self.use.roles) and self._per_row == 2
        return bool(self._images) and (scales or self._hints("size|shape|height|width"))

    def _masks(self) -> Iterator[Values]:
        keeps = int(not self._hints("pad")) if self.use.keeps is None else self.use.keeps
        tokens = self._longest_row("index")
        yield from (Values("mask", 1 - each, each, tokens) for each in (keeps, 1 - keeps))

    def _lengths(self) -> Iterator[Values]:
        for axis in self._axes():
            yield from (Values("lengths", axis=axis, full=full) for full in (False, True))
        if self.tensor.dtype in _FLOATS:
            yield Values("noise", 0.25, 1)  # As a share of the axis.

    def _axes(self) -> list[Axis]:
        """Return the other inputs' axes that this one may count along, the likeliest first."""
        ranked = []
        for other in self.bindings.inputs:
            if other is self.tensor or other.is_shape_tensor:
                continue
            allowed = other.profiles[0]
            for index in range(len(other.shape) > 1, len(other.shape)):
                size, steps = allowed.max[index], self.use.steps
                distance = abs(math.log(max(size, 1) / steps)) if steps else -size
                varies = allowed.min[index] < size
                ranked.append(((not varies, distance), Axis(other.name, index)))
        likely = [axis for _, axis in sorted(ranked, key=lambda each: each[0])[:_MOST_AXES]]
        known = self.use.along
        return [known, *likely] if known and known.input != self.tensor.name else likely

    def _longest_row(self, *roles: InputRole) -> Axis | None:
        """Return the last axis of another input of integers that has one of these roles."""
        others = [
            each
            for each in self.bindings.inputs
            if each is not self.tensor and len(each.shape) > 1 and each.name in self.uses
            if not set(roles).isdisjoint(self.uses[each.name].roles)
        ]
        longest = max(others, key=lambda each: each.profiles[0].max[-1], default=None)
        return Axis(longest.name, len(longest.shape) - 1) if longest else None

    @property
    def _images(self) -> list[TensorBinding]:
        return [each for each in self.bindings.inputs if len(each.shape) == 4]

    @property
    def _per_row(self) -> int:
        """The most elements that it has for each row of the batch."""
        return math.prod(self.tensor.profiles[0].max[1:])

    def _hints(self, words: str) -> bool:
        return bool(re.search(words, self.tensor.name, re.IGNORECASE))
