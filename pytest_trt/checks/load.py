"""`load`: TensorRT gives an engine and an execution context on this GPU."""

from __future__ import annotations

from pytest_trt.facts.events import Events, Note, Reused
from pytest_trt.rules.failures.load import judge_loaded
from pytest_trt.session import ModelSession


def check(session: ModelSession) -> Events:
    yield from judge_loaded(session.loaded())
    if captured := session.connection.load_captured:  # An earlier check may have asked for it.
        yield Reused(captured)
    yield from session.connection.mishaps
    yield Note(f"loaded on {session.environment().device}")
