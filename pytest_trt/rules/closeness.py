"""Judge whether outputs are close enough to what they should be."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_trt.facts.expectations import Detections, OutputSettings
from pytest_trt.facts.precision import Precision
from pytest_trt.facts.text import count, dims, names
from pytest_trt.files.arrays import Arrays, Envelopes
from pytest_trt.rules import elements
from pytest_trt.rules.detections import OVERLAP, Pairing, find_detections, pair
from pytest_trt.rules.elements import Closeness
from pytest_trt.rules.envelopes import ELEMENT, ESTIMATES, estimate


@dataclass(frozen=True)
class Standard:
    """How close is close enough. With no `precision`, outputs have to be equal."""

    precision: Precision | None
    outputs: Mapping[str, OutputSettings] = field(default_factory=dict)
    source: str = ""  # Of the precision.
    guessed: bool = False  # Whether the engine may compute in a coarser one.
    envelopes: Envelopes | None = None

    def of(self, name: str) -> OutputSettings:
        return self.outputs.get(name, OutputSettings())

    def width(self, name: str, shape: tuple[int, ...]) -> NDArray[Any] | None:
        """Return an output's measured envelope, if that is what it is judged by."""
        width = self.envelopes.widths.get(name) if self.envelopes else None
        fits = width is not None and width.shape == shape
        return width if fits and not self.of(name).has_tolerance else None


def uncompared(outputs: Mapping[str, OutputSettings]) -> list[str]:
    left_out = [name for name, settings in outputs.items() if not settings.compare]
    return [f"the values of {names(left_out)}, which have compare = false"] if left_out else []


def mismatches(actual: Arrays, expected: Arrays, standard: Standard) -> list[Closeness]:
    return [each for each in compare(actual, expected, standard) if each.fault]


def compare(actual: Arrays, expected: Arrays, standard: Standard) -> Iterator[Closeness]:
    """Yield how close each output is. Elements that `actual` masks are left out."""
    wanted = {name: array for name, array in actual.items() if standard.of(name).compare}
    known = standard.envelopes.detections if standard.envelopes else {}
    sets = find_detections(expected, standard.outputs, known) if standard.precision else {}
    for name, detections in sets.items():
        members = [name, *detections.outputs]
        if {*members} <= actual.keys() and (pairing := pair(name, detections, actual, expected)):
            judged = [each for each in members if wanted.pop(each, None) is not None]
            judge = _SetJudge(name, detections, pairing, standard)
            yield from judge.compare(judged, actual, expected) if judged else ()
    for name, array in wanted.items():
        if name in expected:
            found = _closeness(name, array, expected[name], standard)
        else:
            found = Closeness(name, f", which has no such output, only {names(expected)}")
        others = [other for other in expected if other != name]
        if found.fault and others:
            matching = [o for o in others if not _closeness(o, array, expected[o], standard).fault]
            swapped = f"It matches {names(matching)} instead: the outputs may have swapped names."
            hint = swapped if matching else "No other output would have matched."
            found = replace(found, details=(*found.details, hint))
        yield found


def _closeness(
    name: str, actual: NDArray[Any], expected: NDArray[Any], standard: Standard
) -> Closeness:
    if actual.shape != expected.shape:
        return Closeness(name, f" in shape: it is {dims(actual.shape)}, not {dims(expected.shape)}")
    given, errors = standard.of(name), elements.Errors(name, actual, expected)
    precision = f"{standard.precision}'s, {standard.source}"
    if standard.precision is None:
        return errors.within(0.0, "They have to be equal.")
    if (width := standard.width(name, expected.shape)) is not None:
        return errors.in_envelopes(width, given.outliers, f"The envelope is {precision}.")
    if given.has_tolerance:
        return errors.within_own(given)
    if "float" not in actual.dtype.name:
        exactly = f"Values of {actual.dtype} have to be equal, but for any `outliers`."
        return errors.within(0.0, exactly, given.outliers)
    basis = f"With no ONNX model to measure, the tolerance is {precision}."
    return errors.within_estimate(standard.precision, given.outliers, basis)


