"""What an engine's outputs should be, from ONNX Runtime or another engine; and the comparison."""

from __future__ import annotations

from collections.abc import Collection, Generator, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from msgspec import structs

from pytest_trt.checks.outputs.comparison import (
    Compared,
    Comparison,
    compared_with_evidence,
    describe,
    standard,
)
from pytest_trt.checks.outputs.input_gaps import unproven
from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.events import Event, Events, Note, NotVerified
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.precision import Precision, coarsest
from pytest_trt.facts.snapshot import DYNAMIC, Shape
from pytest_trt.facts.text import count, names, nearest, quote
from pytest_trt.files.arrays import Arrays, Envelopes, Expected, digest
from pytest_trt.files.reading import file_digest
from pytest_trt.rules.failures.run import describe_choice, doubt
from pytest_trt.rules.table import RULES
from pytest_trt.rules.tolerance.closeness import uncompared
from pytest_trt.runtime.dtypes import FILL, numpy_dtype, untouched
from pytest_trt.runtime.input_arrays import sizes_of
from pytest_trt.session import ModelSession, reference_cache
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import Feed
from pytest_trt.session.onnx_model import (
    InputsRefused,
    OnnxModel,
    blaming,
    is_onnx,
    model_to_measure,
    reason_of,
    require_whole,
    unusable,
)
from pytest_trt.settings.options import absolute


def fits(sizes: Sequence[int], shape: Shape) -> bool:
    """Return whether an array of these sizes can be a tensor of that shape."""
    pairs = zip(sizes, shape, strict=False)
    return len(sizes) == len(shape) and all(to in (size, DYNAMIC, UNKNOWN) for size, to in pairs)


def require_outputs(session: ModelSession, given: Collection[str], label: str) -> None:
    """Require that a reference has each output that is compared. Nothing is run."""
    settings = session.settings.outputs
    absent = [
        RULES["reference-mismatch"].finding(
            f"{quote(label)} has no output {quote(name)}. {nearest(name, given)}",
            tensor=name,
            remedy="Name the right file, or set compare = false for this output.",
        )
        for name in session.bindings().contract.outputs
        if name not in given and (name not in settings or settings[name].compare)
    ]
    if absent:
        raise Blocked(*absent)


def read_expected(path: Path, label: str) -> Expected:
    try:
        return Expected.read(path)
    except ValueError as error:
        raise unusable(label, f"It cannot be read: {error}") from None


def envelopes_around(
    session: ModelSession, feed: Feed, expected: Expected, precision: Precision, quick: bool
) -> Envelopes | None:
    """Return the envelopes of what an engine gave: those stored with it, or else measured ones."""
    if expected.envelopes and expected.envelopes.precision == precision:
        return expected.envelopes
    model = model_to_measure(session)
    return model.envelopes_of(expected.outputs, feed.arrays, precision, quick) if model else None


def with_stored(session: ModelSession, feed: Feed, expected: Expected, label: str) -> Comparison:
    """Return the comparison with a golden file, or with another engine's outputs."""
    tolerance, measure = (
        standard(session, expected.precision),
        partial(envelopes_around, session, feed, expected),
    )
    return Comparison(
        "reference-mismatch", quote(label), feed, expected.outputs, tolerance, measure
    )


def exact_outputs(model: OnnxModel, feed: Feed) -> Expected:
    """Return a reference's outputs. If it refuses the inputs, say where those came from."""
    try:
        return model.outputs(feed.arrays)
    except InputsRefused as refused:
        message = f"{refused.finding.message}\nIn {feed}.{doubt(feed.facts)}"
        raise InputsRefused(structs.replace(refused.finding, message=message)) from None


def with_onnx(session: ModelSession, feed: Feed, model: OnnxModel) -> Comparison:
    exact, against = exact_outputs(model, feed), quote(model.label)
    tolerance, measure = standard(session, exact.precision), partial(model.envelopes, feed.arrays)
    return Comparison("reference-mismatch", against, feed, exact.outputs, tolerance, measure)


def without_unwritten(session: ModelSession, outputs: Arrays) -> Generator[Event, None, Arrays]:
    """A model on the CPU writes every element, so mask what the engine leaves out by design."""
    outputs = dict(outputs)
    for name, settings in session.settings.outputs.items():
        dtype = session.bindings().tensor(name).dtype
        if (
            settings.partly_written
            and name in outputs
            and (mask := untouched(dtype, outputs[name], FILL)).any()
        ):
            outputs[name] = np.ma.masked_array(outputs[name], mask)
            yield NotVerified(f"the unwritten part of {quote(name)}")
    return outputs


def judge_answers(
    session: ModelSession,
    comparison: Comparison,
    outputs: Arrays,
    subject: str = "",
    *,
    ran: bool = True,
) -> Generator[Event, None, Compared]:
    """Yield how outputs differ from a reference's, and what that comparison leaves unproven."""
    yield from map(NotVerified, uncompared(session.settings.outputs))
    yield from unproven(session, comparison.feed)
    own = session.bindings().contract.outputs
    for name in (name for name in comparison.expected if name not in own):
        yield RULES["outputs-unverified"].finding(
            f"{comparison.against} has the output {quote(name)}, which the engine lacks.",
            tensor=name,
            remedy="Export the model with it, or use a reference that has the engine's outputs.",
        )
    return (yield from compared_with_evidence(session, comparison, outputs, subject, ran=ran))


