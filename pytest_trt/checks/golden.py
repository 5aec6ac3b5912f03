"""The `reference` check against golden files, which `--trt-update` records."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from pytest_trt.checks.recording import record, records
from pytest_trt.checks.result import Result
from pytest_trt.checks.run import Run
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.text import count, quote
from pytest_trt.files.arrays import Expected, digest
from pytest_trt.models import Model
from pytest_trt.rules.table import RULES
from pytest_trt.trials.feeds import Feed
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
        outcome = _case(run, model, _path(place, model.name, feed.name), rig, feed, result)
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
    # What still matches stays as it is, or every update would move the reference a little.
    if (
        obstacle is None
        and not outcome.findings
        and stored
        and stored.outputs.keys() == outputs.keys()
    ):
        return outcome
    data = Expected(outputs, inputs, rig.standard().precision).dump(compress=True)
    record(run, model, result, path, data, () if obstacle else outcome.findings)
    return Outcome()
