"""One run of the gate: the selected files, and the checks that each gets. No pytest here."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pytest_trt.checks import BUILT_IN, Check
from pytest_trt.checks.triton import for_another_gpu
from pytest_trt.engine.hooks import users_code
from pytest_trt.engine.session import Session
from pytest_trt.evaluate import Evaluator
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.events import Event, Events, NotVerified, Skipped
from pytest_trt.facts.findings import Rule
from pytest_trt.facts.text import names, quote
from pytest_trt.files.snapshots import FOLDER
from pytest_trt.gate.saving import save_paths
from pytest_trt.reports.formats import check_target
from pytest_trt.rules.policy import Policy, check_rule_ids
from pytest_trt.rules.table import RULES
from pytest_trt.selection.base_ref import BaseRef
from pytest_trt.selection.models import Model, select
from pytest_trt.settings.options import Options
from pytest_trt.settings.project import Project


@dataclass(frozen=True)
class Job:
    """One case of one check on one file. Only the search for removed models has no session."""

    file: str
    name: str
    session: Session | None
    events: Callable[[], Iterable[Event]]

    @property
    def id(self) -> str:
        return f"{self.file}::{self.name}"


class Gate:
    """`checks` and `rules` are those of users and other plugins."""

    def __init__(
        self, project: Project, options: Options, checks: Sequence[Check], rules: Sequence[Rule]
    ) -> None:
        self.project, self.options = project, options
        check_rule_ids(project, _rule_ids(checks, rules))
        models = select(project, options)
        _refuse_bad_options(project, options, models)
        self.base = BaseRef(options.against, options.start, project) if options.against else None
        self.policy = Policy((self.base or project).settings.rules, project.settings.waivers)
        self.evaluator = Evaluator(self.policy, project.label, gpu_optional=options.gpu_optional)
        self.names = {model.name for model in models}
        self.save_paths = save_paths(options, models)
        self.sessions: dict[str, Session] = {}  # By the id of the model's file.
        for model in models:
            self.sessions[model.id] = Session(model, project, options, self.sessions, self.base)
        self.jobs = [
            job
            for session in self.sessions.values()
            for check in (*BUILT_IN, *checks)
            for job in _jobs(check, session)
        ]
        if self.base is not None:
            removed = partial(self._removed_models, self.base)
            self.jobs.append(Job(FOLDER, "removed-models", None, removed))

    def _removed_models(self, base: BaseRef) -> Events:
        gone, unclaimed = base.removed(self.names)
        if self.options.folders and unclaimed:
            # A folder should hold all the models. With a new one in it, this looks like a rename.
            if new := sorted(filter(base.is_new, self.names)):
                reason = f"No selected file has this name, and {names(new)} is new."
                gone |= dict.fromkeys(unclaimed, reason)
            else:
                yield NotVerified(without_a_file(unclaimed))
        for model, reason in gone.items():
            yield from Policy().apply(model, [RULES["model-removed"].finding(reason)])

    def close(self) -> None:
        for session in self.sessions.values():
            session.close()


def without_a_file(models: Iterable[str]) -> str:
    return f"{names(models)}, for which no file is selected or configured"


def _jobs(check: Check, session: Session) -> Iterator[Job]:
    def events(*case: object) -> Events:
        if check.name != "file" and (reason := for_another_gpu(session)):
            yield Skipped(reason)
        elif check in BUILT_IN:
            yield from check.run(session, *case)
        else:
            with users_code(f"The check {check.name}"):
                given: Any = check.run(session, *case)
                if given is not None and (yield from given) is not None:
                    raise TypeError("it both yields and returns. Yield every finding.")

    if session.model.absent and check.name != "triton":
        return
    with users_code(f"For {session.model.id}, the check {check.name}"):
        if not check.applies(session):
            return
        cases = None if check.cases is None else list(check.cases(session))
    if cases and len(set(map(str, cases))) < len(cases):
        raise UsageError(f"{session.model.id}: two cases of the check {check.name} have one name.")
    if cases is None:
        yield Job(session.model.id, check.name, session, events)
    for case in cases or ():
        yield Job(session.model.id, f"{check.name}[{case}]", session, partial(events, case))


def _rule_ids(checks: Sequence[Check], rules: Sequence[Rule]) -> set[str]:
    """Return the ids of all rules, once the users' own checks and rules are found to be sound."""
    taken = {check.name for check in BUILT_IN}
    for check in checks:
        if not isinstance(check, Check) or not re.fullmatch(r"[\w-]+", check.name):
            raise UsageError(
                f"pytest_trt_add_checks: {check!r} is not a Check with a one-word name."
            )
        if not isinstance(check.rules, Sequence):
            raise UsageError(f"The rules of the check {check.name} have to be in a list.")
        if check.name in taken:
            raise UsageError(
                f"pytest_trt_add_checks: there already is a check {quote(check.name)}."
            )
        taken.add(check.name)
    known = dict(RULES)
    for rule in (*rules, *(rule for check in checks for rule in check.rules)):
        if not isinstance(rule, Rule) or rule.level not in ("error", "warning", "info"):
            raise UsageError(f"{rule!r} is not a Rule of level error, warning or info.")
        if known.setdefault(rule.id, rule) is not rule:
            raise UsageError(f"There already is a rule {quote(rule.id)}.")
    return set(known)


def _refuse_bad_options(project: Project, options: Options, models: Sequence[Model]) -> None:
    if not models:
        raise UsageError("No model is selected. Add --trt-engine=PATH, --trt-onnx=PATH or --trt.")
    for name, given in (("build", options.build), ("save", options.save)):
        if given and all(model.source != "onnx" for model in models):
            raise UsageError(f"--trt-{name} is for ONNX models, and only engines are selected.")
    if options.timeout is not None and not 0 < options.timeout <= 1e6:
        raise UsageError(f"--trt-timeout={options.timeout:g}: give up to 1000000 seconds.")
    if options.update and options.require_all:
        raise UsageError("--trt-require-all needs the snapshots compared: drop --trt-update.")
    if options.against == "":  # What an unset variable in a workflow gives.
        raise UsageError("--trt-against is empty. Give a git ref, such as origin/main.")
    for report in options.reports:
        if any(report == project.snapshot_path(model.name) for model in models):
            raise UsageError(f"--trt-report={report} would overwrite a snapshot.")
        check_target(report, "--trt-report=")
