"""`file`: the file is a whole plan, or an ONNX model. With a manifest, it is that engine."""

from __future__ import annotations

from pytest_trt.facts.events import Events, Note
from pytest_trt.facts.findings import Blocked
from pytest_trt.rules.failures.file import judge_prefix
from pytest_trt.session import ModelSession


def check(session: ModelSession) -> Events:
    wrapped = session.model.wrapped
    yield Note(f"{session.file()}{f', in {wrapped.wrapper}' if wrapped else ''}")
    yield from judge_prefix(session.model.id, session.file(), consumer=session.model.consumer)
    try:
        session.manifest()
    except Blocked:
        # A run that checks the new engine on a GPU is about to write its manifest.
        is_replaced = session.model.is_saved_in_place(session.options)
        if not is_replaced or session.lacks_gpu_for(session.loaded):
            raise
