"""`deepstream`: nvinfer would serve the engine with the model's config."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_trt.checks.bindings.consumers import judge_engine
from pytest_trt.facts.events import Events
from pytest_trt.session import ModelSession
from pytest_trt.settings.options import Selector, absolute

if TYPE_CHECKING:
    from pytest_trt.consumers.deepstream.consumer import DeepStream
    from pytest_trt.consumers.source import Consumer


def check(session: ModelSession) -> Events:
    nvinfer = _nvinfer(session)
    yield from nvinfer.judge_alone()
    yield from judge_engine(session, nvinfer)
    engine = session.snapshot_in_place() or session.bindings().contract
    yield from nvinfer.judge_origin(engine, _files(session, "onnx"), _plans(session))


def consumer(session: ModelSession) -> Consumer | None:
    return None if session.settings.deepstream is None else _nvinfer(session)


def _plans(session: ModelSession) -> Iterator[Path]:
    """Yield the engines of the model's ONNX files, and the files that this run saves them over."""
    for file in session.files_of(session.name):
        if plan := file.plan_to_ship():
            yield from file.model.save_paths(session.options)
            yield plan.path


def _nvinfer(session: ModelSession) -> DeepStream:
    from pytest_trt.consumers.deepstream.consumer import DeepStream

    path = absolute(session.project.root, session.settings.deepstream or "")
    return DeepStream(path, session.project.label, _files(session, "engine"))


def _files(session: ModelSession, source: Selector) -> tuple[Path, ...]:
    models = (file.model for file in session.files_of(session.name))
    return tuple(model.path for model in models if model.source == source)
