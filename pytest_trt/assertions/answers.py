"""Assertions about an engine's answers and costs. Each takes `trt_engine` or `trt_context`.

`inputs` are `{name: array}`. Without them, values are generated as for the built-in checks.
"""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import pytest

from pytest_trt import models
from pytest_trt.capture import Capture
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.costs import Costs, Measured, Measurement
from pytest_trt.facts.demands import Budget, OutputSettings, Sweep
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.precision import PRECISIONS, Precision, coarsest, precision_of
from pytest_trt.facts.requests import Kernels, check_kernels
from pytest_trt.facts.text import nearest, quote
from pytest_trt.files.arrays import Expected
from pytest_trt.files.gpu_lock import gpu_lock
from pytest_trt.files.records import read_costs
from pytest_trt.reports.text import render_findings
from pytest_trt.rules.budget import undecided
from pytest_trt.rules.closeness import Standard, mismatches, uncompared
from pytest_trt.runtime import cuda
from pytest_trt.runtime import inputs as checked
from pytest_trt.runtime.engine import Context, Engine
from pytest_trt.runtime.measure import measure
from pytest_trt.runtime.trial import Driver
from pytest_trt.settings import Project, Settings
from pytest_trt.trials.batch import check_batches
from pytest_trt.trials.budgets import CHECKS, Meter
from pytest_trt.trials.feeds import Arrays, Feed, Feeder
from pytest_trt.trials.references import Computed, FromEngine, FromOnnx, compare, unusable
from pytest_trt.trials.repeat import check_repeatability
from pytest_trt.trials.rig import Faulty, Outcome, Rig
from pytest_trt.trials.sweep import Sweeper

__tracebackhide__ = True

Subject = Engine | Context
Inputs = Mapping[str, Any] | None
StrPath = str | os.PathLike[str]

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


