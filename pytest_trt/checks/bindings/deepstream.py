"""`deepstream`: nvinfer would serve the engine with the model's config."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_trt.checks.bindings.consumers import judge_engine
from pytest_trt.facts.events import Events
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.session import ModelSession
from pytest_trt.settings.options import Selector, absolute

if TYPE_CHECKING:
    from pytest_trt.consumers.deepstream.building import NvinferBuild
    from pytest_trt.consumers.deepstream.consumer import DeepStream
    from pytest_trt.consumers.source import Consumer


def check(session: ModelSession) -> Events:
    nvinfer = _nvinfer(session)
    yield from nvinfer.judge_alone()
    if nvinfer.built:
        yield from _judge_build(session, nvinfer.built)
        yield from judge_engine(session, nvinfer)
    else:
        yield from _judge_with_flags(session, nvinfer)
    engine = session.snapshot_in_place() or session.bindings().contract
    yield from nvinfer.judge_origin(engine, _files(session, "onnx"), _plans(session))


def consumer(session: ModelSession) -> Consumer | None:
    return None if session.settings.deepstream is None else _nvinfer(session)


def _judge_build(session: ModelSession, build: NvinferBuild) -> Events:
    for event in build.judge():
        lacks_file = isinstance(event, Finding) and event.rule == "consumer-file-unverified"
        if not (lacks_file and build is session.model.nvinfer and _was_calibrated(session)):
            yield event


def _was_calibrated(session: ModelSession) -> bool:
    """Return whether the `contract` check reports that the calibration file has gone."""
    stored = None if session.options.update else session.snapshot()
    return stored is not None and "int8_scales" in (stored.builder_config or {})


def _judge_with_flags(session: ModelSession, nvinfer: DeepStream) -> Events:
    """Judge the engine, and its flags too if nvinfer builds the model and never sees them."""
    from pytest_trt.consumers.deepstream import copies

    model, events = session.model, list(judge_engine(session, nvinfer))
    where = "`build`" if session.options.build is None else "--trt-build"
    has_flags = model.source == "onnx" and (model.settings.build or where == "--trt-build")
    saved = model.save_paths(session.options)
    try:
        copied = has_flags and not copies.is_shipped(nvinfer, model.build, saved)
        build = nvinfer.build(session.graph()) if copied else None
    except Blocked as blocked:
        yield from (blocked.finding, *events)
        return
    if build:
        engine = session.snapshot_in_place() or session.bindings().contract
        yield from copies.judge_copy(build, model.build, engine, where, events)
        yield from _judge_build(session, build)
    else:
        yield from events


def _plans(session: ModelSession) -> Iterator[Path]:
    """Yield the engines of the model's ONNX files, and the files that this run saves them over."""
    for file in session.files_of(session.name):
        if plan := file.plan_to_ship():
            yield from file.model.save_paths(session.options)
            yield plan.path


def _nvinfer(session: ModelSession) -> DeepStream:
    from pytest_trt.consumers.deepstream.consumer import DeepStream

    path = absolute(session.project.root, session.settings.deepstream or "")
    return DeepStream(path, session.project.label, _files(session, "engine"), session.model.nvinfer)


def _files(session: ModelSession, source: Selector) -> tuple[Path, ...]:
    if session.model.command:  # It has both, whichever of them is checked.
        engine = absolute(session.project.root, session.settings.engine or "")
        return tuple(filter(None, [engine if source == "engine" else session.own_onnx()]))
    models = (file.model for file in session.files_of(session.name))
    return tuple(model.path for model in models if model.source == source)
