"""Envelopes: how far rounding moves each element of an output.

They are measured from runs of the model that round in different ways. Where there is no model to
run, they are estimated from the expected values.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_trt.facts.expectations import Detections
from pytest_trt.facts.precision import Precision, Rounding
from pytest_trt.files.arrays import Arrays, Envelopes
from pytest_trt.rules.tolerance.detection_pairs import pair

# How many envelopes an output may be off: its root mean square, that of a slice, and any element.
WHOLE, SLICE, ELEMENT = 3.0, 6.0, 30.0
SLICE_ELEMENTS = 16
METHOD = 3  # Part of the cache's key. Raise it when references or envelopes come out differently.

# The error of storing an output, as a share of its size, and the least error that there is.
_STORAGE: dict[Precision, tuple[float, float]] = {"FP32": (2**-17, 0), "BF16": (2**-9, 0)}
_FP16_STORAGE = (2**-12, 2**-25)
# With no model: the error that an element may have, as a share of its neighbours' size and its own.
ESTIMATES: dict[Precision, tuple[float, float]] = {
    "FP32": (0.005, 0.005),  # TensorRT uses TF32 unless told not to, and that rounds as FP16 does.
    "FP16": (0.03, 0.02),
    "BF16": (0.15, 0.1),
    "FP8": (0.3, 0.2),
    "INT8": (0.3, 0.2),
    "FP4": (0.5, 0.3),
    "INT4": (0.5, 0.3),
}
_JUMP = 4  # Times the median change. A detection that moves further has found another partner.
_SKETCHED = 0.6  # Of the mean change, which is about half of a measured envelope.
_GAP = 50  # Values that are so many times apart, with none between them, are different things.


def slices(shape: tuple[int, ...], least: int) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Yield each axis whose slices have at least `least` elements, with the other axes."""
    for axis, length in enumerate(shape):
        if length > 1 and math.prod(shape) // length >= least:
            yield axis, tuple(other for other in range(len(shape)) if other != axis)


def measure(
    exact: Arrays,
    rounded: Iterable[Arrays],
    exaggerated: Iterable[Arrays],
    how: Rounding,
    detections: Mapping[str, Detections],
) -> Envelopes:
    """Return the spread of the `rounded` outputs. What jumps in an `exaggerated` one can flip."""
    extra = dict.fromkeys(detections, 0)
    jumps = dict.fromkeys(exact, 0.0)

    def changes(outputs: Arrays) -> Iterator[tuple[str, NDArray[Any], NDArray[Any]]]:
        """Yield how far each element moved, and which ones are gone."""
        outputs, more = _paired(outputs, exact, detections)
        extra.update({name: max(extra[name], number) for name, number in more.items()})
        for name, values in exact.items():
            if outputs[name].shape != values.shape:
                jumps[name] = math.inf
                yield name, np.zeros(values.shape, np.float32), np.ones(values.shape, bool)
                continue
            change = abs(
                np.ma.getdata(outputs[name]).astype(np.float32) - values.astype(np.float32)
            )
            gone = np.ma.getmaskarray(outputs[name])
            change = np.where(np.isfinite(change) & ~gone, change, 0)
            jumps[name] = max(jumps[name], float(change.max(initial=0)))
            yield name, change, gone

    squares = {name: np.zeros(values.shape) for name, values in exact.items()}
    stuck = {name: np.zeros(values.shape, bool) for name, values in exact.items()}
    flips, draws = {name: each.copy() for name, each in stuck.items()}, 0
    with np.errstate(all="ignore"):
        for outputs in rounded:
            draws += 1
            for name, change, gone in changes(outputs):
                squares[name] += np.square(change, dtype=np.float64)
                stuck[name] |= change == 0
                flips[name] |= gone if exact[name].dtype.kind == "f" else gone | (change > 0)
        widths = {
            name: _width(np.sqrt(squares[name] / draws), stuck[name], values, how)
            for name, values in exact.items()
        }
        for outputs in exaggerated:
            for name, change, gone in changes(outputs):
                flips[name] |= gone | (change > ELEMENT * widths[name])
        widths = {n: np.where(flips[n], np.inf, w).astype(np.float32) for n, w in widths.items()}
    farthest = {name: jump if jump < math.inf else None for name, jump in jumps.items()}
    return Envelopes(how.precision, widths, farthest, dict(detections), extra)


def _paired(
    outputs: Arrays, exact: Arrays, detections: Mapping[str, Detections]
) -> tuple[Arrays, dict[str, int]]:
    """Return the outputs with their detections in the exact order, and how many more each has."""
    outputs, extra = dict(outputs), {}
    for name, each in detections.items():
        if pairing := pair(name, each, outputs, exact):
            extra[name] = int(pairing.extra.sum())
            for member in (name, *each.members):
                moved = pairing.reordered(outputs[member])
                unused = ~pairing.expected.used
                pairing.expected.table(moved)[unused] = pairing.expected.members[member][unused]
                outputs[member] = moved
    return outputs, extra


