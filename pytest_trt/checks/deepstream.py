"""`deepstream`: nvinfer would serve the engine with the model's config."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_trt.checks.consumers import judge_engine
from pytest_trt.engine.session import Session
from pytest_trt.facts.events import Events
from pytest_trt.settings.options import absolute

if TYPE_CHECKING:
    from pytest_trt.consumers.source import Consumer


def check(session: Session) -> Events:
    if nvinfer := consumer(session):
        yield from nvinfer.judge_alone()
        yield from judge_engine(session, nvinfer)


def consumer(session: Session) -> Consumer | None:
    if session.settings.deepstream is None:
        return None
    from pytest_trt.consumers.deepstream.consumer import DeepStream

    models = (file.model for file in session.files_of(session.name))
    engines = tuple(model.path for model in models if model.source == "engine")
    path = absolute(session.project.root, session.settings.deepstream)
    return DeepStream(path, session.project.label, engines)
