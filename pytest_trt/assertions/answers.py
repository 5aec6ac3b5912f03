"""Assertions about an engine's answers and costs. Each takes `trt_engine` or `trt_context`.

`inputs` are `{name: array}`. Without them, values are generated as for the built-in checks.
"""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import pytest

from pytest_trt.checks import batch, budget, guard, repeat, sweep
from pytest_trt.checks.reference import against_model
from pytest_trt.engine import references
from pytest_trt.engine.comparison import on_all_kernels
from pytest_trt.engine.executor import Executor
from pytest_trt.engine.in_process import OpenSession
from pytest_trt.engine.inputs import feeds
from pytest_trt.engine.session import Session
from pytest_trt.evaluate import Evaluator
from pytest_trt.facts.base import InputError, StrPath, UsageError
from pytest_trt.facts.costs import Costs, Measurement
from pytest_trt.facts.events import Events
from pytest_trt.facts.expectations import Budget, OutputSettings, Reference, Serving, Sweep
from pytest_trt.facts.precision import PRECISIONS, Precision, coarsest, precision_of
from pytest_trt.facts.requests import Kernels, check_kernels
from pytest_trt.facts.snapshot import POINTS
from pytest_trt.facts.text import nearest, quote
from pytest_trt.files.records import read_costs
from pytest_trt.reports.text import render_findings
from pytest_trt.rules.closeness import Standard, mismatches, uncompared
from pytest_trt.runtime.engine import Context, Engine
from pytest_trt.runtime.inputs import check_type, input_named
from pytest_trt.settings.project import ModelSettings

__tracebackhide__ = True

Runnable = Engine | Context
Inputs = Mapping[str, Any] | None

_T = TypeVar("_T")
_ALIKE = {"atol": "absolute", "rtol": "relative"}
_ARRAY_PRECISIONS: dict[str, Precision] = {"float16": "FP16", "bfloat16": "BF16"}


def _convert(keywords: Mapping[str, Any], kind: type[_T]) -> _T:
    """Return keywords as the record that the same keys of the configuration make."""
    known = [member.name for member in msgspec.structs.fields(kind)]  # type: ignore[arg-type]
    for key in keywords.keys() - set(known):
        raise UsageError(
            f"There is no keyword {quote(key)}. {nearest(_ALIKE.get(key, key), known)}"
        )
    given = {key.replace("_", "-"): value for key, value in keywords.items() if value is not None}
    try:
        return msgspec.convert(msgspec.to_builtins(given, enc_hook=lambda v: v.tolist()), kind)
    except (msgspec.ValidationError, AttributeError) as error:
        raise UsageError(f"The assertion's arguments are invalid: {error}") from None


def _expectations(
    known: Sequence[str], options: Mapping[str, Any]
) -> tuple[Precision | None, dict[str, OutputSettings]]:
    """Split `precision`, the settings for all outputs, and `outputs` with those for single ones."""
    shared = {key: value for key, value in options.items() if key not in ("precision", "outputs")}
    own: Mapping[str, Mapping[str, Any]] = options.get("outputs") or {}
    for name in own.keys() - set(known):
        raise UsageError(f"outputs= names {quote(name)}. {nearest(name, known)}")
    if not all(isinstance(each, Mapping) for each in own.values()):
        raise UsageError('outputs= takes settings by name, as in {"scores": {"absolute": 0.1}}.')
    stated = options.get("precision")
    if stated is not None and precision_of(str(stated)) is None:
        raise UsageError(
            f"precision={stated!r} is not a precision. {nearest(str(stated), PRECISIONS)}"
        )
    settings = {name: _convert(own.get(name, shared), OutputSettings) for name in known}
    return precision_of(str(stated)), settings


def _assert(
    subject: Runnable,
    inputs: Inputs,
    options: Mapping[str, Any],
    check: Callable[[Session], Events],
    **settings: Any,
) -> list[Measurement]:
    """Run a check on an open engine. `settings` are the keys that a model would have for it."""
    engine, context = (subject.engine, subject) if isinstance(subject, Context) else (subject, None)
    if not isinstance(engine, Engine):
        raise TypeError(f"This needs trt_engine or trt_context, not a {type(subject).__name__}.")
    if not isinstance(inputs, Mapping | None):
        raise TypeError('Inputs go by name, as in {"images": batch}.')
    tolerances = dict(options)
    check_kernels(kernels := tolerances.pop("kernels", None))
    precision, outputs = _expectations([t.name for t in engine.bindings.outputs], tolerances)
    for name, array in (inputs or {}).items():
        check_type(input_named(engine.bindings, name), array)
    model = ModelSettings(outputs=outputs, precision=precision, kernels=kernels, **settings)
    profile = context.profile if context else 0
    with contextlib.closing(OpenSession(engine, context, model, dict(inputs or {}))) as session:
        outcome = Evaluator(raising=True).evaluate(lambda: check(session))
    for finding in (f for f in outcome.findings if f.rule == "inputs-invalid"):
        raise InputError(finding.message)
    if outcome.findings:
        raise AssertionError(render_findings(outcome.findings))
    if context is not None:
        context.select_profile(profile)
    _warn([f"anything, since {outcome.skipped.reason}"] if outcome.skipped else outcome.gaps, 4)
    return outcome.measurements


def _warn(gaps: Sequence[str], depth: int) -> None:
    for gap in gaps:
        warnings.warn(pytest.PytestWarning(f"Not verified: {gap}"), stacklevel=depth)