def _demands(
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
        raise UsageError(f"precision={stated!r} is none. {nearest(str(stated), PRECISIONS)}")
    settings = {name: _convert(own.get(name, shared), OutputSettings) for name in known}
    return precision_of(str(stated)), settings


def _fail(findings: Sequence[Finding]) -> None:
    if findings:
        raise AssertionError(render_findings(findings)) from None


def _engine(subject: Subject) -> Engine:
    engine = subject.engine if isinstance(subject, Context) else subject
    if not isinstance(engine, Engine):
        raise TypeError(f"This needs trt_engine or trt_context, not a {type(subject).__name__}.")
    return engine


def _assert(
    subject: Subject,
    inputs: Inputs,
    options: Mapping[str, Any],
    trial: Callable[[Rig], Outcome],
    *,
    once: bool = False,
) -> None:
    engine, context = _engine(subject), subject if isinstance(subject, Context) else None
    if not isinstance(inputs, Mapping | None):
        raise TypeError('Inputs go by name, as in {"images": batch}.')
    bindings = engine.bindings
    tolerances = dict(options)
    kernels = tolerances.pop("kernels", None)
    check_kernels(kernels)
    precision, outputs = _demands([tensor.name for tensor in bindings.outputs], tolerances)
    given = dict(inputs or {})
    for name, array in given.items():
        checked.check_type(checked.input_named(bindings, name), array)
    feeder = Feeder(bindings, {"inputs": lambda: given} if given else {})
    profile = context.profile if context else 0
    with contextlib.closing(Driver(engine, context)) as driver:
        rig = Rig(driver, feeder, engine.stripped, outputs, precision, engine.built, kernels)
        try:
            outcome = trial(rig) if once else rig.on_all_kernels(lambda: trial(rig))
        except Faulty as fault:
            outcome = Outcome(fault.findings)
        except Blocked as blocked:
            outcome = Outcome([blocked.finding])
    _fail(outcome.findings)
    if context is not None:
        context.select_profile(profile)
    _warn([f"anything, since {outcome.note}"] if outcome.needless else outcome.gaps, 4)


def _warn(gaps: Sequence[str], depth: int) -> None:
    for gap in gaps:
        warnings.warn(pytest.PytestWarning(f"Not verified: {gap}"), stacklevel=depth)


def _cases(rig: Rig) -> Iterator[Feed]:
    return rig.feeder.cases(()) if rig.feeder.samples else rig.feeder.cases()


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
    declared, outputs = _demands(list(expected), options)
    types = (_ARRAY_PRECISIONS.get(a.dtype.name) for a in (*ours.values(), *theirs.values()))
    source = "as declared" if declared else "from the arrays' types"
    standard = Standard(declared or coarsest(types) or "FP32", outputs, source)
    blocks = [
        "\n  ".join((f"{quote(m.name)} differs from what is expected{m.summary}.", *m.details))
        for m in mismatches(ours, theirs, standard)
    ]
    if blocks:
        raise AssertionError("\n".join(blocks))
    _warn(uncompared(outputs), 3)


def assert_matches_reference(
    subject: Subject, reference: StrPath, inputs: Inputs = None, **options: Any
) -> None:
    """Assert that the outputs match an ONNX model's, another plan's, or an .npz file's.

    >>> assert_matches_reference(trt_engine, "detector.onnx", {"images": batch}, top_k=5)
    """
    path, label = Path(reference), os.fspath(reference)
    if path.suffix.lower() == ".npz" and inputs is None:
        raise UsageError("An .npz file holds the outputs of certain inputs. Pass those too.")

    def trial(rig: Rig) -> Outcome:
        computed: Computed
        if path.suffix.lower() == ".npz":
            try:
                expected = Expected.read(path)
            except ValueError as error:
                raise unusable(label, f"It cannot be read: {error}") from None
            feed = next(_cases(rig))
            return compare(rig, feed, rig.run(feed), expected, label)
        if path.suffix.lower() == ".onnx":
            computed = FromOnnx(path, label)
        else:
            engine = _engine(subject)
            overrides = models.Overrides(None, engine.host.plugins, engine.allow_host_code)
            model = models.single(Project(path.parent, None, Settings()), path, "engine", overrides)
            computed = FromEngine(Capture(model), label, rig)
        with contextlib.closing(computed):
            return computed.check(rig, _cases(rig))

    _assert(subject, inputs, options, trial)


def assert_batch_consistent(
    subject: Subject, inputs: Inputs = None, *, batched: Sequence[str] = (), **options: Any
) -> None:
    """Assert that each row of a batch equals that sample alone, at every opt and max batch.

    >>> assert_batch_consistent(trt_engine, {"images": two_or_more})
    """
    named = [batched] if isinstance(batched, str) else batched
    _assert(subject, inputs, options, lambda rig: check_batches(rig, named))


def assert_repeatable(
    subject: Subject, inputs: Inputs = None, *, close: bool = False, **options: Any
) -> None:
    """Assert that the same inputs give equal outputs after other shapes and profiles have run.

    >>> assert_repeatable(trt_engine)
    """
    tolerant = close or any(key in options for key in ("absolute", "relative", "cosine", "top_k"))

    def trial(rig: Rig) -> Outcome:
        return check_repeatability(rig, next(_cases(rig)) if inputs else None, close=tolerant)

    _assert(subject, inputs, options, trial)


def assert_stays_in_bounds(subject: Subject, inputs: Inputs = None, **options: Any) -> None:
    """Assert that the engine writes nothing before or past any input's or output's buffer.

    >>> assert_stays_in_bounds(trt_engine)
    """

    def trial(rig: Rig) -> Outcome:
        for feed in _cases(rig):
            rig.run(feed, guard=True)
        return Outcome()

    _assert(subject, inputs, options, trial)


def assert_sweep(
    subject: Subject,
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

    def trial(rig: Rig) -> Outcome:
        sweeper = Sweeper(rig, lambda failed: f"Replay it with replay={failed!r}.", guard=True)
        if replay is not None:
            return sweeper.only({name: tuple(sizes) for name, sizes in replay.items()})
        return sweeper.sweep(settings)

    _assert(subject, inputs, options, trial)


def assert_within_budget(
    subject: Subject,
    inputs: Inputs = None,
    *,
    baseline: StrPath | None = None,
    kernels: Kernels | None = None,
    **limits: Any,
) -> list[Measurement]:
    """Assert limits as the `budget` key takes them, and return what was measured.

    >>> assert_within_budget(trt_engine, file_size="120MiB", latency_p50="3ms")
    """
    budget = _convert(limits, Budget)
    try:
        checks = budget.checks()
    except ValueError as error:
        raise UsageError(str(error)) from None
    stored = Costs(1) if baseline is None else read_costs(Path(baseline), os.fspath(baseline))
    if not checks:
        raise UsageError('assert_within_budget() needs a limit, such as latency_p50="3ms".')
    for name in (n for n in checks if checks[n] and getattr(stored, CHECKS[n]) is None):
        raise UsageError(f"A relative limit needs baseline=, a budget.json that holds {name}.")
    figures: list[Measurement] = []

    def trial(rig: Rig) -> Outcome:
        engine = _engine(subject)

        def fresh() -> Measured:
            profiles = range(engine.bindings.profile_count)
            feeds: list[Arrays] = [rig.feeder.point(profile, "opt").arrays for profile in profiles]
            with gpu_lock(cuda.device_uuid()).hold(alone=True):
                return measure(engine.reload, feeds, kernels, timed="latency" in checks)

        def size() -> int:
            return engine.path.stat().st_size

        meter = Meter(engine.path.name, budget, size, lambda: rig.driver.precisions().layers, fresh)
        verdicts = [meter.check(name, stored if checks[name] else Costs(1)) for name in checks]
        figures.extend(figure for verdict in verdicts for figure in verdict.figures)
        gaps = [gap for verdict in verdicts for gap in verdict.gaps] + undecided(figures)
        return Outcome([f for verdict in verdicts for f in verdict.findings], gaps)

    _assert(subject, inputs, {"kernels": kernels}, trial, once=True)
    return figures
