"""The `reference` check against golden files, which `--trt-update` records."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.engine import references
from pytest_trt.engine.comparison import differences, on_all_kernels, require_none, standard
from pytest_trt.engine.dry_run import dry_run
from pytest_trt.engine.executor import Executor
from pytest_trt.engine.inputs import Feed, feeds
from pytest_trt.engine.session import Session
from pytest_trt.facts.events import Events, Note, Write
from pytest_trt.facts.expectations import OutputSettings
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.snapshot import Point
from pytest_trt.facts.text import count, dims, quote
from pytest_trt.files.arrays import Arrays, Expected, digest
from pytest_trt.files.golden import golden_path
from pytest_trt.rules.table import RULES


def check(session: Session, place: Path, points: Sequence[Point]) -> Events:
    """`place` is a folder, `folder/*.npz` or `folder/stem.npz`."""

    def compare(executor: Executor) -> Events:
        tolerances = []
        for feed, path, label in _cases(session, place, points):
            outputs, stored = feed.run(executor), _stored(feed, path, label)
            yield from references.compare(session, feed, outputs, stored, label)
            tolerances.append(references.describe_tolerance(session, stored))
        yield Note(f"{count(len(tolerances), 'golden file')}, {tolerances[-1]}")

    dry_run(session, lambda dry: _read_files(dry, place, points))
    if session.options.update:
        executors = Executor.for_all_kernels(session)
        for feed, path, label in _cases(session, place, points):
            yield from _record(executors, feed, path, label) if session.updates(path) else ()
    yield from on_all_kernels(session, compare)


def _cases(
    session: Session, place: Path, points: Sequence[Point]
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
                raise references.unusable(label(meant), f"{reason}. Rename it, or move it away")
        yield feed, path, label(path)


def _read_files(session: Session, place: Path, points: Sequence[Point]) -> None:
    """Require a file for each case, with the names and the shapes of the engine's outputs."""
    for feed, path, label in _cases(session, place, points):
        if session.options.update and not (path.exists() and _is_users_own(path, label)):
            continue
        stored = _stored(feed, path, label).outputs
        references.require_outputs(session, stored, label)
        for name, tensor in session.bindings().contract.outputs.items():
            compared = session.settings.outputs.get(name, OutputSettings()).compare
            if compared and not references.fits(stored[name].shape, tensor.shape):
                message = (
                    f"{quote(name)} is {dims(tensor.shape)}, "
                    f"and {quote(label)} has it as {dims(stored[name].shape)}."
                )
                remedy = "Correct the model's `reference`, or record it again with --trt-update."
                rule = RULES["reference-mismatch"]
                raise Blocked(rule.finding(message, tensor=name, remedy=remedy))


def _is_users_own(path: Path, label: str) -> bool:
    return references.read_expected(path, label).inputs is None


def _stored(feed: Feed, path: Path, label: str) -> Expected:
    if not path.exists():
        remedy = "Run pytest with --trt-update on an engine that you trust, and commit the files."
        raise Blocked(RULES["baseline-missing"].finding(f"There is no {label}.", remedy=remedy))
    stored = references.read_expected(path, label)
    if stored.inputs not in (None, digest(feed.arrays)):
        message = f"{quote(label)} holds the outputs of other inputs than those of {feed}."
        raise Blocked(RULES["baseline-outdated"].finding(message))
    return stored


def _record(executors: Sequence[Executor], feed: Feed, path: Path, label: str) -> Events:
    session, inputs = executors[0].session, digest(feed.arrays)
    stored = references.read_expected(path, label) if path.exists() else None
    if stored and stored.inputs is None:  # The user made it, and it is not ours to replace.
        return
    outputs, *others = (feed.run(executor) for executor in executors)
    changes: list[Finding] = []
    if stored and stored.inputs == inputs:
        for each in (outputs, *others):
            changes = changes or references.reference_mismatches(session, feed, each, stored, label)
        # What still matches stays as it is, or every update would move the reference a little.
        if not changes and stored.outputs.keys() == outputs.keys():
            return
    for specialized in others:
        require_none(_disagreement(session, feed, outputs, specialized, label))
    expected = Expected(outputs, inputs, standard(session).precision)
    yield Write(path, expected.dump(compress=True), tuple(changes))


def _disagreement(
    session: Session, feed: Feed, generic: Arrays, specialized: Arrays, label: str
) -> list[Finding]:
    found = differences(
        session,
        "reference-mismatch",
        specialized,
        generic,
        standard(session),
        feed=feed,
        subject="On TensorRT-RTX's specialized kernels, ",
        against="what its generic ones give",
    )
    remedy = (
        f"Either may be wrong, so {label} was not written. The ONNX model as `reference` shows "
        "which. If that much error is fine, set a tolerance in the model's `outputs`."
    )
    return [replace(f, remedy=remedy) if f.rule == "reference-mismatch" else f for f in found]
