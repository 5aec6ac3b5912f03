"""Run both engines on the same inputs, and hold the new one to today's outputs."""

from __future__ import annotations

import dataclasses
from functools import partial

from msgspec.structs import replace

from pytest_trt.checks.outputs import reference
from pytest_trt.checks.outputs.comparison import Compared, Comparison, describe, standard
from pytest_trt.checks.outputs.expected import envelopes_around, with_onnx, without_unwritten
from pytest_trt.checks.outputs.input_gaps import unproven
from pytest_trt.checks.outputs.tally import on_all_kernels
from pytest_trt.facts.events import Events, Note, NotVerified
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.precision import Precision
from pytest_trt.facts.snapshot import POINTS
from pytest_trt.facts.text import count, names, quote
from pytest_trt.files.arrays import Arrays, Expected
from pytest_trt.rules.table import RULES
from pytest_trt.rules.tolerance.closeness import uncompared
from pytest_trt.runtime.dtypes import numpy_dtype
from pytest_trt.runtime.input_arrays import sizes_of
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor, WrongResult
from pytest_trt.session.feeds import Feed, feeds
from pytest_trt.session.onnx_model import model_to_measure


def judge_answers(today: ModelSession, new: ModelSession, was: Precision | None) -> Events:
    """`was` is today's precision. The wider tolerance of the two engines counts."""
    yield from on_all_kernels(new, partial(_compare, today, was))
    named = new.reference_onnx()
    if named and named not in (today.own_onnx(), new.own_onnx()):  # Both may have strayed from it.
        yield from (each for each in reference.check(new) if not isinstance(each, Note))


def _compare(today: ModelSession, was: Precision | None, executor: ModelExecutor) -> Events:
    new, results = executor.session, list[Compared]()
    yield from map(NotVerified, uncompared(new.settings.outputs))
    given = new.reference()
    for feed in feeds(new, given.points if given else POINTS):
        old = today.once(("outputs", feed.name), partial(_outputs, today, feed))
        if old is None:
            yield NotVerified(f"the answers in {feed}, which today's engine does not take")
            continue
        yield from unproven(new, feed)
        outputs = yield from without_unwritten(new, (yield from feed.attempt(executor)))
        shared = {name: array for name, array in outputs.items() if name in old}
        if unpaired := outputs.keys() - shared.keys():
            yield NotVerified(f"the values of {names(sorted(unpaired))}, which are new")
        measure = partial(envelopes_around, new, feed, Expected(old))
        held = standard(new, was)
        held = dataclasses.replace(held, guessed=held.precision == "FP32" and was is None)
        comparison = Comparison("answers-changed", "today's engine", feed, old, held, measure)
        results.append(compared := comparison.of(shared))
        yield from compared.gaps
        culprit = _culprit(new, comparison, shared) if compared.findings else ""
        yield from (replace(f, message=f"{f.message}{culprit}") for f in compared.findings)
    if not results:
        message = "The answers were not compared, since the engines have no request in common."
        raise Blocked(RULES["upgrade-unverified"].finding(message, remedy="Restore the inputs."))
    yield Note(f"they match in {count(len(results), 'case')}, {describe(results)}")


def _outputs(today: ModelSession, feed: Feed) -> Arrays | None:
    """Return None for a request that today's engine does not take."""
    bindings = today.bindings()
    if bindings.contract.inputs.keys() != feed.arrays.keys():
        return None
    arrays = {t.name: feed.arrays[t.name].astype(numpy_dtype(t.dtype)) for t in bindings.inputs}
    sizes = {t.name: sizes_of(t, arrays[t.name]) for t in bindings.inputs}
    if not (profiles := bindings.contract.profiles_accepting(sizes)):
        return None
    profile = feed.profile if feed.profile in profiles else profiles[0]
    try:
        return ModelExecutor.for_all_kernels(today)[0].outputs(profile, arrays, feed.facts)
    except WrongResult as wrong:
        cause = wrong.finding
        raise Blocked(replace(cause, message=f"In today's engine: {cause.message}")) from None


def _culprit(new: ModelSession, comparison: Comparison, outputs: Arrays) -> str:
    """Return a line that says which of the two engines is off, if an ONNX model can tell."""
    if (model := model_to_measure(new)) is None:
        return ""
    try:
        exact = with_onnx(new, comparison.feed, model)
    except Blocked:
        return ""
    exact = dataclasses.replace(exact, standard=comparison.standard)
    sides = {"Only today's engine": comparison.expected, "Only the new engine": outputs}
    off = [name for name, side in sides.items() if exact.of(side).findings]
    who = "Neither engine" if not off else off[0] if len(off) == 1 else "Each engine"
    return f"\n{who} is off from {quote(model.label)}."
