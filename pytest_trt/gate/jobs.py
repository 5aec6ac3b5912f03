"""The jobs of a run: one for each case of each check, on a file, a pipeline or a project."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pytest_trt.checks import BY_TARGET, Check, SubjectKind
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.events import Event, Events, Skipped
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.text import nearest, quote
from pytest_trt.files.snapshots import FOLDER
from pytest_trt.gate.evaluator import Outcome
from pytest_trt.gate.scope import Scope
from pytest_trt.rules.target.sharing import of_target
from pytest_trt.session import ModelSession
from pytest_trt.session.targets import left_to_another


@dataclass(frozen=True)
class Subject:
    """What a check is about. `id` starts the ids of its jobs, and waivers call it `name`."""

    kind: SubjectKind
    id: str
    name: str | None
    scope: Scope
    given: object  # To the check's functions.


@dataclass(frozen=True, eq=False)
class Job:
    """One case of one check on one subject."""

    check: Check
    subject: Subject
    name: str
    events: Callable[[], Iterable[Event]]

    @property
    def file(self) -> str:
        return self.subject.id

    @property
    def id(self) -> str:
        return f"{self.file}::{self.name}"

    @property
    def session(self) -> ModelSession | None:
        return self.subject.given if isinstance(self.subject.given, ModelSession) else None

    def sessions_used(self) -> list[ModelSession]:
        """Return the files that the job may have run. Call it before their workers are stopped."""
        if own := self.session:
            others = (peer for peer in own.peers.values() if peer is not own)
            return [own, *(peer for peer in others if peer.connection.has_engine or peer.fault)]
        files: Mapping[str, Sequence[ModelSession]] = getattr(self.subject.given, "files", {})
        return [session for sessions in files.values() for session in sessions]

    def evaluate(self) -> Outcome:
        if not (session := self.session) or not session.model.fleet:
            return self._evaluate(self.events)
        outcome = self._evaluate(partial(self._for_one_target, session))
        outcome.findings = [of_target(f, session.model.target.label) for f in outcome.findings]
        return outcome

    def _evaluate(self, events: Callable[[], Iterable[Event]]) -> Outcome:
        subject, required = self.subject, self.check.required
        return subject.scope.evaluator.evaluate(
            events, subject.name, self.file, self.id, required=required, excuse=self._excuse()
        )

    def _for_one_target(self, session: ModelSession) -> Events:
        """The `target` check reports a target that this runner leaves to another."""
        try:
            yield from self.events()
        except Blocked as blocked:
            if not (reason := left_to_another(session, blocked)):
                raise
            yield Skipped(reason)

    def _excuse(self) -> str | None:
        """A plan that needs its own runtime is not verified, unless it has a contract to keep."""
        session = self.session
        if not session or not session.model.wrapped or session.snapshot_path.exists():
            return None
        return None if session.at_ref and session.at_ref.has_snapshot else "needs-own-runtime"


def plan_jobs(
    checks: Sequence[Check], scopes: Sequence[Scope], sessions: Mapping[str, ModelSession]
) -> list[Job]:
    """Return the jobs in the order in which they run: files, then pipelines, then projects."""
    by_root = {scope.project.root: scope for scope in scopes}
    subjects = [
        *(Subject("file", id, s.name, by_root[s.project.root], s) for id, s in sessions.items()),
        *(subject for scope in scopes for subject in _pipelines(scope, sessions)),
        *(Subject("project", _id(scope, FOLDER), None, scope, scope) for scope in scopes),
    ]
    return [job for subject in subjects for check in checks for job in _jobs(check, subject)]


def _jobs(check: Check, subject: Subject) -> list[Job]:
    if check.subject != subject.kind or not check.applies(subject.given):
        return []
    repeats = isinstance(subject.given, ModelSession) and subject.given.model.repeats
    if repeats and check.name not in BY_TARGET:
        return []
    run = partial(check.run, subject.given)
    if check.cases is None:
        return [Job(check, subject, check.name, run)]
    cases = list(check.cases(subject.given))
    if len(set(map(str, cases))) < len(cases):
        raise UsageError(f"{subject.id}: two cases of the check {check.name} have one name.")
    return [Job(check, subject, f"{check.name}[{case}]", partial(run, case)) for case in cases]


def _id(scope: Scope, name: str) -> str:
    return scope.project.label(Path(scope.project.root, name))


def _pipelines(scope: Scope, sessions: Mapping[str, ModelSession]) -> Iterator[Subject]:
    """Yield each pipeline that has a selected model."""
    project = scope.project
    for name, pipeline in project.settings.pipelines.items():
        from pytest_trt.checks.pipeline import PipelineFiles

        files: dict[str, list[ModelSession]] = {model: [] for model in pipeline.models()}
        for model in scope.models:
            if model.name in files and not model.absent:
                files[model.name].append(sessions[model.id])
        if not any(files.values()) and not scope.options.configured:
            continue
        stored = (path.stem for path in project.snapshots.glob("*.json"))
        known = {*scope.names, *project.settings.models, *stored}
        for stray in sorted(files.keys() - known):
            where = f"{project.file}: pipelines.{quote(name)}"
            raise UsageError(
                f"{where}: {quote(stray)} is no model. {nearest(stray, sorted(known))}"
            )
        id = f"{_id(scope, 'pipelines')}.{name}"
        subject = PipelineFiles(pipeline, project, files, scope.options.configured)
        yield Subject("pipeline", id, name, scope, subject)
