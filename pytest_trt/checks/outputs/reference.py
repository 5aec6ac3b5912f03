"""`reference`: the outputs match an ONNX model's, another engine's, or golden files."""

from __future__ import annotations

import contextlib
from pathlib import Path

from pytest_trt.checks.outputs import golden
from pytest_trt.checks.outputs.comparison import on_all_kernels
from pytest_trt.checks.outputs.expected import ReferenceModel, fits, require_outputs
from pytest_trt.checks.outputs.onnx_model import is_onnx, require_whole, unusable
from pytest_trt.facts.events import Events
from pytest_trt.facts.expectations import Reference
from pytest_trt.facts.text import dims, names, quote
from pytest_trt.files.onnx_graph import read_graph
from pytest_trt.selection.sources import selector_of
from pytest_trt.session import ModelSession
from pytest_trt.session.dry_run import dry_run
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import feeds
from pytest_trt.settings.options import absolute


def check(session: ModelSession) -> Events:
    reference = session.settings.full_reference
    assert reference is not None
    path = absolute(session.project.root, reference.path)
    if selector_of(path) and not path.exists():  # Which shows without a GPU too.
        raise unusable(reference.path, "There is no such file")
    if selector_of(path) == "engine" and path.samefile(session.model.path):
        raise unusable(reference.path, "It is the very file that is being checked")
    if not (reference.points or session.model.samples):
        raise unusable(reference.path, "With no `points`, it needs `samples`")
    if selector_of(path):
        return against_model(session, reference)
    if path.suffix.lower() not in ("", ".npz") and not path.is_dir():
        kinds = "an .onnx file, an engine or a wrapper of one, an .npz name or a folder"
        raise unusable(reference.path, f"It has to be {kinds}")
    return golden.check(session, path, reference.points)


def against_model(session: ModelSession, reference: Reference) -> Events:
    def run(executor: ModelExecutor) -> Events:
        with contextlib.closing(ReferenceModel(executor, reference.path)) as model:
            yield from model.check(feeds(session, reference.points))

    path = absolute(session.project.root, reference.path)
    dry_run(session, lambda dry: _read_model(dry, path, reference))
    return on_all_kernels(session, run)


def _read_model(session: ModelSession, path: Path, reference: Reference) -> None:
    """Require what the reference's file shows. A plan shows its tensors only on a GPU."""
    label = reference.path
    require_whole(path, label)
    if not is_onnx(path):
        return
    try:
        graph = read_graph(path)
    except ValueError as error:
        raise unusable(label, f"It cannot be read: {error}") from None
    inputs = session.bindings().contract.inputs
    if absent := [name for name in graph.inputs if name not in inputs]:
        reason = f"It needs {names(absent)}, and the engine's inputs are {names(inputs)}"
        raise unusable(label, reason)
    # The declared shapes of outputs are often out of date, and ONNX Runtime ignores them.
    require_outputs(session, graph.outputs, label)
    for feed in feeds(session, reference.points):
        for name, declared in graph.inputs.items():
            if declared is not None and not fits(shape := feed.arrays[name].shape, declared):
                reason = f"It takes {quote(name)} as {dims(declared)}, not as {dims(shape)}"
                raise unusable(label, reason)
