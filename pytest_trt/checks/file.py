"""`file`: the file is a whole plan, or an ONNX model."""

from __future__ import annotations

from pytest_trt.facts.events import Events, Note
from pytest_trt.rules.failures.file import judge_prefix
from pytest_trt.session import ModelSession


def check(session: ModelSession) -> Events:
    wrapped = session.model.wrapped
    yield Note(f"{session.file()}{f', in {wrapped.wrapper}' if wrapped else ''}")
    yield from judge_prefix(session.model.id, session.file(), consumer=session.model.consumer)
