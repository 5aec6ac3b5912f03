"""What answers a data set's files: an engine, or an ONNX model on the CPU."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_trt.checks.outputs.dataset_files import Batch
from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.captured import InputFacts
from pytest_trt.facts.text import names, quote
from pytest_trt.files.arrays import Arrays
from pytest_trt.rules.accuracy.verdict import invalid
from pytest_trt.runtime.dtypes import numpy_dtype
from pytest_trt.runtime.input_arrays import sizes_of
from pytest_trt.selection.sources import selector_of
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.onnx_model import OnnxModel, blaming, is_onnx, require_whole, unusable
from pytest_trt.settings.options import absolute


@dataclass(frozen=True)
class Answerer:
    title: str
    bindings: BindingReport  # Its profiles say which batches it is given.
    run: Callable[[Batch], Arrays]


def reference_path(session: ModelSession) -> Path:
    """Return the model's reference or, if that is no model, the engine's own ONNX model."""
    reference = session.reference()
    path = reference and absolute(session.project.root, reference.path)
    if not (path and selector_of(path)):
        path = session.own_onnx()
    if path is None:
        raise invalid(
            "`dataset` needs a model to compare the engine with, and golden files cannot serve.",
            "Name the engine's ONNX model with `onnx`. Or set `reference` to an ONNX model or to "
            "another engine.",
        )
    require_whole(path, label := session.project.label(path))
    if not is_onnx(path) and path.samefile(session.model.path):
        raise unusable(label, "It is the very file that is being checked")
    return path


def on_the_cpu(session: ModelSession, path: Path, where: str = "") -> Answerer:
    model = OnnxModel(session, path, session.project.label(path))

    def run(batch: Batch) -> Arrays:
        return model.outputs(batch.inputs, keep=False).outputs

    return Answerer(quote(model.label) + where, session.bindings(), run)


def engine(executor: ModelExecutor) -> Answerer:
    bindings = executor.session.bindings()

    def run(batch: Batch) -> Arrays:
        # Another engine may have other types, as a reference does in the `reference` check.
        arrays = {
            t.name: batch.inputs[t.name].astype(numpy_dtype(t.dtype), copy=False)
            for t in bindings.inputs
        }
        facts = (InputFacts(t.name, sizes_of(t, arrays[t.name]), "sample") for t in bindings.inputs)
        return executor.outputs(batch.profile, arrays, tuple(facts))

    title = f"the engine's {executor.kernels} kernels" if executor.kernels else "the engine"
    return Answerer(title, bindings, run)


@contextlib.contextmanager
def reference_beside(executor: ModelExecutor, path: Path) -> Iterator[Answerer]:
    session = executor.session
    if is_onnx(path):
        yield on_the_cpu(session, path)
        return
    label, inputs = session.project.label(path), session.bindings().contract.inputs
    with contextlib.closing(session.for_plan(path)) as other:
        with blaming(label):
            (beside := ModelExecutor(other, executor.kernels)).require_sound()
        if absent := [name for name in other.bindings().contract.inputs if name not in inputs]:
            reason = f"It needs {names(absent)}, and the engine's inputs are {names(inputs)}"
            raise unusable(label, reason)
        answerer = engine(beside)

        def run(batch: Batch) -> Arrays:
            with blaming(label):
                return answerer.run(batch)

        yield Answerer(quote(label), answerer.bindings, run)
