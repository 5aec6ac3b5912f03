"""One run of the gate: the selected files, and the checks that each gets. No pytest here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pytest_trt.checks import BUILT_IN, Check
from pytest_trt.checks.own import adopt
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Rule
from pytest_trt.facts.text import quote
from pytest_trt.files.snapshots import FOLDER as FOLDER
from pytest_trt.gate.against.contract import ModelAtRef
from pytest_trt.gate.against.removed import REMOVED_MODELS
from pytest_trt.gate.jobs import plan_jobs
from pytest_trt.gate.saving import plan_saves
from pytest_trt.gate.scope import Scope, scopes_of
from pytest_trt.reports.formats import check_target
from pytest_trt.rules.policy import check_rule_ids
from pytest_trt.rules.table import RULES
from pytest_trt.selection.choice import select
from pytest_trt.selection.models import Model
from pytest_trt.session import ModelSession, targets
from pytest_trt.settings.monorepo import Projects
from pytest_trt.settings.options import Options
from pytest_trt.settings.project import Project

if TYPE_CHECKING:
    from pytest_trt.worker.reuse import Reuse


class Gate:
    """`project` is the working one. `additions` gives users' checks and rules for the projects."""

    def __init__(
        self,
        project: Project,
        options: Options,
        additions: Callable[[Sequence[Project]], tuple[Sequence[Check], Sequence[Rule]]],
    ) -> None:
        self.project, self.options = project, options
        self.projects = Projects(project)
        models = select(self.projects, options)
        _refuse_bad_options(options, models)
        self.scopes = scopes_of(self.projects, options, models)
        checks, rules = additions([scope.project for scope in self.scopes])
        checks = adopt(checks)
        self.rules = _rules(checks, rules)
        for scope in self.scopes:
            check_rule_ids(scope.project, self.rules)
        self.sessions: dict[str, ModelSession] = {}  # By the id of the model's file.
        self.reuse: Reuse | None = None
        self.disproved: set[ModelSession] = set()  # Their stored passes have been deleted.
        if options.reuse:
            from pytest_trt.worker import reuse

            # What an update records is to be seen in this very run.
            self.reuse = reuse.Reuse(may_reuse=not options.update)
        for model in models:
            base = self.scope_of(model).base
            at_ref = ModelAtRef(base, model.name) if base else None
            self.sessions[model.id] = ModelSession(
                model, options, self.sessions, at_ref, self.reuse
            )
        shipping = targets.to_save(self.sessions.values()) if options.save else []
        self.saves = plan_saves(options, [session.model for session in shipping])
        self.jobs = plan_jobs((*BUILT_IN, *checks, REMOVED_MODELS), self.scopes, self.sessions)

    def scope_of(self, model: Model) -> Scope:
        return next(scope for scope in self.scopes if scope.project is model.project)

    def close(self) -> None:
        for session in self.sessions.values():
            session.close()
        if self.reuse:
            self.reuse.store.close()


def _rules(checks: Sequence[Check], rules: Sequence[Rule]) -> dict[str, Rule]:
    """Return all rules by id, once the users' own are found to be sound."""
    known = dict(RULES)
    for rule in (*rules, *(rule for check in checks for rule in check.rules)):
        if not isinstance(rule, Rule) or rule.level not in ("error", "warning", "info"):
            raise UsageError(f"{rule!r} is not a Rule of level error, warning or info.")
        if known.setdefault(rule.id, rule) is not rule:
            raise UsageError(f"There already is a rule {quote(rule.id)}.")
    return known


def _refuse_bad_options(options: Options, models: Sequence[Model]) -> None:
    if not models:
        raise UsageError("No model is selected. Add --trt-engine=PATH, --trt-onnx=PATH or --trt.")
    if options.build and all(model.source != "onnx" for model in models):
        raise UsageError("--trt-build is for ONNX models, and only engines are selected.")
    if options.timeout is not None and not 0 < options.timeout <= 1e6:
        raise UsageError(f"--trt-timeout={options.timeout:g}: give up to 1000000 seconds.")
    if options.update and options.require_all:
        raise UsageError("--trt-require-all needs the snapshots compared: drop --trt-update.")
    if options.against == "":  # What an unset variable in a workflow gives.
        raise UsageError("--trt-against is empty. Give a git ref, such as origin/main.")
    for report in options.reports:
        if any(report == model.project.snapshot_path(model.snapshot_name) for model in models):
            raise UsageError(f"--trt-report={report} would overwrite a snapshot.")
        check_target(report, "--trt-report=")
