"""Findings about the project rather than a model: its waivers, its levels and stray snapshots."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.checks.run import Run
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Finding, Gap
from pytest_trt.facts.text import names, quote
from pytest_trt.files.snapshots import FOLDER
from pytest_trt.models import SUFFIXES, expand
from pytest_trt.rules.policy import concerns
from pytest_trt.rules.table import GROUPS, RULES
from pytest_trt.settings import Waiver, find_table


def review(
    run: Run, findings: Sequence[Finding], finished: Mapping[str, bool]
) -> Iterator[Finding]:
    """`finished` says, by id, whether each planned check got to the end."""
    policy, baseline = run.policy, run.baseline
    for index, waiver in enumerate(policy.waivers):
        if baseline is not None and waiver not in baseline.settings.waivers:
            finding = policy.about(waiver, "waiver-added", f"is new since {baseline.ref.name}")
            yield _in_configuration(run, finding, r"\breason\s*=", index)
        if _could_have_applied(run, waiver, finished) and not any(
            concerns(waiver, f) for f in findings
        ):
            finding = policy.about(waiver, "waiver-unused", "covers no finding")
            yield _in_configuration(run, finding, r"\breason\s*=", index)
    for rule, level in run.project.settings.rules.items():
        if baseline is not None and policy.levels.get(rule) != level:
            message = f'{baseline.ref.name} does not set {rule} = "{level}".'
            (finding,) = policy.apply(None, [RULES["rule-level-ignored"].finding(message)])
            yield _in_configuration(run, finding, re.escape(rule), 0)
    yield from policy.apply(None, map(RULES["settings-unused"].finding, _missed_settings(run)))
    if stray := [path.name for path in _stray_snapshots(run)]:
        folder = run.label(run.snapshot_folder)
        message = f"This run does not check {names(stray, len(stray))} in {folder}."
        yield from policy.apply(None, [RULES["snapshot-obsolete"].finding(message)])


def _stray_snapshots(run: Run) -> list[Path]:
    owned = run.names | run.project.settings.models.keys()
    return sorted(path for path in run.snapshot_folder.glob("*.json") if path.stem not in owned)


def without_a_file(models: Iterable[str]) -> str:
    return f"{names(models)}, for which no file is selected or configured"


def absent_models(run: Run) -> Iterator[Gap]:
    """A folder claims to hold a fleet, and a failed build or download leaves an engine out."""
    folders = run.folders
    if folders and run.baseline is None and (stray := _stray_snapshots(run)):
        yield Gap(FOLDER, without_a_file(path.stem for path in stray))
    for name, settings in run.project.settings.models.items():
        if name in run.names or not (pattern := settings.engine or settings.onnx):
            continue
        path = Path(os.path.abspath(run.project.root / pattern))
        inside = any(path.is_relative_to(f) or path.match(str(f)) for f in folders)
        suffixes = SUFFIXES["engine" if settings.engine else "onnx"]
        if inside and not expand(run.project.root, pattern, suffixes):
            yield Gap(FOLDER, f"{quote(name)}, whose file {quote(pattern)} is not there")


def _missed_settings(run: Run) -> Iterator[str]:
    configured = run.project.settings.models
    plain = [c.model for c in run.captures.values() if c.model.name not in configured]
    idle = [n for n, s in configured.items() if not (s.engine or s.onnx) and n not in run.names]
    if plain and idle:
        bare = names(model.name for model in plain)
        yield f"The settings of {names(idle)} match no file, and {bare} has none."
    folders = {model.path.parent for model in plain if model.path.is_relative_to(run.project.root)}
    for folder in sorted(folders):
        with contextlib.suppress(UsageError):
            if (found := find_table(folder)) and found[0] != run.project.file:
                yield f"{run.label(found[0])} is not read, since pytest was started above it."


def _could_have_applied(run: Run, waiver: Waiver, finished: Mapping[str, bool]) -> bool:
    """Return whether the checks that a waiver is for have run, so that it can be called unused."""
    if waiver.model not in run.names:
        # Under --trt, a name that is not selected is that of no model at all.
        known = waiver.model in run.project.settings.models
        return bool(run.config.option.trt) or not (
            known or run.snapshot_path(waiver.model).exists()
        )
    suffix = "contract" if RULES.get(waiver.rule) in GROUPS["Contract"] else ""
    prefixes = tuple(
        f"{id}::{suffix}" for id, c in run.captures.items() if c.model.name == waiver.model
    )
    return all(done for id, done in finished.items() if id.startswith(prefixes))


def _in_configuration(run: Run, finding: Finding, pattern: str, occurrence: int) -> Finding:
    """Return the finding with the line on which `pattern` stands for the n-th time."""
    if run.project.file is None:
        return finding
    lines = enumerate(run.project.file.read_bytes().split(b"\n"), 1)
    places = [
        n for n, line in lines for _ in re.finditer(pattern.encode(), line.partition(b"#")[0])
    ]
    line = places[occurrence] if occurrence < len(places) else 1
    return replace(finding, file=run.label(run.project.file), line=line)
