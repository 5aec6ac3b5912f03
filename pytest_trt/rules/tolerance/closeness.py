"""Judge whether outputs are close enough to what they should be."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

from pytest_trt.facts.expectations import Detections, OutputSettings
from pytest_trt.facts.precision import Precision
from pytest_trt.facts.text import dims, names
from pytest_trt.files.arrays import Arrays, Envelopes
from pytest_trt.rules.tolerance import elements
from pytest_trt.rules.tolerance.detection_pairs import Pairing, pair
from pytest_trt.rules.tolerance.detections import find_detections
from pytest_trt.rules.tolerance.elements import Closeness
from pytest_trt.rules.tolerance.envelopes import WHOLE
from pytest_trt.rules.tolerance.unpaired import SetJudge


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
            yield from _as_set(name, detections, pairing, standard, judged, actual, expected)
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


def _as_set(
    name: str,
    detections: Detections,
    pairing: Pairing,
    standard: Standard,
    judged: list[str],
    actual: Arrays,
    expected: Arrays,
) -> Iterator[Closeness]:
    """Compare the `judged` outputs of one set of detections, whose boxes are in `name`."""
    if not (judged and standard.precision):
        return
    envelopes = standard.envelopes or Envelopes(standard.precision, {})
    width = envelopes.width(name, expected[name].shape)
    more = 0 if width is None else envelopes.extra.get(name, 0)
    judge = SetJudge(name, detections, pairing, standard.precision, width, more)
    yield (verdict := judge.verdict())
    for member in () if verdict.fault else (each for each in judged if each != detections.count):
        moved = pairing.reordered(actual[member])
        if member == name and not standard.of(name).has_tolerance:
            moved = judge.without_neighbours(moved)
        yield _closeness(member, moved, expected[member], standard)


def _closeness(
    name: str, actual: NDArray[Any], expected: NDArray[Any], standard: Standard
) -> Closeness:
    given, envelopes = standard.of(name), standard.envelopes
    width = envelopes.width(name, expected.shape) if envelopes and not given.has_tolerance else None
    jump = envelopes.jumps.get(name, 0) if envelopes else 0
    if actual.shape != expected.shape:
        if width is not None and jump is None and actual.ndim == expected.ndim:
            return Closeness(name, envelopes=0, resized=True)
        return Closeness(name, f" in shape: it is {dims(actual.shape)}, not {dims(expected.shape)}")
    errors = elements.Errors(name, actual, expected)
    precision = f"{standard.precision}'s, {standard.source}"
    if standard.precision is None:
        return errors.within(0.0, "They have to be equal.")
    if width is not None:
        farthest = math.inf if jump is None else WHOLE * jump
        return errors.in_envelopes(width, farthest, given.outliers, f"The envelope is {precision}.")
    if given.has_tolerance:
        return errors.within_own(given)
    if "float" not in actual.dtype.name:
        exactly = f"Values of {actual.dtype} have to be equal, but for any `outliers`."
        return errors.within(0.0, exactly, given.outliers)
    basis = f"With no ONNX model to measure, the tolerance is {precision}."
    return errors.within_estimate(standard.precision, given.outliers, basis)
