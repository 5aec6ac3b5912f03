"""`source`: the ONNX model gives the answers of the model that it was exported from.

An engine is held to the source model itself only if it has no ONNX model that can run on the CPU.
Otherwise a fault of the engine is for `reference` to report.
"""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from dataclasses import replace
from functools import partial

from msgspec import structs

from pytest_trt.checks.outputs.comparison import Compared, Comparison, describe
from pytest_trt.checks.outputs.expected import judge_answers, with_stored, without_unwritten
from pytest_trt.checks.outputs.source_mask import dropped_mask
from pytest_trt.checks.outputs.source_quantized import Quantization, is_quantized
from pytest_trt.checks.outputs.tally import on_all_kernels, tallied
from pytest_trt.facts.events import Event, Events, Note
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.precision import Precision, coarsest
from pytest_trt.facts.text import count, quote
from pytest_trt.files.arrays import Arrays, Expected
from pytest_trt.rules.failures.run import describe_choice, judge_settings
from pytest_trt.rules.table import RULES
from pytest_trt.rules.tolerance.closeness import Standard
from pytest_trt.session import ModelSession
from pytest_trt.session.dry_run import dry_run, without_gpu
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import Feed, feeds
from pytest_trt.session.onnx_model import (
    BeyondTheCpu,
    InputsRefused,
    OnnxModel,
    own_model,
    reason_of,
)
from pytest_trt.session.source_model import SourceModel

_RULE = RULES["source-mismatch"]
_FOR_AN_ENGINE = (
    "Look for a length, a branch or a default that tracing has fixed, and check the precision. "
    "If that much error is fine, set a tolerance in the model's `outputs`."
)


def check(session: ModelSession) -> Events:
    return tallied(_check(session))


def _check(session: ModelSession) -> Events:
    dry = without_gpu(session, answers=True) or session
    with SourceModel(dry) as source:
        if finding := judge_settings(dry.bindings().contract, session.settings):
            raise Blocked(finding)
        if own := own_model(dry):
            with contextlib.suppress(BeyondTheCpu):
                yield from _hold_export(dry, source, own)
                return
        dry_run(session, lambda dry: [source.answer(feed) for feed in feeds(dry)])
        yield from on_all_kernels(session, partial(_hold_engine, source))


def _hold_export(session: ModelSession, source: SourceModel, own: OnnxModel) -> Events:
    results, chosen, subject = list[Compared](), "", f"{quote(own.label)}'s "
    with contextlib.closing(Quantization(session, own)) as quantization:
        for feed in feeds(session):
            chosen = describe_choice(feed.facts) or chosen
            try:
                exact = own.outputs(feed.arrays)
            except InputsRefused as refused:
                yield _cannot_run(source, own, feed, refused)
                continue
            names = session.bindings().contract.outputs
            actual = {name: array for name, array in exact.outputs.items() if name in names}
            if actual.keys() <= {found.tensor for each in results for found in each.findings}:
                continue  # Each output is reported once, and envelopes take long to measure.
            truth = source.answer(feed, actual)
            compare = partial(_comparison, session, source, feed, truth)
            comparison = compare(own, exact.precision)
            if is_quantized(exact.precision) and not (
                (is_quantized(truth.precision) and _passes(comparison, actual))
                or quantization.is_shared(feed, actual, comparison.expected)
            ):
                actual, precision = quantization.without(feed, actual, exact.precision)
                comparison = compare(quantization.model, precision)
            results.append((yield from _judge(session, source, comparison, actual, subject)))
        if not any(each.findings for each in results):
            yield from quantization.judge_scales(len(results))
        yield from dropped_mask(session, source, own)
        if results:
            what = quote(own.label) + (", without its Q/DQ nodes," if quantization.used else "")
            yield from _notes(what, source, results, chosen)


def _comparison(
    session: ModelSession,
    source: SourceModel,
    feed: Feed,
    truth: Expected,
    model: OnnxModel,
    precision: Precision | None,
) -> Comparison:
    """No engine takes part, so neither its `precision` nor its build flags widen the tolerance."""
    precision = coarsest((precision, truth.precision)) or "FP32"
    standard = Standard(precision, session.settings.outputs, "from the two models")
    expected, measure = truth.outputs, partial(model.envelopes, feed.arrays)
    return Comparison(_RULE.id, source.label, feed, expected, standard, measure)


def _passes(comparison: Comparison, actual: Arrays) -> bool:
    compared = comparison.of(actual)
    return not (compared.findings or any(each.vague for each in compared.outputs))


def require_export_runs(session: ModelSession) -> None:
    """Raise what this check reports, if the ONNX model fails where the source model does not."""
    own = own_model(session)
    assert own is not None
    for feed in feeds(session):
        try:
            own.outputs(feed.arrays)
        except InputsRefused as refused:
            with SourceModel(session) as source:
                raise Blocked(_cannot_run(source, own, feed, refused)) from None


def _cannot_run(source: SourceModel, own: OnnxModel, feed: Feed, refused: InputsRefused) -> Finding:
    source.answer(feed)  # This raises if it fails too.
    message = f"{quote(own.label)} fails on inputs that {source.label} takes.\nIn {feed}."
    return _RULE.finding(f"{message}\n{reason_of(refused).strip()}.", profile=feed.profile)


def _hold_engine(source: SourceModel, executor: ModelExecutor) -> Events:
    session, results, chosen = executor.session, list[Compared](), ""
    for feed in feeds(session):
        chosen = describe_choice(feed.facts) or chosen
        outputs = yield from feed.attempt(executor)
        actual = yield from without_unwritten(session, outputs)
        truth = source.answer(feed, outputs)
        expected = Expected(truth.outputs, precision=truth.precision)
        comparison = replace(
            with_stored(session, feed, expected, ""),
            rule=_RULE.id,
            against=source.label,
            remedy=_FOR_AN_ENGINE,
        )
        results.append((yield from _judge(session, source, comparison, actual, "The engine's ")))
    yield from dropped_mask(session, source, None)
    yield from _notes("the engine", source, results, chosen)


def _judge(
    session: ModelSession, source: SourceModel, comparison: Comparison, actual: Arrays, subject: str
) -> Generator[Event, None, Compared]:
    """A difference counts only if the source model agrees with itself."""
    judging, events = judge_answers(session, comparison, actual, subject, ran=False), []
    try:
        while True:
            events.append(next(judging))
    except StopIteration as stop:
        compared: Compared = stop.value
    if compared.findings:
        _require_steady(source, comparison, actual)
    for event in events:
        if isinstance(event, Finding) and event.rule == _RULE.id and source.pairing:
            message = f"{event.message}\nThe source model has {source.pairing}."
            event = structs.replace(event, message=message)
        yield event
    return compared


def _require_steady(source: SourceModel, comparison: Comparison, actual: Arrays) -> None:
    again = source.answer(comparison.feed, actual).outputs
    if changed := comparison.of(again).findings:
        raise source.unusable(
            f"It gives another {quote(changed[0].tensor or '')} each time, on the same inputs.",
            remedy="Return a model that draws no random numbers, and keeps no state.",
        )


def _notes(what: str, source: SourceModel, results: list[Compared], chosen: str) -> Events:
    cases = count(len(results), "case")
    yield Note(f"{what} matched {source.label} in {cases}, {describe(results)}")
    yield Note(source.pairing and f"the source model has {source.pairing}")
    yield Note(chosen)
