"""Detections are sets: pair an engine's rows with the expected ones, by class and overlap."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_trt.facts.base import InputError
from pytest_trt.facts.expectations import Detections, OutputSettings
from pytest_trt.facts.text import dims, nearest, quote
from pytest_trt.files.arrays import Arrays

OVERLAP = 0.5  # The least intersection over union of a pair's boxes.
_COLUMNS = 100  # Of one output, that take part in pairing. A mask has many more.


def find_detections(
    arrays: Arrays, settings: Mapping[str, OutputSettings], known: Mapping[str, Detections]
) -> dict[str, Detections]:
    """Return the sets among `arrays`, by the name of their boxes. Settings win over `known`."""
    found = {}
    for name, given in settings.items():
        if given.detections and name in arrays:
            wide = arrays[name].shape[-1:] > (4,)
            plain = Detections(scores=4 if wide else None)
            found[name] = plain if given.detections is True else given.detections
            _require_rows(name, found[name], arrays)
    taken = {name for name, given in settings.items() if given.detections is not None}
    for name, each in (*found.items(), *known.items(), *_of_efficient_nms(arrays).items()):
        members = {name, *each.outputs}
        if members <= arrays.keys() and arrays[name].ndim > 1 and taken.isdisjoint(members):
            found[name] = each
        taken |= members if found.get(name) is each else set()
    return found


def _of_efficient_nms(arrays: Arrays) -> dict[str, Detections]:
    """Recognize the plugin's outputs by their types and shapes, since models rename them."""

    def only(kind: str, shape: tuple[int, ...]) -> str | None:
        same = [n for n, a in arrays.items() if (a.dtype.kind, a.shape) == (kind, shape)]
        return same[0] if len(same) == 1 else None

    for name, boxes in arrays.items():
        if boxes.ndim > 1 and boxes.shape[-1] == 4:
            rows = boxes.shape[:-1]
            scores, classes, count = only("f", rows), only("i", rows), only("i", (*rows[:-1], 1))
            if scores and classes and count:
                return {name: Detections(scores, classes, count)}
    return {}


def after_nms(arrays: Arrays, selected: Collection[str]) -> dict[str, Detections]:
    """Return the set that the outputs `selected` by a NonMaxSuppression form, if any."""
    tables = [name for name in selected if arrays[name].ndim > 1]
    boxes = [n for n in tables if arrays[n].dtype.kind == "f" and arrays[n].shape[-1] >= 4]
    indices = [n for n in tables if arrays[n].shape[1:] == (3,)]  # The operator's own output.
    return _around(arrays, boxes or indices, selected)


def after_top_k(
    arrays: Arrays, selected: Collection[str], gathered: Collection[str]
) -> dict[str, Detections]:
    """Likewise for a TopK, if boxes are `gathered` by its indices: [batch, k, 4 to 7]."""
    tables = [n for n in gathered if arrays[n].dtype.kind == "f" and arrays[n].ndim == 3]
    return _around(arrays, [n for n in tables if 4 <= arrays[n].shape[-1] <= 7], selected)


def _around(arrays: Arrays, boxes: list[str], selected: Collection[str]) -> dict[str, Detections]:
    if not boxes:
        return {}
    # Scores of [batch, rows] can look like boxes too, and have fewer axes than these.
    name = min(boxes, key=lambda n: (-arrays[n].ndim, arrays[n].shape[-1]))
    rows = arrays[name].shape[:-1]
    others = [n for n in selected if n != name and arrays[n].shape[: len(rows)] == rows]
    counts = (
        n
        for n in selected
        if arrays[n].dtype.kind == "i" and arrays[n].shape in (rows[:-1], (*rows[:-1], 1))
        if n not in others
    )
    return {name: Detections(count=next(counts, None), others=tuple(others))}


def _require_rows(name: str, given: Detections, arrays: Arrays) -> None:
    shape, where = arrays[name].shape, f"`detections` of {quote(name)}"
    if len(shape) < 2 or shape[-1] < 4:
        raise InputError(f"{where} needs rows of at least 4 numbers, and it is {dims(shape)}.")
    if isinstance(given.scores, int) and given.scores >= shape[-1]:
        raise InputError(f"{where} names column {given.scores}, and it has only {shape[-1]}.")
    if given.threshold is not None and given.scores is None:
        raise InputError(f"{where} has a threshold, and so needs `scores`.")
    for other in given.outputs:
        if other not in arrays:
            raise InputError(f"{where} names {quote(other)}. {nearest(other, arrays)}")
        sizes = arrays[other].shape
        counts = other == given.count and math.prod(sizes) == math.prod(shape[:-2])
        if not counts and (other == given.count or sizes[: len(shape) - 1] != shape[:-1]):
            raise InputError(
                f"{where} is {dims(shape)}, which {quote(other)} {dims(sizes)} does not fit."
            )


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
    both = np.concatenate((sides[0][ours.used], sides[1][theirs.used]))
    # A class is a field of whole numbers, beside the box or as an output of its own.
    widths = [min(table.shape[-1], _COLUMNS) for table in theirs.members.values()]
    whole = (both % 1 == 0).all(axis=0) & np.repeat(
        [1, *(w == 1 for w in widths[1:])], widths
    ).astype(bool)
    # Seven columns start with the image's number. Three are NonMaxSuppression's own indices.
    width = theirs.boxes.shape[-1]
    start = int(width == 7 and whole[0] and detections.scores != 4)
    box = slice(start, start + 4) if width >= 4 else slice(0)
    whole[box] = False
    sizes = np.maximum(abs(both).max(axis=0, initial=0), 1e-30)
    centres = bool((both[:, box][:, 2:] < both[:, box][:, :2]).any()) if width >= 4 else False
    partners = np.full(theirs.used.shape, -1)
    for image in range(theirs.images):
        (found,), (wanted,) = np.nonzero(ours.used[image]), np.nonzero(theirs.used[image])
        distances = np.full((len(wanted), len(found)), np.inf, np.float32)
        others = sides[0][image, found]
        for line, row in zip(distances, sides[1][image, wanted], strict=True):
            (near,) = np.nonzero((others[:, whole] == row[whole]).all(axis=1))
            if width >= 4:
                near = near[_overlapping(others[near, box], row[box], centres=centres)]
            line[near] = (abs(others[near] - row) / sizes).sum(axis=1)
        for row in np.argsort(distances.min(axis=1, initial=np.inf), kind="stable"):
            if np.isfinite(distances[row]).any():
                best = distances[row].argmin()
                partners[image, wanted[row]], distances[:, best] = found[best], np.inf
    return Pairing(ours, theirs, partners, box)


def _overlapping(boxes: NDArray[Any], box: NDArray[Any], *, centres: bool) -> NDArray[Any]:
    """Return which of `boxes` overlap `box` enough. With `centres`, each is a centre and a size."""

    def corners(given: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        first, second = given[..., :2], given[..., 2:]
        return (first - abs(second) / 2, first + abs(second) / 2) if centres else (first, second)

    (low, high), (other_low, other_high) = corners(boxes), corners(box)
    shared = np.maximum(np.minimum(high, other_high) - np.maximum(low, other_low), 0).prod(axis=-1)
    union = (high - low).prod(axis=-1) + (other_high - other_low).prod() - shared
    return np.asarray(shared >= OVERLAP * union)
