"""Findings about the project rather than a model: its waivers, its levels and stray snapshots."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Finding, Gap
from pytest_trt.facts.text import names, quote
from pytest_trt.files.snapshots import FOLDER
from pytest_trt.gate import Gate, without_a_file
from pytest_trt.rules.policy import concerns
from pytest_trt.rules.table import GROUPS, RULES
from pytest_trt.selection.patterns import expand
from pytest_trt.selection.sources import suffixes_of
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import Project, Waiver, find_table, line_of


def review(
    gate: Gate, findings: Sequence[Finding], finished: Mapping[str, bool]
) -> Iterator[Finding]:
    """`finished` says, by id, whether each planned check got to the end."""
    policy, base = gate.policy, gate.base
    for index, waiver in enumerate(policy.waivers):
        if base is not None and waiver not in base.settings.waivers:
            finding = policy.about(waiver, "waiver-added", f"is new since {base.ref.name}")
            yield _at(gate.project, finding, "waivers", index, "reason")
        if _could_have_applied(gate, waiver, finished) and not any(
            concerns(waiver, f) for f in findings
        ):
            finding = policy.about(waiver, "waiver-unused", "covers no finding")
            yield _at(gate.project, finding, "waivers", index, "reason")
    for rule, level in gate.project.settings.rules.items():
        if base is not None and policy.levels.get(rule) != level:
            message = f'{base.ref.name} does not set {rule} = "{level}".'
            (finding,) = policy.apply(None, [RULES["rule-level-ignored"].finding(message)])
            yield _at(gate.project, finding, "rules", rule)
    yield from policy.apply(None, map(RULES["settings-unused"].finding, _missed_settings(gate)))
    if stray := [path.name for path in _stray_snapshots(gate)]:
        folder = gate.project.label(gate.project.snapshots)
        message = f"This run does not check {names(stray, len(stray))} in {folder}."
        yield from policy.apply(None, [RULES["snapshot-obsolete"].finding(message)])


def _stray_snapshots(gate: Gate) -> list[Path]:
    owned = gate.names | gate.project.settings.models.keys()
    return sorted(path for path in gate.project.snapshots.glob("*.json") if path.stem not in owned)


def absent_models(gate: Gate) -> Iterator[Gap]:
    """A folder should hold all the models, and a failed build or download leaves an engine out."""
    folders = gate.options.folders
    if folders and gate.base is None and (stray := _stray_snapshots(gate)):
        yield Gap(FOLDER, without_a_file(path.stem for path in stray))
    for name, settings in gate.project.settings.models.items():
        if name in gate.names or not (pattern := settings.engine or settings.onnx):
            continue
        path = absolute(gate.project.root, pattern)
        inside = any(path.is_relative_to(f) or path.match(str(f)) for f in folders)
        suffixes = suffixes_of("engine" if settings.engine else "onnx")
        if inside and not expand(gate.project.root, pattern, suffixes):
            yield Gap(FOLDER, f"{quote(name)}, whose file {quote(pattern)} is not there")


def _missed_settings(gate: Gate) -> Iterator[str]:
    configured = gate.project.settings.models
    plain = [c.model for c in gate.sessions.values() if c.model.name not in configured]
    idle = [n for n, s in configured.items() if not (s.engine or s.onnx) and n not in gate.names]
    if plain and idle:
        bare = names(model.name for model in plain)
        yield f"The settings of {names(idle)} match no file, and {bare} has none."
    folders = {model.path.parent for model in plain if model.path.is_relative_to(gate.project.root)}
    for folder in sorted(folders):
        with contextlib.suppress(UsageError):
            if (found := find_table(folder)) and found[0] != gate.project.file:
                label = gate.project.label(found[0])
                yield f"{label} is not read, since pytest was started above it."


def _could_have_applied(gate: Gate, waiver: Waiver, finished: Mapping[str, bool]) -> bool:
    """Return whether the checks that a waiver is for have run, so that it can be called unused."""
    if waiver.model not in gate.names:
        # Under --trt, a name that is not selected is that of no model at all.
        known = waiver.model in gate.project.settings.models
        return gate.options.configured or not (
            known or gate.project.snapshot_path(waiver.model).exists()
        )
    suffix = "contract" if RULES.get(waiver.rule) in GROUPS["Contract"] else ""
    prefixes = tuple(
        f"{id}::{suffix}" for id, c in gate.sessions.items() if c.model.name == waiver.model
    )
    return all(done for id, done in finished.items() if id.startswith(prefixes))


def _at(project: Project, finding: Finding, *keys: str | int) -> Finding:
    if project.file is None:
        return finding
    return replace(finding, file=project.label(project.file), line=line_of(project.file, *keys))
