"""The jobs of a run: one for each case of each check, on a file or a pipeline."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from pytest_trt.checks import BUILT_IN, Check
from pytest_trt.checks.bindings.triton import for_another_gpu
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.events import Event, Events, Skipped
from pytest_trt.facts.text import nearest, quote
from pytest_trt.gate.evaluator import Outcome
from pytest_trt.gate.scope import Scope
from pytest_trt.session import ModelSession
from pytest_trt.session.hooks import users_code

_REQUIRED = ("contract", "removed-models")


@dataclass(frozen=True)
class Job:
    """One case of one check on one file. A pipeline's, or a whole project's, has no session."""

    file: str
    name: str
    session: ModelSession | None
    events: Callable[[], Iterable[Event]]
    scope: Scope
    pipeline: str | None = None

    @property
    def id(self) -> str:
        return f"{self.file}::{self.name}"

    def evaluate(self) -> Outcome:
        model = self.session.model if self.session else None
        # A Triton model with no plan has this one check, in place of its contract's.
        required = self.name in _REQUIRED or bool(model and model.absent)
        name = model.name if model else self.pipeline
        return self.scope.evaluator.evaluate(
            self.events, name, self.file, self.id, required=required, excuse=self._excuse()
        )

    def _excuse(self) -> str | None:
        """A plan that needs its own runtime is not verified, unless it has a contract to keep."""
        session = self.session
        if not session or not session.model.wrapped or session.snapshot_path.exists():
            return None
        was_released = session.base and session.name in session.base.located
        return None if was_released else "needs-own-runtime"


def jobs_of(check: Check, session: ModelSession, scope: Scope) -> Iterator[Job]:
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
        yield Job(session.model.id, check.name, session, events, scope)
    for case in cases or ():
        yield Job(session.model.id, f"{check.name}[{case}]", session, partial(events, case), scope)


def pipeline_jobs(scope: Scope, sessions: Mapping[str, ModelSession]) -> Iterator[Job]:
    """Yield the jobs of each pipeline that has a selected model."""
    project = scope.project
    for name, pipeline in project.settings.pipelines.items():
        from pytest_trt.checks.pipeline import PipelineCheck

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
        check = PipelineCheck(pipeline, project, files)
        yield Job(scope.pipeline_id(name), "links", None, check.links, scope, name)
        yield Job(scope.pipeline_id(name), "chain", None, check.chain, scope, name)
