"""`file`: the file is a whole plan, or an ONNX model."""

from __future__ import annotations

from pytest_trt.engine.session import Session
from pytest_trt.facts.events import Events, Note
from pytest_trt.rules.file import judge_prefix


def check(session: Session) -> Events:
    wrapped = session.model.wrapped
    yield Note(f"{session.file()}{f', in {wrapped.wrapper}' if wrapped else ''}")
    yield from judge_prefix(session.model.id, session.file(), consumer=session.model.consumer)
