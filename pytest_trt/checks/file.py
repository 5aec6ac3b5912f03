"""`file`: the file is a whole plan, or an ONNX model."""

from __future__ import annotations

from pytest_trt.engine.session import Session
from pytest_trt.facts.events import Events, Note
from pytest_trt.rules.file import judge_prefix


def check(session: Session) -> Events:
    yield Note(str(session.file()))
    yield from judge_prefix(session.model.id, session.file(), consumer=session.model.consumer)