def assert_outputs_close(
    actual: Mapping[str, Any], expected: Mapping[str, Any], **options: Any
) -> None:
    """Assert that two sets of outputs agree by name. No GPU is needed.

    >>> assert_outputs_close(trt_context.run(images=batch), {"scores": scores}, precision="FP16")
    """
    if not (isinstance(actual, Mapping) and isinstance(expected, Mapping)):
        raise TypeError('assert_outputs_close() compares by name, as in {"scores": array}')
    if not expected:
        raise UsageError("There is no expected output to compare with.")
    for name in expected.keys() - actual.keys():
        raise AssertionError(f"There is no output {quote(name)}. {nearest(name, actual)}")
    ours, theirs = ({n: np.asarray(side[n]) for n in expected} for side in (actual, expected))
    declared, outputs = _expectations(list(expected), options)
    types = (_ARRAY_PRECISIONS.get(a.dtype.name) for a in (*ours.values(), *theirs.values()))
    source = "as declared" if declared else "from the arrays' types"
    standard = Standard(declared or coarsest(types) or "FP32", outputs, source)
    blocks = [
        "\n  ".join((f"{quote(m.name)} differs from what is expected{m.fault}.", *m.details))
        for m in mismatches(ours, theirs, standard)
    ]
    if blocks:
        raise AssertionError("\n".join(blocks))
    _warn(uncompared(outputs), 3)


def assert_matches_reference(
    subject: Runnable, reference: StrPath, inputs: Inputs = None, **options: Any
) -> None:
    """Assert that the outputs match an ONNX model's, another plan's, or an .npz file's.

    >>> assert_matches_reference(trt_engine, "detector.onnx", {"images": batch}, top_k=5)
    """
    path, label = Path(reference), os.fspath(reference)
    if path.suffix.lower() != ".npz":
        given = Reference(label, () if inputs else POINTS)
        _assert(subject, inputs, options, lambda s: against_model(s, given), reference=given)
        return
    if inputs is None:
        raise UsageError("An .npz file holds the outputs of certain inputs. Pass those too.")

    def compare(executor: Executor) -> Events:
        expected, feed = references.read_expected(path, label), next(feeds(executor.session))
        comparison = references.with_stored(executor.session, feed, expected, label)
        return references.require_close(executor.session, comparison, feed.run(executor))

    _assert(subject, inputs, options, lambda session: on_all_kernels(session, compare))


def assert_batch_consistent(
    subject: Runnable, inputs: Inputs = None, *, batched: Sequence[str] = (), **options: Any
) -> None:
    """Assert that each row of a batch equals that sample alone, at every opt and max batch.

    >>> assert_batch_consistent(trt_engine, {"images": two_or_more})
    """
    named = (batched,) if isinstance(batched, str) else tuple(batched)
    _assert(subject, inputs, options, batch.check, batch_consistency=named or True)


def assert_repeatable(
    subject: Runnable, inputs: Inputs = None, *, close: bool = False, **options: Any
) -> None:
    """Assert that the same inputs give equal outputs after other shapes and profiles have run.

    >>> assert_repeatable(trt_engine)
    """
    tolerant = close or any(key in options for key in ("absolute", "relative", "cosine", "top_k"))

    def check(session: Session) -> Events:
        return repeat.check(session, next(feeds(session)) if inputs else None)

    _assert(subject, inputs, options, check, repeatability="close" if tolerant else True)


def assert_stays_in_bounds(subject: Runnable, inputs: Inputs = None, **options: Any) -> None:
    """Assert that the engine writes nothing before or past any input's or output's buffer.

    >>> assert_stays_in_bounds(trt_engine)
    """
    _assert(subject, inputs, options, lambda s: guard.check(s, () if inputs else POINTS))


def assert_sweep(
    subject: Runnable,
    inputs: Inputs = None,
    *,
    shapes: int | None = None,
    seed: int | None = None,
    multiple_of: Mapping[str, Sequence[int]] | None = None,
    replay: Mapping[str, Sequence[int]] | None = None,
    **options: Any,
) -> None:
    """Assert that seeded shapes between min and max run, with finite outputs and intact guards.

    >>> assert_sweep(trt_engine, shapes=32, multiple_of={"images": [1, 1, 32, 32]})
    """
    settings = _convert({"shapes": shapes, "seed": seed, "multiple_of": multiple_of}, Sweep)
    only = None if replay is None else {name: tuple(sizes) for name, sizes in replay.items()}

    def check(session: Session) -> Events:
        return sweep.sweep(session, only, lambda failed: f"Replay it with replay={failed!r}.")

    _assert(subject, inputs, options, check, sweep=settings, guard_bytes=True)


def assert_within_budget(
    subject: Runnable,
    inputs: Inputs = None,
    *,
    baseline: StrPath | None = None,
    kernels: Kernels | None = None,
    contexts: int = 1,
    **limits: Any,
) -> list[Measurement]:
    """Assert limits as the `budget` key takes them, and return what was measured.

    >>> assert_within_budget(trt_engine, file_size="120MiB", latency_p50="3ms")
    """
    settings = _convert(limits, Budget)
    try:
        checks = settings.checks()
    except ValueError as error:
        raise UsageError(str(error)) from None
    stored = Costs(1) if baseline is None else read_costs(Path(baseline), os.fspath(baseline))
    if not checks:
        raise UsageError('assert_within_budget() needs a limit, such as latency_p50="3ms".')
    baselines = {name: getattr(stored, budget.KEYS[name]) for name in checks if checks[name]}
    for name in (name for name, value in baselines.items() if value is None):
        raise UsageError(f"A relative limit needs baseline=, a budget.json that holds {name}.")

    def check(session: Session) -> Events:
        for name in checks:
            yield from budget.judge(session, name, baselines.get(name))

    return _assert(
        subject,
        inputs,
        {"kernels": kernels},
        check,
        budget=settings,
        serving=_convert({"contexts": contexts}, Serving),
    )
