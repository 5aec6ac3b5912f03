"""Judge whether outputs are close enough to what they should be."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_trt.facts.expectations import OutputSettings
from pytest_trt.facts.precision import Precision
from pytest_trt.facts.text import dims, names, quote

# A slice with fewer elements says too little about the size of its values.
_SLICE_ELEMENTS = 64
# Models mask a logit by adding -10000 or less, which says nothing about the size of the others.
_MASKED = -9000.0
# A detection has up to so many fields, and so many whole numbers are no accident.
_FEW = 8


class Default(NamedTuple):
    scaled: float  # Times the size of the values around an element.
    relative: float
    cosine: float


# FP32 allows for TF32, which TensorRT uses unless told not to, and which rounds as FP16 does.
DEFAULTS: dict[Precision, Default] = {
    "FP32": Default(0.005, 0.005, 0.99999),
    "FP16": Default(0.03, 0.02, 0.9995),
    "BF16": Default(0.15, 0.1, 0.995),
    "FP8": Default(0.3, 0.2, 0.98),
    "INT8": Default(0.3, 0.2, 0.98),
    "FP4": Default(0.5, 0.3, 0.9),
    "INT4": Default(0.5, 0.3, 0.9),
}


@dataclass(frozen=True)
class Standard:
    """How close is close enough. With no `precision`, outputs have to be equal."""

    precision: Precision | None
    outputs: Mapping[str, OutputSettings] = field(default_factory=dict)
    source: str = ""  # Of the precision.

    def of(self, name: str) -> OutputSettings:
        return self.outputs.get(name, OutputSettings())

    def is_default(self, name: str) -> bool:
        given = self.of(name)
        return (given.absolute, given.relative, given.cosine, given.top_k) == (None,) * 4


@dataclass(frozen=True)
class Mismatch:
    """`summary` ends the sentence "NAME differs from ..."."""

    name: str
    summary: str
    details: tuple[str, ...] = ()


def uncompared(outputs: Mapping[str, OutputSettings]) -> list[str]:
    left_out = [name for name, settings in outputs.items() if not settings.compare]
    return [f"the values of {names(left_out)}, which have compare = false"] if left_out else []


def mismatches(
    actual: Mapping[str, NDArray[Any]], expected: Mapping[str, NDArray[Any]], standard: Standard
) -> Iterator[Mismatch]:
    """Yield each output that differs. Elements that `actual` masks are left out."""
    wanted = {name: array for name, array in actual.items() if standard.of(name).compare}
    for name, array in wanted.items():
        if name in expected:
            found = difference(name, array, expected[name], standard)
        else:
            found = Mismatch(name, f", which has no such output, only {names(expected)}")
        if found is None:
            continue
        others = [other for other in expected if other != name]
        matching = [o for o in others if difference(name, array, expected[o], standard) is None]
        if matching:
            hint = [f"It matches {names(matching)} instead: the outputs may have swapped names."]
        else:
            hint = ["No other output would have matched."] if others else []
        yield Mismatch(name, found.summary, (*found.details, *hint))


def difference(
    name: str, actual: NDArray[Any], expected: NDArray[Any], standard: Standard
) -> Mismatch | None:
    if actual.shape != expected.shape:
        return Mismatch(name, f" in shape: it is {dims(actual.shape)}, not {dims(expected.shape)}")
    given, kept = standard.of(name), ~np.ma.getmaskarray(actual)
    raw = np.ma.getdata(actual), np.ma.getdata(expected)
    # A signalling NaN, an overflow and inf - inf are all results here, not accidents.
    with np.errstate(all="ignore"):
        ours, theirs = (np.where(kept, array.astype(np.float64), 0.0) for array in raw)
        same = ~kept | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        if all(array.dtype.kind in "iu" for array in raw):  # float64 rounds past 2**53.
            same = ~kept | (raw[0] == raw[1])
        if same.all():
            return None
        allowed, least_cosine, tolerance = _allowance(name, actual, theirs, standard)
        error = np.where(same, 0.0, np.nan_to_num(abs(ours - theirs), nan=np.inf, posinf=np.inf))
        off = ~same & ((error > allowed) | np.isinf(error) | (np.asarray(allowed) == 0))
        counted = np.isfinite(ours) & np.isfinite(theirs) & ~(_masks(theirs) & (ours <= _MASKED))
        cosine, ratio = _cosine(np.where(counted, ours, 0), np.where(counted, theirs, 0))
        faults = []
        outliers = given.outliers if standard.precision else 0
        if np.count_nonzero(off) > outliers * np.count_nonzero(kept):
            faults.append(f"in {_share(off, kept, 'elements')}")
        if least_cosine is not None and not cosine >= least_cosine:
            faults.append(f"with a cosine similarity of {cosine:.6f}, below {least_cosine}")
        whole = least_cosine is not None and standard.is_default(name) and standard.precision
        if whole and not faults and abs(ratio - 1) > DEFAULTS[whole].relative:
            faults.append(f"in being {ratio:.4g} times as large")
        if (
            standard.precision
            and given.top_k
            and (rows := _other_top(ours, theirs, given.top_k)).any()
        ):
            faults.append(f"in the top {given.top_k} of {_share(rows, rows | True, 'rows')}")
        if not faults:
            return None
        excess = np.where(off, error - allowed, -1) if off.any() else error
    at = np.unravel_index(np.argmax(excess), error.shape)
    limit = np.broadcast_to(allowed, error.shape)[at]
    worst = (
        f"The worst is at {dims(map(int, at))}: {_number(raw[0][at])}, not {_number(raw[1][at])}"
    )
    details = [worst + (f" ± {limit:.2g}." if 0 < limit < math.inf else "."), tolerance]
    if not ours.any():
        details.insert(1, "Every element is zero.")
    return Mismatch(name, f" {', and '.join(faults)}", tuple(details))


def _allowance(
    name: str, actual: NDArray[Any], expected: NDArray[Any], standard: Standard
) -> tuple[NDArray[Any] | float, float | None, str]:
    """Return each element's allowed error, the least cosine, and a sentence that names them."""
    given = standard.of(name)
    size = np.where(np.isfinite(expected), abs(expected), 0)
    if standard.precision is None:
        return 0.0, None, "They have to be equal."
    if not standard.is_default(name):
        own = f"The tolerance is the one set for {quote(name)}."
        if given.absolute is None and given.relative is None:
            return math.inf, given.cosine, own
        return (given.absolute or 0) + (given.relative or 0) * size, given.cosine, own
    if "float" not in actual.dtype.name:
        return 0.0, None, f"Values of {actual.dtype} have to be equal, but for any `outliers`."
    default = DEFAULTS[standard.precision]
    scale = np.where(_scores(expected), 1.0, _scale(np.where(_masks(expected), 0, size)))
    allowed = default.scaled * scale + default.relative * size
    allowed = np.where(_labels(size), np.minimum(allowed, 0.49), allowed)
    # Outliers would decide the cosine, and with few elements it only repeats the test above.
    cosine = None if given.outliers or size.size < _SLICE_ELEMENTS else default.cosine
    return allowed, cosine, f"The tolerance is {standard.precision}'s, {standard.source}."


