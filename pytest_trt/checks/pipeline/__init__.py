"""The checks of a pipeline, and what they share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pytest_trt.checks.bindings.triton import for_another_gpu
from pytest_trt.facts.events import Event, Events, NotVerified
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.pipelines import Pipeline
from pytest_trt.facts.text import quote
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession, targets
from pytest_trt.settings.project import Project


@dataclass(frozen=True)
class PipelineFiles:
    """`files` has the selected files of each of its models, which may be none."""

    pipeline: Pipeline
    project: Project
    files: Mapping[str, Sequence[ModelSession]]
    everything: bool = False  # Whether the run is meant to check every model.

    def unselected(self, model: str, reason: str) -> Finding | NotVerified:
        """Return the gap that a model with no file leaves. Only a selection by name allows it."""
        if self.everything:
            remedy = f"Give {quote(model)} an `engine` or an `onnx` in its settings."
            return RULES["pipeline-unverified"].finding(reason, remedy=remedy)
        return NotVerified(reason)

    def served(self, model: str) -> Sequence[ModelSession]:
        """Return a model's files, without those that Triton keeps for other GPUs."""
        files = self.files[model]
        return [file for file in files if not for_another_gpu(file)] or files

    def to_run(self, model: str) -> Sequence[ModelSession]:
        """Return each of those files once, for the target that this runner is like."""
        files = [targets.leading(file) for file in targets.by_file(self.served(model))]
        return [file for file in files if not file.is_for_another_runner()]


def distinct(events: Iterable[Event]) -> Events:
    """Leave out what another version of a model has said already."""
    seen = set()
    for event in events:
        if (text := repr(event)) not in seen:  # A finding's witness cannot be hashed.
            seen.add(text)
            yield event


@contextlib.contextmanager
def working_on(session: ModelSession) -> Iterator[None]:
    """Whatever stops a model here is that model's fault, which its own checks may have reported."""
    try:
        yield
    except Blocked as blocked:
        blocked.owner = session.name, session.model.id
        raise
    finally:
        session.stop_worker()
