"""Compare one output with its expected values, element by element."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_trt.facts.expectations import OutputSettings
from pytest_trt.facts.findings import Excerpt
from pytest_trt.facts.precision import Precision
from pytest_trt.facts.text import dims, quote
from pytest_trt.rules.tolerance.envelopes import (
    ELEMENT,
    SLICE,
    SLICE_ELEMENTS,
    WHOLE,
    estimate,
    slices,
)

_EXCERPT = 48
_FAR, _NOISE = 0.25, 1e-4  # Far off is by this share of the value, and by more than this.
_FIELDS = 8
# A logit is masked with -inf or a huge number. FP16 has none, and TensorRT may put in another.
_MASKS_IN_FP32, _MASKS = -1e9, -9000
_MANY = 64  # Fewer elements say too little about their usual error.


@dataclass(frozen=True)
class Closeness:
    """A `fault` ends the sentence "NAME differs from ...", and is empty for a close output."""

    name: str
    fault: str = ""
    details: tuple[str, ...] = ()
    excerpt: Excerpt | None = None
    envelopes: float | None = None  # How many it is away, if they were measured.
    load: float = 0  # Its error as a share of the limit that it comes closest to.
    vague: bool = False  # Whether it is far off, and passes only as its envelope is so wide.
    resized: bool = False  # Whether it has another shape, as rounding can give it.


class Errors:
    """The error of each element of an output. Those that `actual` masks have none."""

    def __init__(self, name: str, actual: NDArray[Any], expected: NDArray[Any]) -> None:
        self._name, self._kept = name, ~np.ma.getmaskarray(actual)
        self._raw = np.ma.getdata(actual), np.ma.getdata(expected)
        narrow = all(array.dtype.kind == "f" and array.itemsize <= 4 for array in self._raw)
        dtype: Any = np.float32 if narrow else np.float64
        # A signalling NaN, an overflow and inf - inf are all results here, not accidents.
        with np.errstate(all="ignore"):
            ours, theirs = (np.asarray(array, dtype) for array in self._raw)
            same = ~self._kept | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
            same |= (theirs <= _MASKS_IN_FP32) & (ours <= _MASKS) & (self._raw[1].dtype.kind == "f")
            error = np.where(same, 0, abs(ours - theirs))
        if all(array.dtype.kind in "iu" for array in self._raw):  # float64 rounds past 2**53.
            error = np.where(self._kept & (self._raw[0] != self._raw[1]), np.maximum(error, 1), 0)
        error[np.isnan(error)] = np.inf
        self._ours, self._theirs, self._error = ours, theirs, error

    def in_envelopes(
        self, width: NDArray[Any], jump: float, outliers: float, basis: str
    ) -> Closeness:
        """Judge the output, each slice and each element by how many envelopes they are off.

        An element of infinite width follows from a decision that can flip, and may `jump` so far.
        """
        flips = np.isinf(width) & self._kept
        counted = self._kept & ~flips
        with np.errstate(all="ignore"):
            away = np.where(self._error > 0, self._error / width, 0)
            away[np.isinf(self._error) | (flips & (self._error > jump))] = np.inf
            # No measurement meets every tie, so a few more decisions may flip.
            spare = int(flips.sum()) // 100 + int(outliers * self._kept.sum())
            if spare and (outliers or np.isfinite(self._error).all()):
                away.flat[np.argpartition(away, -spare, axis=None)[-spare:]] = 0
            tests = list(_tests(away, counted))
        (whole, most, _), load = tests[0], max(value / limit for value, limit, _ in tests)
        allowed = np.where(flips, jump, width * most)
        if load <= 1:
            vague = self._is_far_off()
            return Closeness(self._name, envelopes=whole, load=load, vague=vague)
        if math.isfinite(whole):
            value, limit, where = next(test for test in tests if test[0] > test[1])
            fault = f" by {_round(value)} envelopes{where}, where {limit:g} are allowed"
        else:
            fault = f" in {self._share(away > ELEMENT)}"
        details, excerpt = self._worst(away, allowed, basis)
        return Closeness(self._name, fault, details, excerpt, whole, load)

    def _is_far_off(self) -> bool:
        """Return whether most of the output or of one of its few fields is, by count and size."""
        sizes = np.where(np.isfinite(self._theirs), abs(self._theirs), 0)
        telling = self._kept & ((sizes > 0) | (self._error > 0))
        far = telling & (self._error > _FAR * sizes + _NOISE)
        fields = sizes.shape[-1] if sizes.ndim > 1 else 0
        has_fields = 1 < fields <= _FIELDS and sizes.size >= fields * SLICE_ELEMENTS
        parts: list[Any] = [..., *((..., field) for field in range(fields) if has_fields)]
        return any(
            2 * far[part].sum() > telling[part].sum()
            and 2 * sizes[part].sum(where=far[part]) >= sizes[part].sum(where=telling[part])
            for part in parts
        )

    def within(
        self, allowed: NDArray[Any] | float, basis: str, outliers: float = 0, *more: str
    ) -> Closeness:
        """Judge each element by the error that it is `allowed`. `more` are faults of the whole."""
        off = (self._error > allowed) | np.isinf(self._error)
        too_many = np.count_nonzero(off) > outliers * np.count_nonzero(self._kept)
        if not (faults := [*([f"in {self._share(off)}"] if too_many else []), *more]):
            return Closeness(self._name)
        with np.errstate(invalid="ignore"):
            excess = np.where(off, self._error - allowed, -1) if off.any() else self._error
        details, excerpt = self._worst(excess, np.broadcast_to(allowed, off.shape), basis)
        return Closeness(self._name, f" {', and '.join(faults)}", details, excerpt)

    def within_estimate(self, precision: Precision, outliers: float, basis: str) -> Closeness:
        if not self._error.any():
            return Closeness(self._name)
        allowed = estimate(np.where(self._kept, self._theirs, 0).astype(np.float64), precision)
        with np.errstate(all="ignore"):
            shares = np.where(self._error > 0, self._error / allowed, 0)[self._kept]
            usual = math.sqrt(np.square(shares).mean())
        # Rounding leaves most elements far inside what the worst one may have.
        throughout = shares.size >= _MANY and not outliers and 0.25 < usual <= shares.max() <= 1
        more = (
            [f"throughout, by {usual:.0%} of its tolerance, where 25% is allowed"]
            if throughout
            else []
        )
        return self.within(allowed, basis, outliers, *more)

    def within_own(self, given: OutputSettings) -> Closeness:
        ours, theirs = (
            np.where(self._kept, a, 0).astype(np.float64) for a in (self._ours, self._theirs)
        )
        allowed: NDArray[Any] | float = math.inf
        if (given.absolute, given.relative) != (None, None):
            size = np.where(np.isfinite(theirs), abs(theirs), 0)
            allowed = (given.absolute or 0) + (given.relative or 0) * size
        faults = []
        if (
            given.cosine
            and self._error.any()
            and not (cosine := _cosine(ours, theirs)) >= given.cosine
        ):
            faults.append(f"with a cosine similarity of {cosine:.6f}, below {given.cosine}")
        if (
            given.top_k
            and self._error.any()
            and (rows := _other_top(ours, theirs, given.top_k)).any()
        ):
            faults.append(f"in the top {given.top_k} of {_share(rows, rows.size, 'rows')}")
        basis = f"The tolerance is the one set for {quote(self._name)}."
        return self.within(allowed, basis, given.outliers, *faults)

    def _share(self, some: NDArray[Any]) -> str:
        return _share(some, int(self._kept.sum()) or 1, "elements")

    def _worst(
        self, badness: NDArray[Any], allowed: NDArray[Any], basis: str
    ) -> tuple[tuple[str, ...], Excerpt]:
        place, shape = int(np.argmax(badness)), badness.shape
        at = np.unravel_index(place, shape)
        ours, theirs = (_number(side[at]) for side in self._raw)
        limit = f" ± {allowed[at]:.2g}" if 0 < allowed[at] < math.inf else ""
        worst = f"The worst is at {dims(map(int, at))}: {ours}, not {theirs}{limit}."
        zero = [] if self._ours[self._kept].any() else ["Every element is zero."]
        start = max(min(place - _EXCERPT // 2, badness.size - _EXCERPT), 0)
        sides = self._theirs, np.where(self._kept, self._ours, np.nan), np.asarray(allowed)
        series = (_numbers(side.flat[start : start + _EXCERPT]) for side in sides)
        excerpt = Excerpt(tuple(map(int, np.unravel_index(start, shape))), *series)
        return (worst, *zero, basis), excerpt


def _tests(away: NDArray[Any], counted: NDArray[Any]) -> Iterator[tuple[float, float, str]]:
    """Yield how many envelopes the output and its worst parts are off, the limit, and where."""
    squares, size = np.square(away), int(counted.sum())
    # The mean of a few elements is almost as unsteady as each of them.
    limit = WHOLE if size >= SLICE_ELEMENTS else SLICE
    yield math.sqrt(squares.sum(dtype=np.float64) / max(size, 1)), limit, ""
    for axis, others in slices(away.shape, SLICE_ELEMENTS):
        means = np.sqrt(squares.sum(others) / np.maximum(counted.sum(others), SLICE_ELEMENTS))
        yield float(means.max()), SLICE, f" at index {means.argmax()} of axis {axis}"
    yield float(away.max(initial=0)), ELEMENT, " in one element"


def _cosine(ours: NDArray[Any], theirs: NDArray[Any]) -> float:
    # A logit that is masked, by adding -10000 or less, would outweigh all the others.
    masked = np.maximum(ours, theirs) <= _MASKS
    rest = np.max(abs(theirs), initial=0, where=np.isfinite(theirs) & ~masked)
    counted = (
        np.isfinite(ours)
        & np.isfinite(theirs)
        & ~(masked & (10 * rest > 0) & (10 * rest < -theirs))
    )
    ours, theirs = ours[counted], theirs[counted]
    norms = float(np.linalg.norm(ours)), float(np.linalg.norm(theirs))
    if not all(norms):
        return float(norms[0] == norms[1])
    return round(float(np.vdot(ours, theirs)) / norms[0] / norms[1], 12)


def _other_top(ours: NDArray[Any], theirs: NDArray[Any], k: int) -> NDArray[Any]:
    """Return the rows of the last axis whose k largest differ. The reference's ties are free."""
    ours, theirs = np.atleast_1d(ours, theirs)
    k = max(min(k, ours.shape[-1] - 1), 1)  # All of a row are its largest, whatever they are.
    chosen = ours >= np.sort(ours, axis=-1)[..., -k, None]
    worthy = theirs >= np.sort(theirs, axis=-1)[..., -k, None]
    # Our own ties at the edge are free too, but a row that is all one value ranks nothing.
    flat = chosen.all(axis=-1) & ~worthy.all(axis=-1)
    return np.atleast_1d(((chosen & worthy).sum(axis=-1) < k) | flat)


def _share(some: NDArray[Any], whole: int, noun: str) -> str:
    part = np.count_nonzero(some)
    return f"{part:,} of {whole:,} {noun} ({100 * part / whole:.3g}%)"


def _round(envelopes: float) -> str:
    return f"{envelopes:,.0f}" if 100 <= envelopes < 1e9 else f"{envelopes:.3g}"


def _number(value: Any) -> str:
    return f"{float(value):.7g}" if "float" in value.dtype.name else str(value)


def _numbers(values: NDArray[Any]) -> tuple[float | None, ...]:
    return tuple(float(f"{v:.7g}") if math.isfinite(v) else None for v in values.tolist())