def _slices(array: NDArray[Any]) -> Iterator[tuple[int, ...]]:
    """Yield the axes to reduce over, for each axis whose slices say enough about their values."""
    for axis, length in enumerate(array.shape):
        if length > 1 and array.size // length >= max(min(length, _SLICE_ELEMENTS), 4):
            yield tuple(other for other in range(array.ndim) if other != axis)


def _scale(size: NDArray[Any]) -> NDArray[Any]:
    """Return, for each element, the largest size in its most modest row, column or channel.

    Boxes of 640 then do not excuse the scores beside them. No slice counts as smaller than 1,
    unless the whole tensor is.
    """
    largest = size.max(initial=0)
    scale = np.full((1,) * size.ndim, largest)
    for others in _slices(size):
        scale = np.minimum(scale, size.max(others, keepdims=True))
    return np.asarray(np.maximum(scale, min(largest, 1.0)))


def _masks(values: NDArray[Any]) -> NDArray[Any]:
    """Return the masked logits: very negative values, far from all the others."""
    low = values <= _MASKED
    rest = np.max(abs(values), initial=0, where=np.isfinite(values) & ~low)
    return np.asarray(low & (0 < 10 * rest < -np.max(values, initial=-np.inf, where=low)))


def _scores(values: NDArray[Any]) -> NDArray[Any]:
    """Return the fields that hold scores beside boxes, where there are too few rows for a slice."""
    if not values.ndim:
        return np.zeros((), bool)
    rows = values.reshape(-1, values.shape[-1])
    fields = ((rows >= 0) & (rows <= 1)).all(axis=0) & rows.any(axis=0)
    # Among many large logits, some lie from 0 to 1 by chance.
    meant = fields.size <= _FEW or 2 * np.count_nonzero(fields) > fields.size
    return np.asarray(fields & (meant and (rows >= 100).any()))


def _labels(size: NDArray[Any]) -> NDArray[Any]:
    """Return which elements lie in a field of small whole numbers, such as a detection's class."""
    whole = (size % 1 == 0) & (size < 1024)
    if size.size >= _FEW and whole.all():
        return np.ones((), bool)
    fields = size.shape[-1:] < (_SLICE_ELEMENTS,) and tuple(range(size.ndim - 1)) in _slices(size)
    if not fields:
        return np.zeros((), bool)
    rows = -1, size.shape[-1]
    return np.asarray(whole.reshape(rows).all(axis=0) & size.reshape(rows).any(axis=0))


def _cosine(ours: NDArray[Any], theirs: NDArray[Any]) -> tuple[float, float]:
    """Return the cosine similarity, and the ratio of the norms that it is blind to."""
    norms = float(np.linalg.norm(ours.ravel())), float(np.linalg.norm(theirs.ravel()))
    if not all(norms):
        return float(norms[0] == norms[1]), 1.0
    return round(float(np.vdot(ours, theirs)) / norms[0] / norms[1], 12), norms[0] / norms[1]


def _other_top(ours: NDArray[Any], theirs: NDArray[Any], k: int) -> NDArray[Any]:
    """Return the rows of the last axis whose k largest differ. The reference's ties are free."""
    ours, theirs = np.atleast_1d(ours, theirs)
    k = max(min(k, ours.shape[-1] - 1), 1)  # All of a row are its largest, whatever they are.
    chosen = ours >= np.sort(ours, axis=-1)[..., -k, None]
    worthy = theirs >= np.sort(theirs, axis=-1)[..., -k, None]
    # Our own ties at the edge are free too, but a row that is all one value ranks nothing.
    flat = chosen.all(axis=-1) & ~worthy.all(axis=-1)
    return np.atleast_1d(((chosen & worthy).sum(axis=-1) < k) | flat)


def _share(some: NDArray[Any], among: NDArray[Any], noun: str) -> str:
    part, whole = np.count_nonzero(some), np.count_nonzero(among)
    return f"{part:,} of {whole:,} {noun} ({100 * part / whole:.3g}%)"


def _number(value: Any) -> str:
    return f"{float(value):.7g}" if "float" in value.dtype.name else str(value)
