"""Record golden files: from the engine or, with no GPU, from its ONNX model.

A file that still matches stays as it is, or every update would move the reference a little.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from pytest_trt.checks.outputs.comparison import Comparison, standard, standard_on_the_cpu
from pytest_trt.checks.outputs.expected import envelopes_around, with_stored
from pytest_trt.checks.outputs.golden_cases import GoldenCase
from pytest_trt.checks.outputs.input_gaps import all_ones
from pytest_trt.facts.events import Events, NotVerified, Write
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.text import quote
from pytest_trt.files.arrays import Arrays, Expected, digest
from pytest_trt.rules.tolerance.closeness import Standard
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import Feed
from pytest_trt.session.onnx_model import BeyondTheCpu, OnnxModel, reason_of

_NOT_RECORDED = "the golden files were not recorded, since that needs a GPU"


def record_on_the_gpu(executors: Sequence[ModelExecutor], case: GoldenCase) -> Events:
    session = executors[0].session
    if case.is_users_own():
        return
    feed, stored = _inputs(session, case)
    outputs, *others = (feed.run(executor) for executor in executors)
    held = standard(session)
    comparison = with_stored(session, feed, stored, case.label) if stored else None
    changes = _changes(comparison, outputs, *others) if comparison else []
    kept = stored if stored and not changes and stored.outputs.keys() == outputs.keys() else None
    expected = kept or _expected(feed, outputs, held)
    if expected.precision and not (expected.envelopes or held.guessed):
        envelopes = envelopes_around(session, feed, expected, expected.precision, False)
        expected = dataclasses.replace(expected, envelopes=envelopes)
    if kept and kept.envelopes is expected.envelopes:
        return
    for specialized in () if kept else others:
        if found := _disagreement(session, feed, expected, specialized, case.label):
            raise Blocked(*found)
    yield Write(case.path, expected.dump(), tuple(changes), tuple(session.sources()))


def record_on_the_cpu(
    session: ModelSession, own: OnnxModel | None, cases: Iterable[GoldenCase]
) -> Events:
    if own is None:
        yield NotVerified(f"{_NOT_RECORDED} or the engine's ONNX model")
        return
    try:
        for case in (case for case in cases if not case.is_users_own()):
            yield from _record_exact(session, own, case)
    except BeyondTheCpu as limit:
        yield NotVerified(f"{_NOT_RECORDED}. {reason_of(limit)}")


def _record_exact(session: ModelSession, own: OnnxModel, case: GoldenCase) -> Events:
    feed, stored = _inputs(session, case)
    exact, changes = own.outputs(feed.arrays), list[Finding]()
    if stored:
        held = standard_on_the_cpu(session, exact.precision, stored.precision)
        measure, against = partial(envelopes_around, session, feed, stored), quote(case.label)
        comparison = Comparison("reference-mismatch", against, feed, stored.outputs, held, measure)
        changes = _changes(comparison, exact.outputs)
        if not changes and stored.outputs.keys() == exact.outputs.keys():
            return
    held = standard_on_the_cpu(session, exact.precision)
    expected = _expected(feed, exact.outputs, held)
    envelopes = own.envelopes(feed.arrays, held.precision or "FP32", False)
    data = dataclasses.replace(expected, envelopes=envelopes).dump()
    yield Write(case.path, data, tuple(changes), tuple(session.sources()))


def _inputs(session: ModelSession, case: GoldenCase) -> tuple[Feed, Expected | None]:
    """Return the file's own inputs with its outputs, unless those inputs have to be replaced."""
    chosen = session.choice().values
    if case.is_current() and chosen.keys().isdisjoint(all_ones(session, case.feed)):
        return case.read()
    return case.sources.feed(chosen), None


def _expected(feed: Feed, outputs: Arrays, held: Standard) -> Expected:
    values = {given.name: given.values for given in feed.facts if given.values}
    return Expected(outputs, digest(feed.arrays), held.precision, values=values)


def _changes(comparison: Comparison, *runs: Arrays) -> list[Finding]:
    """Return how the first run that is not what the file holds differs from it."""
    for compared in map(comparison.of, runs):
        if changes := [*compared.findings, *(g for g in compared.gaps if isinstance(g, Finding))]:
            return changes
    return []


def _disagreement(
    session: ModelSession, feed: Feed, generic: Expected, specialized: Arrays, label: str
) -> list[Finding]:
    comparison = with_stored(session, feed, generic, label)
    comparison = dataclasses.replace(comparison, against="what its generic ones give")
    found = comparison.of(specialized, "On TensorRT-RTX's specialized kernels, ").findings
    remedy = (
        f"Either may be wrong, so {label} was not written. The ONNX model as `reference` shows "
        "which. If that much error is fine, set a tolerance in the model's `outputs`."
    )
    return [replace(f, remedy=remedy) if f.rule == "reference-mismatch" else f for f in found]
