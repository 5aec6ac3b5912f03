"""Findings about the project rather than a model: its settings, waivers and stored files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from pytest_trt.checks import CONTRACT, LINKS
from pytest_trt.facts.events import Events
from pytest_trt.facts.findings import Finding, Gap
from pytest_trt.facts.text import names
from pytest_trt.files.snapshots import FOLDER
from pytest_trt.gate import Gate
from pytest_trt.gate.against.weakening import review_settings
from pytest_trt.gate.jobs import Job
from pytest_trt.gate.lost import lost_models, stray_snapshots
from pytest_trt.gate.scope import Scope
from pytest_trt.rules.policy import at_setting
from pytest_trt.rules.table import GROUPS, RULES
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import Waiver

_NEED_A_REF = ("gate-weakened", "baseline-changed", "served-contract-changed")


def review(
    gate: Gate, findings: Sequence[Finding], finished: Mapping[Job, bool]
) -> tuple[list[Finding], list[Gap]]:
    """`finished` says whether each planned check got to the end.

    This is no pytest item, since it has to see what every update wrote, on any xdist worker.
    """
    found, gaps = list[Finding](), list[Gap]()
    for scope in gate.scopes:
        outcome = scope.evaluator.evaluate(partial(_events, gate, scope))
        found += outcome.findings
        found += _waivers(scope, [*findings, *outcome.findings], finished)
        folder = scope.project.label(scope.project.root / FOLDER)
        gaps += (Gap(folder, reason) for reason in outcome.gaps)
    return found, gaps


def _events(gate: Gate, scope: Scope) -> Events:
    project, base = scope.project, scope.base
    if base is not None:
        yield from review_settings(scope, base, gate.rules)
    yield from map(RULES["settings-unused"].finding, _missed_settings(gate, scope))
    stray = stray_snapshots(scope, {session.snapshot_path for session in gate.sessions.values()})
    yield from lost_models(scope, [path.stem for path in stray])
    if stray and (scope.models or scope.folders):
        files, folder = [path.name for path in stray], project.label(project.snapshots)
        message = f"This run does not check {names(files, len(files))} in {folder}."
        yield RULES["snapshot-obsolete"].finding(message)


def _waivers(
    scope: Scope, findings: Sequence[Finding], finished: Mapping[Job, bool]
) -> Iterator[Finding]:
    policy, base = scope.policy, scope.base
    for index, waiver in enumerate(policy.waivers):
        if base is not None and waiver not in (policy.merged or ()):
            finding = policy.about(waiver, "waiver-added", f"is new since {base.ref.name}")
            yield at_setting(scope.project, finding, "waivers", index, "reason")
        if _could_have_applied(scope, waiver, finished) and not any(
            policy.covers(waiver, finding) for finding in findings
        ):
            finding = policy.about(waiver, "waiver-unused", "covers no finding")
            yield at_setting(scope.project, finding, "waivers", index, "reason")


def _missed_settings(gate: Gate, scope: Scope) -> Iterator[str]:
    project, configured = scope.project, scope.project.settings.models
    plain = [model.name for model in scope.models if model.name not in configured]
    idle = [n for n, s in configured.items() if not s.pattern and n not in scope.names]
    if plain and idle:
        yield f"The settings of {names(idle)} match no file, and {names(plain)} has none."
    for model in scope.models:
        other = gate.projects.nearest(model.path.parent)
        if other is project and (theirs := gate.project.settings.models.get(model.name)):
            meant = absolute(gate.project.root, theirs.pattern or model.path)
            other = gate.project if model.path.is_relative_to(meant) else other
        if other is not project and other.file and project.file:
            files = project.label(other.file), project.label(project.file)
            yield f"{files[0]} does not apply to {model.id}, which {files[1]} configures."


def _could_have_applied(scope: Scope, waiver: Waiver, finished: Mapping[Job, bool]) -> bool:
    """Return whether the checks that a waiver is for have run, so that it can be called unused."""
    if waiver.model is None or waiver.rule in _NEED_A_REF:
        return scope.base is not None
    jobs = [j for j in finished if j.subject.scope is scope and j.subject.name == waiver.model]
    if waiver.model in scope.project.settings.pipelines and waiver.model not in scope.names:
        return any(finished[job] for job in jobs if job.check is LINKS)
    if waiver.model not in scope.names:
        # Under --trt, a name that is not selected is that of no model at all.
        known = waiver.model in scope.project.settings.models
        return scope.options.configured or not (
            known or scope.project.snapshot_path(waiver.model).exists()
        )
    of_the_contract = RULES.get(waiver.rule) in GROUPS["Contract"]
    return all(
        finished[j] for j in jobs if j.session and (j.check is CONTRACT or not of_the_contract)
    )