def sketch(
    exact: Arrays,
    rounded: Iterable[Arrays],
    how: Rounding,
    detections: Mapping[str, Detections],
    decided: Collection[str],
) -> Envelopes:
    """Return envelopes from few runs, which are narrower than `measure` would find.

    What has jumped in a `decided` output does not count.
    """
    changes = {name: np.zeros(values.shape, np.float32) for name, values in exact.items()}
    paired = {member for name, each in detections.items() for member in (name, *each.members)}
    floats = (name for name, values in exact.items() if values.dtype.kind == "f" and values.size)
    smooth = [name for name in floats if name in paired or name not in decided]
    with np.errstate(all="ignore"):
        runs = [_paired(outputs, exact, detections)[0] for outputs in rounded]
        for name, outputs in ((name, outputs) for name in smooth for outputs in runs):
            if outputs[name].shape == exact[name].shape:
                change = np.ma.filled(abs(outputs[name] - exact[name]), 0) / len(runs)
                change = np.where(np.isfinite(change), change, 0)
                most = _JUMP * np.median(change) if name in paired else np.inf
                changes[name] += np.minimum(change, most)
    widths = {
        name: np.hypot(_sketched(changes[name]), _stored(values, how))
        if values.dtype.kind == "f"
        else changes[name]
        for name, values in exact.items()
    }
    narrow = {name: np.asarray(width, np.float32) for name, width in widths.items()}
    return Envelopes(how.precision, narrow, detections=dict(detections))


def _sketched(change: NDArray[Any]) -> NDArray[Any]:
    """Steady the changes of few runs. Some of a transformer's tokens move far more than others."""
    rows = math.prod(change.shape[:-1])
    if min((rows, *change.shape[-1:])) < SLICE_ELEMENTS or not change.any():
        return np.asarray(_usual(change, SLICE_ELEMENTS) / 2)
    columns = change.reshape(rows, -1).mean(0) / change.mean()
    return np.asarray(np.maximum(_SKETCHED * change.mean(-1, keepdims=True) * columns, change / 2))


def _usual(spread: NDArray[Any], least: int) -> NDArray[Any]:
    """Return the mean of each element's most modest slice, so that boxes do not excuse scores."""
    usual = np.full((1,) * spread.ndim, spread.mean() if spread.size else 0)
    for _, others in slices(spread.shape, least):
        usual = np.minimum(usual, spread.mean(others, keepdims=True))
    return usual


def _stored(values: NDArray[Any], how: Rounding) -> NDArray[Any]:
    """Return the error of storing each element."""
    size = np.where(np.isfinite(values), abs(values), 0).astype(np.float64)
    share, floor = _STORAGE.get("BF16" if how.bfloat else how.precision, _FP16_STORAGE)
    return np.asarray(share * (size + min(size.max(initial=0), 1)) + floor)


def _width(
    spread: NDArray[Any], stuck: NDArray[Any], values: NDArray[Any], how: Rounding
) -> NDArray[Any]:
    """Steady a spread that comes from few runs, and add the rounding of the output itself."""
    if values.dtype.kind != "f":
        return np.zeros(values.shape)
    usual = _usual(spread, 4)
    # What a ReLU or a clip held still in some run may move as its neighbours do.
    least = np.quantile(spread[~stuck], 0.1) if not stuck.all() else 0
    raised = np.where(stuck, np.maximum(usual, least), np.minimum(usual, 3 * spread))
    return np.asarray(np.hypot(np.maximum(spread, raised), _stored(values, how)))


def carried_over(envelopes: Envelopes, exact: Arrays, outputs: Arrays) -> Envelopes:
    """Return the envelopes of `exact` for a comparison with an engine's `outputs` in its place."""
    widths = {name: width * math.sqrt(2) for name, width in envelopes.widths.items()}  # Both round.
    for name, each in envelopes.detections.items():
        present = {name, *each.outputs} <= outputs.keys()
        if present and (pairing := pair(name, each, exact, outputs)):
            for member in (name, *each.members):
                widths[member] = np.ma.filled(pairing.reordered(widths[member]), np.inf)
    fitting = {n: w for n, w in widths.items() if n in outputs and w.shape == outputs[n].shape}
    return replace(envelopes, widths=fitting, extra={n: 2 * e for n, e in envelopes.extra.items()})


def estimate(values: NDArray[Any], precision: Precision) -> NDArray[Any]:
    """Return the error that each element may have, where there is no model to measure."""
    size = np.where(np.isfinite(values), abs(values), 0)
    floor = min(size.max(initial=0), 1.0)
    # The largest value that is no gap away, so that a masked logit does not excuse the others.
    ordered = np.sort(np.maximum(size, floor), axis=None)
    tops = ordered[np.append(ordered[1:], np.inf) > _GAP * ordered]
    scale = tops[np.searchsorted(tops, size)] if size.size else size
    whole = (size % 1 == 0) & (size < 1024)
    labels = np.array(size.size >= 8 and whole.all())
    for axis, others in slices(size.shape, 4):
        if size.size // size.shape[axis] >= min(size.shape[axis], 64):
            scale = np.minimum(scale, np.maximum(size.max(others, keepdims=True), floor))
            labels = labels | whole.all(others, keepdims=True) & size.any(others, keepdims=True)
    if size.ndim and size.size:  # Scores beside boxes, in too few rows for a slice.
        rows = values.reshape(-1, values.shape[-1])
        scores = ((rows >= 0) & (rows <= 1)).all(axis=0) & rows.any(axis=0)
        if (scores.size <= 8 or scores.mean() > 0.5) and (rows >= 100).any():
            scale = np.where(scores, 1, scale)
    of_scale, of_size = ESTIMATES[precision]
    allowed = of_scale * scale + of_size * size
    return np.asarray(np.where(labels, np.minimum(allowed, 0.49), allowed))
