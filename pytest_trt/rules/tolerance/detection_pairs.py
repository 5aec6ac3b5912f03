"""Pair an engine's detections with the expected ones, by class and overlap."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_trt.facts.expectations import Detections
from pytest_trt.files.arrays import Arrays

OVERLAP = 0.5  # The least intersection over union of a pair's boxes.
# With a score threshold below 0.007, EfficientNMS_TRT fills its table with boxes that it has
# dropped, and counts them. They have this score, or its sigmoid.
_FILLERS = (-32768, 0)
_COLUMNS = 100  # Of one output, that take part in pairing. A mask has many more.


class Rows:
    """The detections of one side. Each array has the axes [image, row, column]."""

    def __init__(self, name: str, detections: Detections, arrays: Arrays) -> None:
        *self.lead, length, _ = arrays[name].shape
        self.images, self.length = math.prod(self.lead), length
        self.members = {
            each: self.table(np.ma.getdata(arrays[each])) for each in (name, *detections.members)
        }
        counts = np.ma.getdata(arrays[detections.count]) if detections.count else length
        self.used = np.broadcast_to(
            np.arange(length) < np.reshape(counts, (-1, 1)), (self.images, length)
        )
        self.boxes, self.scores = self.members[name], None
        finite = (np.isfinite(table[self.used]).all() for table in self.members.values())
        self.is_sound = all(finite) and bool(np.all((counts >= 0) & (counts <= length)))
        if isinstance(scores := detections.scores, int):
            self.scores = self.boxes[..., scores].astype(np.float64)
        elif scores is not None:
            self.scores = self.members[scores][..., 0].astype(np.float64)
            if detections.count:
                self.used = self.used & ~np.isin(self.scores, _FILLERS)

    def table(self, array: NDArray[Any]) -> NDArray[Any]:
        columns = math.prod(array.shape[len(self.lead) + 1 :])
        return array.reshape(self.images, self.length, columns)

    def columns(self) -> NDArray[Any]:
        parts = (table[..., :_COLUMNS].astype(np.float64) for table in self.members.values())
        return np.asarray(np.nan_to_num(np.dstack(list(parts)), posinf=1e30, neginf=-1e30))


@dataclass(frozen=True)
class Pairing:
    """`partners[image, row]` is the row of `actual` that an expected row is paired with, or -1."""

    actual: Rows
    expected: Rows
    partners: NDArray[Any]
    box: slice  # The columns of the boxes.

    @property
    def missing(self) -> NDArray[Any]:
        return np.asarray(self.expected.used & (self.partners < 0))

    @property
    def extra(self) -> NDArray[Any]:
        left: NDArray[Any] = self.actual.used.copy()
        images, rows = np.nonzero(self.partners >= 0)
        left[images, self.partners[images, rows]] = False
        return left

    def reordered(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return an array of the actual side in the expected rows' order, masked where unpaired."""
        table, expected = self.actual.table(np.ma.getdata(array)), self.expected
        taken = np.zeros((*self.partners.shape, table.shape[-1]), table.dtype)
        images, rows = np.nonzero(self.partners >= 0)
        taken[images, rows] = table[images, self.partners[images, rows]]
        unpaired = np.broadcast_to(self.partners[..., None] < 0, taken.shape).copy()
        shape = (*expected.lead, expected.length, *array.shape[len(expected.lead) + 1 :])
        return np.ma.MaskedArray(taken.reshape(shape), unpaired.reshape(shape))


def pair(name: str, detections: Detections, actual: Arrays, expected: Arrays) -> Pairing | None:
    """Return the pairs, or None if the two sides differ in more than their detections."""
    axis = expected[name].ndim - 2

    def outline(arrays: Arrays) -> object:
        shapes = [arrays[each].shape for each in (name, *detections.members)]
        lengths = {shape[axis : axis + 1] for shape in shapes}
        counts = arrays[detections.count].size if detections.count else None
        return [shape[:axis] + shape[axis + 1 :] for shape in shapes], len(lengths), counts

    if outline(actual) != outline(expected):
        return None
    ours, theirs = Rows(name, detections, actual), Rows(name, detections, expected)
    if theirs.is_sound and not ours.is_sound:
        return None
    sides = ours.columns(), theirs.columns()
    fields = _Fields(
        np.concatenate((sides[0][ours.used], sides[1][theirs.used])), theirs, detections
    )
    partners = np.full(theirs.used.shape, -1)
    for image in range(theirs.images):
        (found,), (wanted,) = np.nonzero(ours.used[image]), np.nonzero(theirs.used[image])
        distances = fields.distances(sides[1][image, wanted], sides[0][image, found])
        # The surest pairs come first, so that a lost row takes no other's partner.
        for row in np.argsort(distances.min(axis=1, initial=np.inf), kind="stable"):
            if np.isfinite(distances[row]).any():
                best = distances[row].argmin()
                partners[image, wanted[row]], distances[:, best] = found[best], np.inf
    return Pairing(ours, theirs, partners, fields.box)


class _Fields:
    """What the columns of detections are, as `rows` of both sides show."""

    def __init__(self, rows: NDArray[Any], side: Rows, detections: Detections) -> None:
        # A class is a field of whole numbers, beside the box or as an output of its own.
        width, *others = (min(table.shape[-1], _COLUMNS) for table in side.members.values())
        single = np.repeat([True, *(each == 1 for each in others)], [width, *others])
        self._classes = (rows % 1 == 0).all(axis=0) & single
        # Seven columns start with the image's number. Three are NonMaxSuppression's own indices.
        start = int(width == 7 and self._classes[0] and detections.scores != 4)
        self._has_box = width >= 4
        self.box = slice(start, start + 4) if self._has_box else slice(0)
        self._classes[self.box] = False
        boxes = rows[:, self.box]
        self._centres = bool((boxes[:, 2:] < boxes[:, :2]).any())
        self._sizes = np.maximum(abs(rows).max(axis=0, initial=0), 1e-30)

    def distances(self, rows: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
        """Return how far each row is from each of `others`, and infinity where they are no pair."""
        distances = np.full((len(rows), len(others)), np.inf, np.float32)
        for line, row in zip(distances, rows, strict=True):
            (near,) = np.nonzero((others[:, self._classes] == row[self._classes]).all(axis=1))
            if self._has_box:
                boxes = others[near, self.box]
                near = near[_overlapping(boxes, row[self.box], centres=self._centres)]
            line[near] = (abs(others[near] - row) / self._sizes).sum(axis=1)
        return distances


def _overlapping(boxes: NDArray[Any], box: NDArray[Any], *, centres: bool) -> NDArray[Any]:
    """Return which of `boxes` overlap `box` enough. With `centres`, each is a centre and a size."""

    def corners(given: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        first, second = given[..., :2], given[..., 2:]
        return (first - abs(second) / 2, first + abs(second) / 2) if centres else (first, second)

    (low, high), (other_low, other_high) = corners(boxes), corners(box)
    shared = np.maximum(np.minimum(high, other_high) - np.maximum(low, other_low), 0).prod(axis=-1)
    union = (high - low).prod(axis=-1) + (other_high - other_low).prod() - shared
    return np.asarray(shared >= OVERLAP * union)
