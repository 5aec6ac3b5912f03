"""Judge the detections that have no partner, or whose partner is a neighbouring box."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_trt.facts.expectations import Detections
from pytest_trt.facts.precision import Precision
from pytest_trt.facts.text import count, dims
from pytest_trt.rules.tolerance.detection_pairs import OVERLAP, Pairing, Rows
from pytest_trt.rules.tolerance.elements import Closeness
from pytest_trt.rules.tolerance.envelopes import ELEMENT, ESTIMATES, estimate


@dataclass(frozen=True)
class SetJudge:
    """`name` has the boxes. `width` is its envelope, and `more` how many rounding can add."""

    name: str
    detections: Detections
    pairing: Pairing
    precision: Precision
    width: NDArray[Any] | None
    more: int

    @cached_property
    def _unsure(self) -> NDArray[Any]:
        """The expected rows that come and go under rounding."""
        expected = self.pairing.expected
        if self.width is None:
            return np.zeros_like(expected.used)
        return np.asarray(np.isinf(expected.table(self.width)).any(axis=-1) & expected.used)

    @cached_property
    def _spare(self) -> int:
        """How many other rows may meet a tie, since no measurement meets them all."""
        return int((self.pairing.expected.used if self.width is None else self._unsure).sum()) // 10

    def without_neighbours(self, boxes: NDArray[Any]) -> NDArray[Any]:
        """Mask the boxes, among reordered ones, where NMS may have kept the other of a tie."""
        expected, place = self.pairing.expected, self.pairing.box
        wanted = expected.boxes.astype(np.float64)
        if self.width is None:
            allowed = estimate(wanted, self.precision)
        else:
            allowed = expected.table(self.width) * ELEMENT
        table = expected.table(boxes).copy()
        off = np.ma.filled(abs(table.astype(np.float64) - wanted) > allowed, False)
        strays = off[..., place].any(axis=-1)
        table[self._unsure | (strays & (strays.sum() <= self._spare)), place] = np.ma.masked
        return table.reshape(boxes.shape)

    def verdict(self) -> Closeness:
        """Return whether rounding explains the rows that only one side has."""
        ours, theirs = self.pairing.actual, self.pairing.expected
        missing = self._beyond_the_cut(self.pairing.missing & ~self._unsure, theirs, ours)
        extra = self._beyond_the_cut(self.pairing.extra, ours, theirs)
        if missing.sum() <= (0 if self.width is None else self._spare) and extra.sum() <= self.more:
            most = 2 * self.pairing.missing.sum() > theirs.used.sum()
            return Closeness(self.name, vague=bool(most and self.width is not None))
        details = []
        for word, rows, side in (("missing", missing, theirs), ("extra", extra, ours)):
            for image, row in np.argwhere(rows)[:1]:
                numbers = dims(f"{value:.5g}" for value in side.columns()[image, row, :8])
                details.append(f"The first {word} one is row {row} of image {image}: {numbers}.")
        details.append(f"Detections are paired by class, and by an overlap of at least {OVERLAP}.")
        if self.detections.threshold is None and self.width is None:
            details.append("To allow for those at the score threshold, give it in `detections`.")
        total = count(int(theirs.used.sum()), "detection")
        fault = f": it lacks {missing.sum():,} of {total}, and has {extra.sum():,} more"
        return Closeness(self.name, fault, tuple(details))

    def _beyond_the_cut(self, rows: NDArray[Any], side: Rows, other: Rows) -> NDArray[Any]:
        """Return those of a side's `rows` whose scores are too high for the other to leave out."""
        if side.scores is None or other.scores is None:
            return rows
        slack = ESTIMATES[self.precision][1] * min(abs(side.scores).max(initial=0), 1)
        if self.detections.threshold is not None:
            rows = rows & (side.scores > self.detections.threshold + slack)
        if not 0 < side.length == other.length:
            return rows
        # A full table has left out whatever scored less than its last. That explains a few.
        last = rows & (side.scores <= other.scores.min(axis=1, keepdims=True) + slack)
        explained = other.used.all(axis=1) & (last.sum(axis=1) <= side.length // 4)
        return np.asarray(rows & ~(last & explained[:, None]))
