"""Which outputs hold detections: those that the settings name, and those that are recognized."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping

from pytest_trt.facts.base import InputError
from pytest_trt.facts.expectations import Detections, OutputSettings
from pytest_trt.facts.text import dims, nearest, quote
from pytest_trt.files.arrays import Arrays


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
    for name, each in (*found.items(), *_of_efficient_nms(arrays).items(), *known.items()):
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