def judge_on_the_cpu(
    session: ModelSession, own: OnnxModel, comparisons: Iterable[Comparison], what: str
) -> Events:
    """With no GPU, hold the engine's ONNX model to what the engine would be held to."""
    total, chosen, subject = 0, "", f"On the CPU, {quote(own.label)}'s "
    for comparison in comparisons:
        try:
            exact = own.outputs(comparison.feed.arrays)
        except InputsRefused as refused:
            fails = f"{quote(own.label)} fails on the inputs of {comparison.against}"
            message = f"{fails}.\n{reason_of(refused)}.\nIn {comparison.feed}."
            yield RULES["reference-mismatch"].finding(message, remedy=comparison.remedy)
            return
        except Blocked as blocked:
            if blocked.finding.rule != "reference-unusable":
                raise
            yield NotVerified(f"{what} against {quote(own.label)} on the CPU. {reason_of(blocked)}")
            return
        held = comparison.standard
        if not session.settings.precision:
            precision = coarsest((held.precision, exact.precision))
            held = replace(held, precision=precision, guessed=held.guessed and precision == "FP32")
        comparison = replace(comparison, standard=held)
        yield from judge_answers(session, comparison, exact.outputs, subject, ran=False)
        total, chosen = total + 1, describe_choice(comparison.feed.facts) or chosen
    if total:
        yield Note(f"{quote(own.label)} matched {what} in {count(total, 'case')}, on the CPU")
        yield Note(chosen)


class ReferenceModel:
    """An ONNX model or a plan, which gives the expected outputs of any inputs. They are cached."""

    def __init__(self, executor: ModelExecutor, label: str) -> None:
        """`label` is its path, from the project's root."""
        self._executor, self._session = executor, executor.session
        path, self._label = absolute(self._session.project.root, label), label
        self._source = (
            OnnxModel(self._session, path, label)
            if is_onnx(path)
            else _OtherEngine(executor, path, label)
        )
        self._passed: list[Compared] = []

    def close(self) -> None:
        if isinstance(self._source, _OtherEngine):
            self._source.session.close()

    def check(self, feeds: Iterable[Feed]) -> Events:
        chosen = ""
        for feed in feeds:
            chosen = describe_choice(feed.facts) or chosen
            yield from self.compare(feed, (yield from feed.attempt(self._executor)))
        if not self._passed:
            raise unusable(self._label, "It takes none of the shapes that were to be compared")
        cases = count(len(self._passed), "case")
        yield Note(f"{quote(self._label)} matched in {cases}, {describe(self._passed)}")
        yield Note(chosen)

    def compare(self, feed: Feed, outputs: Arrays) -> Events:
        session = self._session
        if isinstance(self._source, OnnxModel):
            comparison = with_onnx(session, feed, self._source)
            outputs = yield from without_unwritten(session, outputs)
        elif expected := self._source.outputs(feed):
            comparison = with_stored(session, feed, expected, self._label)
        else:
            yield RULES["outputs-unverified"].finding(
                f"{quote(self._label)} does not take {feed}, so nothing was compared there.",
                remedy="Use a reference that takes every shape, such as the ONNX model. Or list "
                'the other points, as in reference = { path = ..., points = ["min", "opt"] }.',
            )
            return
        self._passed.append((yield from judge_answers(session, comparison, outputs)))


class _OtherEngine:
    """It has a worker of its own, so that its crash is not that of the engine that is checked."""

    def __init__(self, beside: ModelExecutor, path: Path, label: str) -> None:
        self.session = beside.session.for_plan(path)
        self._executor, self._label = ModelExecutor(self.session, beside.kernels), label

    def outputs(self, feed: Feed) -> Expected | None:
        """Return None for shapes that no profile takes."""
        key = f"{self._key} {digest(feed.arrays)}"
        if stored := reference_cache.find(key):
            return stored
        computed = self._run(feed)
        return computed and reference_cache.keep(key, computed)

    @cached_property
    def _key(self) -> str:
        model = self.session.model
        require_whole(model.path, self._label)
        with blaming(self._label):
            environment = self.session.environment()
        files = " ".join(map(file_digest, (model.path, *model.plugins)))
        part = model.fragment  # Of a wrapper with several plans.
        return (
            f"{files} {environment.library} {environment.device!r} {self._executor.kernels}{part}"
        )

    def _run(self, feed: Feed) -> Expected | None:
        with blaming(self._label):
            self._executor.require_sound()
        contract, inputs = self.session.bindings().contract, self.session.bindings().inputs
        if absent := [tensor.name for tensor in inputs if tensor.name not in feed.arrays]:
            reason = f"It needs {names(absent)}, and the engine's inputs are {names(feed.arrays)}"
            raise unusable(self._label, reason)
        arrays = {t.name: feed.arrays[t.name].astype(numpy_dtype(t.dtype)) for t in inputs}
        profiles = contract.profiles_accepting(
            {t.name: sizes_of(t, arrays[t.name]) for t in inputs}
        )
        if not profiles:
            return None
        profile = feed.profile if feed.profile in profiles else profiles[0]
        with blaming(self._label):
            outputs = self._executor.outputs(profile, arrays, feed.facts)
            return Expected(outputs, precision=standard(self.session).precision)
