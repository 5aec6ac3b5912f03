"""The `reference` check against golden files, which `--trt-update` records."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.checks.outputs.comparison import (
    Comparison,
    describe,
    on_all_kernels,
    require_match,
    require_none,
    standard,
)
from pytest_trt.checks.outputs.expected import (
    envelopes_around,
    fits,
    read_expected,
    require_close,
    require_outputs,
    with_stored,
)
from pytest_trt.checks.outputs.golden_files import golden_path
from pytest_trt.checks.outputs.onnx_model import OnnxModel, unusable
from pytest_trt.facts.events import Events, Note, NotVerified, Write
from pytest_trt.facts.expectations import OutputSettings
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.precision import coarsest
from pytest_trt.facts.snapshot import Point
from pytest_trt.facts.text import count, dims, quote
from pytest_trt.files.arrays import Arrays, Expected, digest
from pytest_trt.rules.table import RULES
from pytest_trt.rules.tolerance.closeness import Standard
from pytest_trt.session import ModelSession
from pytest_trt.session.dry_run import dry_run, without_gpu
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import Feed, feeds

_CHANGED = (
    "Check the weights, the export and the precision. If the change is meant, run pytest with "
    "--trt-update on a GPU, and commit the files."
)


def check(session: ModelSession, place: Path, points: Sequence[Point]) -> Events:
    """`place` is a folder, `folder/*.npz` or `folder/stem.npz`."""

    def compare(executor: ModelExecutor) -> Events:
        passed = []
        for feed, path, label in _cases(session, place, points):
            outputs, stored = feed.run(executor), _stored(feed, path, label)
            comparison = with_stored(session, feed, stored, label)
            comparison = dataclasses.replace(comparison, remedy=_CHANGED)
            passed.append((yield from require_close(session, comparison, outputs)))
        yield Note(f"{count(len(passed), 'golden file')}, {describe(passed)}")

    dry_run(session, lambda dry: _read_files(dry, place, points))
    if (dry := without_gpu(session)) and (onnx := dry.own_onnx()):
        yield from _against_onnx(dry, OnnxModel(dry, onnx, dry.project.label(onnx)), place, points)
    if session.options.update:
        if dry:
            yield NotVerified("the golden files were not recorded, since that needs a GPU")
        executors = ModelExecutor.for_all_kernels(session)
        for feed, path, label in _cases(session, place, points):
            yield from _record(executors, feed, path, label) if session.updates(path) else ()
    yield from on_all_kernels(session, compare)


def _cases(
    session: ModelSession, place: Path, points: Sequence[Point]
) -> Iterator[tuple[Feed, Path, str]]:
    label = session.project.label
    for feed in feeds(session, points):
        path = golden_path(place, session.name, feed.name)
        # Recording beside a file of the user's own would put the engine's outputs in its place.
        for meant in (place, path.with_name(f"{Path(feed.name.removeprefix('sample-')).name}.npz")):
            if (
                not path.exists()
                and meant.is_file()
                and meant not in session.model.samples.values()
            ):
                reason = f"It would not be read: the outputs of {feed.name} go in {label(path)}"
                raise unusable(label(meant), f"{reason}. Rename it, or move it away")
        yield feed, path, label(path)


def _read_files(session: ModelSession, place: Path, points: Sequence[Point]) -> None:
    """Require a file for each case, with the names and the shapes of the engine's outputs."""
    for feed, path, label in _cases(session, place, points):
        if session.options.update and not (path.exists() and _is_users_own(path, label)):
            continue
        stored = _stored(feed, path, label).outputs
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


def _against_onnx(
    session: ModelSession, model: OnnxModel, place: Path, points: Sequence[Point]
) -> Events:
    """With no GPU, compare the files with what the engine's ONNX model gives on the CPU."""
    passed = 0
    try:
        for feed, path, label in _cases(session, place, points):
            if session.options.update and not _is_for(feed, path, label):
                continue
            stored, exact = _stored(feed, path, label), model.outputs(feed.arrays)
            declared = session.settings.precision
            precision = declared or coarsest((stored.precision, exact.precision)) or "FP32"
            source = "as declared" if declared else "from the golden file"
            # Only a file with envelopes comes from an engine whose precision was known.
            guessed = precision == "FP32" and not (declared or stored.envelopes)
            tolerance = Standard(precision, session.settings.outputs, source, guessed)
            measure = partial(envelopes_around, session, feed, stored)
            comparison = Comparison(
                "reference-mismatch",
                quote(label),
                feed,
                stored.outputs,
                tolerance,
                measure,
                _CHANGED,
            )
            subject = f"On the CPU, {quote(model.label)}'s "
            yield from require_match(session, comparison, exact.outputs, subject, ran=False)
            passed += 1
    except Blocked as blocked:
        if blocked.finding.rule not in ("reference-unusable", "hook-failed"):
            raise
        reason = blocked.finding.message.rpartition("\n")[2].removesuffix(".")
        yield NotVerified(f"the golden files against {quote(model.label)} on the CPU. {reason}")
    else:
        matched = f"{quote(model.label)} matched {count(passed, 'golden file')} on the CPU"
        yield Note(matched)
        if passed:
            yield NotVerified(f"the engine's own outputs, though {matched}")


def _is_for(feed: Feed, path: Path, label: str) -> bool:
    inputs = (None, digest(feed.arrays))
    return path.exists() and read_expected(path, label).inputs in inputs


def _is_users_own(path: Path, label: str) -> bool:
    return read_expected(path, label).inputs is None


def _stored(feed: Feed, path: Path, label: str) -> Expected:
    if not path.exists():
        remedy = "On a GPU, run --trt-update with an engine that you trust. Commit the files."
        raise Blocked(RULES["baseline-missing"].finding(f"There is no {label}.", remedy=remedy))
    stored = read_expected(path, label)
    if stored.inputs not in (None, digest(feed.arrays)):
        message = f"{quote(label)} holds the outputs of other inputs than those of {feed}."
        raise Blocked(RULES["baseline-outdated"].finding(message))
    return stored


def _record(executors: Sequence[ModelExecutor], feed: Feed, path: Path, label: str) -> Events:
    session, inputs = executors[0].session, digest(feed.arrays)
    stored = read_expected(path, label) if path.exists() else None
    if stored and stored.inputs is None:  # The user made it, and it is not ours to replace.
        return
    outputs, *others = (feed.run(executor) for executor in executors)
    changes: list[Finding] = []
    kept = None
    if stored and stored.inputs == inputs:
        comparison = with_stored(session, feed, stored, label)
        for each in (outputs, *others):
            changes = changes or comparison.of(each).findings
        # What still matches stays as it is, or every update would move the reference a little.
        kept = stored if not changes and stored.outputs.keys() == outputs.keys() else None
    tolerance = standard(session)
    expected = kept or Expected(outputs, inputs, tolerance.precision)
    if expected.precision and not (expected.envelopes or tolerance.guessed):
        envelopes = envelopes_around(session, feed, expected, expected.precision)
        expected = dataclasses.replace(expected, envelopes=envelopes)
    if kept and kept.envelopes is expected.envelopes:
        return
    for specialized in () if kept else others:
        require_none(_disagreement(session, feed, expected, specialized, label))
    yield Write(path, expected.dump(), tuple(changes))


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
