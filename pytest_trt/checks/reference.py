"""`reference`: the outputs match an ONNX model's, another engine's, or golden files."""

from __future__ import annotations

import contextlib

from pytest_trt.checks import golden
from pytest_trt.engine.comparison import on_all_kernels
from pytest_trt.engine.executor import Executor
from pytest_trt.engine.inputs import feeds
from pytest_trt.engine.references import ReferenceModel, unusable
from pytest_trt.engine.session import Session
from pytest_trt.facts.events import Events
from pytest_trt.facts.expectations import Reference
from pytest_trt.selection.sources import kind_of
from pytest_trt.settings.options import absolute


def check(session: Session) -> Events:
    reference = configured(session)
    assert reference is not None
    path = absolute(session.project.root, reference.path)
    if kind_of(path) and not path.exists():  # Which shows without a GPU too.
        raise unusable(reference.path, "There is no such file")
    if kind_of(path, "engine") and path.samefile(session.model.path):
        raise unusable(reference.path, "It is the very file that is being checked")
    if kind_of(path):
        return against_model(session, reference)
    if path.suffix.lower() not in ("", ".npz") and not path.is_dir():
        kinds = "an .onnx file, an .engine, .plan or .trt file, an .npz name or a folder"
        raise unusable(reference.path, f"It has to be {kinds}")
    return golden.check(session, path, reference.points)


def configured(session: Session) -> Reference | None:
    given = session.settings.reference
    return Reference(given) if isinstance(given, str) else given


def against_model(session: Session, reference: Reference) -> Events:
    def run(executor: Executor) -> Events:
        with contextlib.closing(ReferenceModel(executor, reference.path)) as model:
            yield from model.check(feeds(session, reference.points))

    return on_all_kernels(session, run)
