"""`target`: the engine suits the TensorRT and the GPU that production has."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_trt.engine.session import Session
from pytest_trt.facts.events import Events, Skipped
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.rules import needs
from pytest_trt.rules.load import same_release


def check(session: Session) -> Events:
    for finding in filter(None, _judge(session)):
        if finding.rule == "target-unverified":
            yield Skipped(finding.headline)
            # The user has accepted that a machine with no GPU cannot stand for the target.
            if session.options.gpu_optional and not session.environment().device:
                continue
        yield finding


def _judge(session: Session) -> Iterator[Finding | None]:
    target = session.settings.target
    if target.tensorrt and session.built():
        yield needs.judge_builder_version(target.tensorrt, session.environment())
    elif target.tensorrt:
        mismatch = needs.judge_plan_version(target.tensorrt, session.file())
        yield None if mismatch and _loads_with(session, target.tensorrt) else mismatch
    if gpu := target.compute_capability:
        loaded, here = session.loaded(), session.built() is not None
        yield needs.judge_compute_capability(gpu, session.environment(), loaded, built_here=here)


def _loads_with(session: Session, version: str) -> bool:
    try:
        session.loaded()
    except Blocked:
        return False
    library = session.environment().library
    return library is not None and same_release(library.version, version)
