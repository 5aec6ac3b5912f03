"""`load`: TensorRT gives an engine and an execution context on this GPU."""

from __future__ import annotations

from pytest_trt.engine.session import Session
from pytest_trt.facts.events import Events, Note
from pytest_trt.rules.load import judge_loaded


def check(session: Session) -> Events:
    yield from judge_loaded(session.loaded())
    yield from session.link.mishaps
    yield Note(f"loaded on {session.environment().device}")
