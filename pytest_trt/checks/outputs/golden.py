"""The `reference` check against golden files, which `--trt-update` records."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from pytest_trt.checks.outputs.comparison import Comparison, describe, standard_on_the_cpu
from pytest_trt.checks.outputs.expected import (
    envelopes_around,
    fits,
    judge_answers,
    judge_on_the_cpu,
    require_outputs,
    with_stored,
)
from pytest_trt.checks.outputs.golden_cases import GoldenCase, golden_cases
from pytest_trt.checks.outputs.golden_recording import record_on_the_cpu, record_on_the_gpu
from pytest_trt.checks.outputs.tally import on_all_kernels, tallied
from pytest_trt.facts.events import Events, Note
from pytest_trt.facts.expectations import OutputSettings
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.snapshot import Point
from pytest_trt.facts.text import count, dims, quote
from pytest_trt.rules.failures.run import describe_choice
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession
from pytest_trt.session.dry_run import dry_run, without_gpu
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.onnx_model import own_model

_CHANGED = (
    "Check the weights, the export and the precision. If the change is meant, run pytest with "
    "--trt-update, and commit the files."
)


def check(session: ModelSession, place: Path, points: Sequence[Point]) -> Events:
    """`place` is a folder, `folder/*.npz` or `folder/stem.npz`."""
    cases = partial(golden_cases, place=place, points=points)

    def compare(executor: ModelExecutor) -> Events:
        passed, chosen = [], ""
        for case in cases(session):
            feed, stored = case.read()
            outputs = yield from feed.attempt(executor)
            comparison = with_stored(session, feed, stored, case.label)
            comparison = dataclasses.replace(comparison, remedy=_CHANGED)
            passed.append((yield from judge_answers(session, comparison, outputs)))
            chosen = describe_choice(feed.facts) or chosen
        yield Note(f"{count(len(passed), 'golden file')}, {describe(passed)}")
        yield Note(chosen)

    dry_run(session, lambda dry: _read_files(dry, cases(dry)))
    if dry := without_gpu(session, answers=True):
        yield from _with_no_gpu(dry, session, partial(cases, dry))
    elif session.options.update:
        executors = ModelExecutor.for_all_kernels(session)
        for case in cases(session):
            yield from record_on_the_gpu(executors, case) if session.updates(case.path) else ()
    yield from on_all_kernels(session, compare)


def _with_no_gpu(
    dry: ModelSession, origin: ModelSession, cases: Callable[[], Iterator[GoldenCase]]
) -> Events:
    """Record the files from the engine's ONNX model, and compare them with it."""
    own = own_model(dry)
    try:
        if dry.options.update:
            wanted = (case for case in cases() if origin.updates(case.path))
            yield from record_on_the_cpu(dry, own, wanted)
        if own:
            present = (case for case in cases() if not dry.options.update or case.is_current())
            comparisons = (_comparison(dry, case) for case in present)
            yield from tallied(judge_on_the_cpu(dry, own, comparisons, "the golden files"))
    except Blocked as blocked:
        if blocked.finding.rule != "hook-failed":  # A hook may need the GPU, or its machine.
            raise


def _comparison(session: ModelSession, case: GoldenCase) -> Comparison:
    feed, stored = case.read()
    held = standard_on_the_cpu(session, stored.precision)
    # Only a file with envelopes comes from an engine whose precision was known.
    guessed = held.precision == "FP32" and not (session.settings.precision or stored.envelopes)
    held = dataclasses.replace(held, guessed=guessed)
    measure, against = partial(envelopes_around, session, feed, stored), quote(case.label)
    return Comparison("reference-mismatch", against, feed, stored.outputs, held, measure, _CHANGED)


def _read_files(session: ModelSession, cases: Iterator[GoldenCase]) -> None:
    """Require a file for each case, with the names and the shapes of the engine's outputs."""
    for case in cases:
        if session.options.update and not case.is_users_own():
            continue
        stored, label = case.read()[1].outputs, case.label
        require_outputs(session, stored, label)
        for name, tensor in session.bindings().contract.outputs.items():
            compared = session.settings.outputs.get(name, OutputSettings()).compare
            if compared and not fits(stored[name].shape, tensor.shape):
                message = (
                    f"{quote(name)} is {dims(tensor.shape)}, "
                    f"and {quote(label)} has it as {dims(stored[name].shape)}."
                )
                remedy = "Correct the model's `reference`, or record it again with --trt-update."
                rule = RULES["reference-mismatch"]
                raise Blocked(rule.finding(message, tensor=name, remedy=remedy))