@dataclass(frozen=True)
class _SetJudge:
    """Judges the outputs that hold one set of detections. `name` is the one with the boxes."""

    name: str
    detections: Detections
    pairing: Pairing
    standard: Standard

    def compare(self, judged: list[str], actual: Arrays, expected: Arrays) -> Iterator[Closeness]:
        pairing, envelopes = self.pairing, self.standard.envelopes
        members = [name for name in judged if name != self.detections.count]
        moved = {name: pairing.reordered(actual[name]) for name in members}
        width = envelopes.widths.get(self.name) if envelopes else None
        measured = width is not None and width.shape == expected[self.name].shape
        unsure = np.zeros_like(pairing.missing)
        if measured and width is not None:
            unsure = np.isinf(pairing.expected.table(width)).any(axis=-1) & pairing.expected.used
        # NMS keeps either of two neighbours whose scores tie, and no measurement meets every tie.
        spare = int((unsure if measured else pairing.expected.used).sum()) // 10
        strays = self._strays(moved, expected) & ~unsure
        if strays.sum() <= spare:
            spare -= int(strays.sum())
            for array in moved.values():
                array[strays.reshape(array.shape[: len(pairing.expected.lead) + 1])] = np.ma.masked
        missing, extra = self._unexplained()
        missing &= ~unsure
        more = envelopes.extra.get(self.name, 0) if envelopes and measured else 0
        if missing.sum() > (spare if measured else 0) or extra.sum() > more:
            yield self._unpaired(missing, extra)
            return
        yield from (
            _closeness(name, moved[name], expected[name], self.standard) for name in members
        )

    def _strays(self, moved: Arrays, expected: Arrays) -> NDArray[Any]:
        """Return the pairs whose boxes overlap, and are not the same box."""
        if self.name not in moved or self.standard.of(self.name).has_tolerance:
            return np.zeros_like(self.pairing.missing)
        wanted = expected[self.name]
        error = abs(moved[self.name].astype(np.float64) - wanted)
        off = np.ma.filled(error > self._allowed(self.name, wanted, ELEMENT), False)
        return np.asarray(self.pairing.expected.table(off)[..., :4].any(axis=-1))

    def _allowed(self, name: str, values: NDArray[Any], envelopes: float) -> NDArray[Any]:
        assert self.standard.precision is not None
        width = self.standard.width(name, values.shape)
        if width is None:
            return estimate(values.astype(np.float64), self.standard.precision)
        return np.asarray(width * envelopes)

    def _unexplained(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the missing and the extra rows, except for those whose score is at the cut."""
        pairing, precision = self.pairing, self.standard.precision
        ours, theirs = pairing.actual, pairing.expected
        if ours.scores is None or theirs.scores is None or precision is None:
            return pairing.missing, pairing.extra
        least = -math.inf if self.detections.threshold is None else self.detections.threshold
        cuts = [
            # A side whose rows are all used has left out whatever scored less than its last.
            np.where(side.used.all(axis=1), scores.min(axis=1), least)[:, None]
            if 0 < ours.length == theirs.length
            else least
            for side, scores in ((ours, ours.scores), (theirs, theirs.scores))
        ]
        slack = sum(ESTIMATES[precision]) * min(abs(theirs.scores).max(initial=1), 1)
        return (
            pairing.missing & ~(theirs.scores <= cuts[0] + slack),
            pairing.extra & ~(ours.scores <= cuts[1] + slack),
        )

    def _unpaired(self, missing: NDArray[Any], extra: NDArray[Any]) -> Closeness:
        pairing = self.pairing
        details = []
        for word, rows, side in (
            ("missing", missing, pairing.expected),
            ("extra", extra, pairing.actual),
        ):
            if rows.any():
                image, row = map(int, np.argwhere(rows)[0])
                numbers = dims(f"{value:.5g}" for value in side.columns()[image, row, :8])
                details.append(f"The first {word} one is row {row} of image {image}: {numbers}.")
        details.append(
            f"Detections are paired by their class, and an overlap of at least {OVERLAP}."
        )
        if self.detections.threshold is None and self.standard.envelopes is None:
            details.append("To allow for those at the score threshold, give it in `detections`.")
        total = count(int(pairing.expected.used.sum()), "detection")
        fault = f": it lacks {missing.sum():,} of {total}, and has {extra.sum():,} more"
        return Closeness(self.name, fault, tuple(details))
