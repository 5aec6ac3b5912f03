"""The `reference` check against golden files, which `--trt-update` records."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.checks.recording import record, records
from pytest_trt.checks.result import Result
from pytest_trt.checks.run import Run
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.text import count, quote
from pytest_trt.files.arrays import Expected, digest
from pytest_trt.models import Model
from pytest_trt.rules.table import RULES
from pytest_trt.trials.feeds import Arrays, Feed
from pytest_trt.trials.references import compare, unusable
from pytest_trt.trials.rig import Outcome, Rig


def _path(place: Path, model: str, case: str) -> Path:
    """Return a case's file, where `place` is a folder, `folder/*.npz` or `folder/stem.npz`."""
    name = f"{model}-{case.replace('/', '-')}"
    if place.suffix.lower() != ".npz":
        return place / f"{name}.npz"
    if "*" in place.name:
        return place.with_name(place.name.replace("*", name, 1))
    return place.with_stem(f"{place.stem}{name.removeprefix(model)}")


def check_golden(
    run: Run, model: Model, place: Path, rig: Rig, feeds: Iterable[Feed], result: Result
) -> Outcome:
    gaps: list[str] = []
    cases = 0
    for cases, feed in enumerate(feeds, 1):  # noqa: B007
        path = _path(place, model.name, feed.name)
        _refuse_misnamed(run, model, place, path, feed)
        outcome = _case(run, model, path, rig, feed, result)
        gaps += outcome.gaps
        if outcome.findings:
            return outcome
    if not cases:
        raise unusable(run.label(place), "With no `points`, it needs `samples`")
    return Outcome([], gaps, f"{count(cases, 'golden file')}, {outcome.note or 'recorded'}")


def _case(run: Run, model: Model, path: Path, rig: Rig, feed: Feed, result: Result) -> Outcome:
    label, outputs, inputs = run.label(path), rig.run(feed), digest(feed.arrays)
    try:
        stored = Expected.read(path) if path.exists() else None
    except ValueError as error:
        raise unusable(label, f"It cannot be read: {error}") from None
    if stored is None:
        remedy = "Run pytest with --trt-update on an engine that you trust, and commit the files."
        obstacle = RULES["baseline-missing"].finding(f"There is no {label}.", remedy=remedy)
    elif stored.inputs not in (None, inputs):
        message = f"{quote(label)} holds the outputs of other inputs than those of {feed}."
        obstacle = RULES["baseline-outdated"].finding(message)
    else:
        obstacle, outcome = None, compare(rig, feed, outputs, stored, label)
    users_own = stored is not None and stored.inputs is None  # The truth, not our recording of it.
    if users_own or rig.second_pass or not records(run, model, path):
        if obstacle is not None:
            raise Blocked(obstacle)
        return outcome
    other = rig.on_other_kernels(lambda: rig.run(feed))
    changes = [] if obstacle else outcome.findings
    if obstacle is None and stored and other is not None:
        changes = changes or compare(rig, feed, other, stored, label).findings
    # What still matches stays as it is, or every update would move the reference a little.
    if obstacle is None and not changes and stored and stored.outputs.keys() == outputs.keys():
        return outcome
    if other is not None and (split := _disagreement(rig, feed, outputs, other, label)):
        return Outcome(split)
    data = Expected(outputs, inputs, rig.standard().precision).dump(compress=True)
    record(run, model, result, path, data, changes)
    return Outcome()


def _disagreement(
    rig: Rig, feed: Feed, generic: Arrays, specialized: Arrays, label: str
) -> list[Finding]:
    found = rig.judge(
        "reference-mismatch",
        specialized,
        generic,
        rig.standard(),
        subject=lambda name: f"On TensorRT-RTX's specialized kernels, {quote(name)}",
        against="what its generic ones give",
        feed=feed,
    )
    remedy = (
        f"Either may be wrong, so {label} was not written. The ONNX model as `reference` shows "
        "which. If that much error is fine, set a tolerance in the model's `outputs`."
    )
    return [replace(f, remedy=remedy) if f.rule == "reference-mismatch" else f for f in found]


def _refuse_misnamed(run: Run, model: Model, place: Path, path: Path, feed: Feed) -> None:
    """Recording beside a file of the user's own would put the engine's word in place of theirs."""
    for meant in (place, path.with_name(f"{Path(feed.name.removeprefix('sample-')).name}.npz")):
        if not path.exists() and meant.is_file() and meant not in model.samples:
            reason = f"It would not be read: the outputs of {feed.name} go in {run.label(path)}"
            raise unusable(run.label(meant), f"{reason}. Rename it, or move it away")
