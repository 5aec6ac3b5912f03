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
from pytest_trt.gate.lost import (
    former_targets,
    idle_settings,
    is_expected,
    lost_models,
    stray_snapshots,
)
from pytest_trt.gate.scope import Scope
from pytest_trt.gate.unused import matching_no_file, of_other_projects
from pytest_trt.rules.policy import at_setting
from pytest_trt.rules.table import GROUPS, RULES
from pytest_trt.settings.project import Waiver, whole_name

_NEED_A_REF = ("gate-weakened", "baseline-changed", "served-contract-changed", "native-code-added")
# By a model's or a pipeline's name: its jobs, and whether each got to the end.
_Jobs = dict[str | None, dict[Job, bool]]


def review(
    gate: Gate, findings: Sequence[Finding], finished: Mapping[Job, bool]
) -> tuple[list[Finding], list[Gap]]:
    """`finished` says whether each planned check got to the end.

    This is no pytest item, since it has to see what every update wrote, on any xdist worker.
    """
    found, gaps = list[Finding](), list[Gap]()
    jobs: dict[Scope, _Jobs] = {scope: {} for scope in gate.scopes}
    for job, done in finished.items():
        jobs[job.subject.scope].setdefault(job.subject.name, {})[job] = done
    for scope in gate.scopes:
        outcome = scope.evaluator.evaluate(partial(_events, gate, scope))
        found += outcome.findings
        found += _waivers(scope, [*findings, *outcome.findings], jobs[scope])
        folder = scope.project.label(scope.project.root / FOLDER)
        gaps += (Gap(folder, reason) for reason in outcome.gaps)
    return found, gaps


def _events(gate: Gate, scope: Scope) -> Events:
    project, base = scope.project, scope.base
    if base is not None:
        yield from review_settings(scope, base, gate.rules)
    yield from of_other_projects(gate, scope)
    stray = stray_snapshots(scope, {session.snapshot_path for session in gate.sessions.values()})
    stems = [path.stem for path in project.snapshots.glob("*.json")]
    stored = {*stems, *map(whole_name, stems)}
    # Where another project has taken the file, `of_other_projects` says so.
    taken = {name for other in gate.scopes for name in other.wholes} if not project.top else set()
    idle = [name for name in idle_settings(scope) if name not in taken]
    lost = {name for name in idle if name in stored and is_expected(scope, name)}
    yield from lost_models(scope, [path.stem for path in stray], sorted(lost))
    yield from matching_no_file(scope, (name for name in idle if name not in lost), stored)
    stray += former_targets(scope)
    if stray and (scope.models or scope.folders):
        files, folder = [path.name for path in stray], project.label(project.snapshots)
        message = f"This run does not check {names(files, len(files))} in {folder}."
        yield RULES["snapshot-obsolete"].finding(message)


def _waivers(scope: Scope, findings: Sequence[Finding], jobs: _Jobs) -> Iterator[Finding]:
    policy, base = scope.policy, scope.base
    used = policy.used(findings) if policy.waivers else set()
    for index, waiver in enumerate(policy.waivers):
        if base is not None and waiver not in (policy.merged or ()):
            finding = policy.about(waiver, "waiver-added", f"is new since {base.ref.name}")
            yield at_setting(scope.project, finding, "waivers", index, "reason")
        if waiver not in used and _could_have_applied(scope, waiver, jobs.get(waiver.model, {})):
            finding = policy.about(waiver, "waiver-unused", "covers no finding")
            yield at_setting(scope.project, finding, "waivers", index, "reason")


def _could_have_applied(scope: Scope, waiver: Waiver, finished: Mapping[Job, bool]) -> bool:
    """Return whether the checks that a waiver is for have run, so that it can be called unused."""
    if RULES.get(waiver.rule) in GROUPS["Upgrades"]:  # Only `pytest-trt upgrade` has these.
        return False
    if waiver.model is None or waiver.rule in _NEED_A_REF:
        return scope.base is not None
    if waiver.model in scope.project.settings.pipelines and waiver.model not in scope.names:
        return any(done for job, done in finished.items() if job.check is LINKS)
    if waiver.model not in scope.names:
        # Under --trt, a name that is not selected is that of no model at all.
        known = waiver.model in scope.project.settings.models
        return scope.options.configured or not (
            known or scope.project.snapshot_path(waiver.model).exists()
        )
    of_the_contract = RULES.get(waiver.rule) in GROUPS["Contract"]
    return all(
        done
        for j, done in finished.items()
        if j.session and (j.check is CONTRACT or not of_the_contract)
    )
