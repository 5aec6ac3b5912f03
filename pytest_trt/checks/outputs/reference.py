"""`reference`: the outputs match an ONNX model's, another engine's, or golden files."""

from __future__ import annotations

import contextlib
from functools import partial
from pathlib import Path

from pytest_trt.checks.outputs import golden, source
from pytest_trt.checks.outputs.comparison import Comparison, standard_on_the_cpu
from pytest_trt.checks.outputs.expected import (
    ReferenceModel,
    exact_outputs,
    fits,
    judge_on_the_cpu,
    require_outputs,
)
from pytest_trt.checks.outputs.input_gaps import unproven
from pytest_trt.checks.outputs.tally import on_all_kernels, tallied
from pytest_trt.facts.events import Events, Skipped
from pytest_trt.facts.expectations import Reference
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.text import dims, names, quote
from pytest_trt.files.onnx_graph import read_graph, weight_files
from pytest_trt.files.pointers import unfetched
from pytest_trt.rules.manifest.contents import reading_manifests
from pytest_trt.rules.table import RULES
from pytest_trt.selection.sources import selector_of
from pytest_trt.session import ModelSession
from pytest_trt.session.dry_run import dry_run, without_gpu
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import Feed, feed_at, feeds
from pytest_trt.session.onnx_model import (
    BeyondTheCpu,
    InputsRefused,
    OnnxModel,
    is_onnx,
    own_model,
    reason_of,
    require_whole,
    unusable,
)
from pytest_trt.settings.options import absolute

_ONNX_FLOATS = (1, 10, 16)  # In TensorProto.DataType.


def check(session: ModelSession) -> Events:
    if (reference := session.reference()) is None and session.settings.reference is None:
        return _without_a_model(session)
    if reference is None:
        message = "reference = true compares the engine with its ONNX model, and none is known."
        raise Blocked(RULES["reference-unusable"].finding(message, remedy="Name it with `onnx`."))
    path = absolute(session.project.root, reference.path)
    if session.model.manifest and selector_of(path):
        _require_fetched(session, path, reference.path)
    if session.settings.reference is None:
        return _by_default(session, reference)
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


def _require_fetched(session: ModelSession, path: Path, label: str) -> None:
    """While a manifest stands for the engine, its reference may stay in the store too."""
    with reading_manifests():
        pointer = unfetched(path)
        if pointer is None and is_onnx(path) and path.is_file():
            pointer = next(filter(None, map(unfetched, weight_files(path))), None)
    if pointer:
        session.loaded()  # With no GPU, this ends the check.
        pull = "dvc pull" if pointer.kind == "DVC" else "git lfs pull"
        where = quote(session.project.label(Path(pointer.file)))
        raise unusable(label, f"{where} is a {pointer.kind} pointer", remedy=f"Run {pull}.")


def _without_a_model(session: ModelSession) -> Events:
    """The model's command has built no ONNX model as it is."""
    session.file()
    if session.model.recorded and session.model.recorded.onnx and not session.settings.source:
        yield Skipped("the answers, since the command changes the network after it is parsed")
    else:
        yield Skipped("the engine has no ONNX model", needless=True)


def _by_default(session: ModelSession, reference: Reference) -> Events:
    """Nobody has asked for this comparison, so what ONNX Runtime cannot do is only listed."""
    try:
        yield from against_model(session, reference)
    except BeyondTheCpu as limit:
        if session.settings.source:
            yield Skipped("the engine is held to its source model", needless=True)
        else:
            yield Skipped(f"the answers, for lack of a reference. {reason_of(limit)}")


def against_model(session: ModelSession, reference: Reference) -> Events:
    def run(executor: ModelExecutor) -> Events:
        _require_plain_types(session, path, reference.path)
        with contextlib.closing(ReferenceModel(executor, reference.path)) as model:
            try:
                yield from model.check(feeds(session, reference.points))
            except InputsRefused:
                if session.settings.source and path == own:
                    source.require_export_runs(session)
                raise

    path = absolute(session.project.root, reference.path)
    if path != session.model.path or session.settings.reference:
        dry_run(session, lambda dry: _read_model(dry, path, reference))
    own = session.own_onnx()
    if is_onnx(path) and own not in (None, path) and (dry := without_gpu(session, answers=True)):
        yield from tallied(_on_the_cpu(dry, OnnxModel(dry, path, reference.path), reference))
    elif _has_unread_input(session) and (dry := without_gpu(session, answers=True)):
        yield from unproven(dry, feed_at(dry, 0, "min"))
    yield from on_all_kernels(session, run)


def _has_unread_input(session: ModelSession) -> bool:
    """The outline shows that, so with no GPU it is worth running the model to report it."""
    graph = session.graph() if session.model.source == "onnx" else None
    if graph is None or not all(node.standard for node in graph.nodes):
        return False
    read = {name for node in graph.nodes for name in (*node.inputs, *node.branch_outputs)}
    return not graph.inputs.keys() <= {*read, *graph.outputs}


def _on_the_cpu(session: ModelSession, truth: OnnxModel, reference: Reference) -> Events:
    def comparison(feed: Feed) -> Comparison:
        exact, measure = exact_outputs(truth, feed), partial(truth.envelopes, feed.arrays)
        held = standard_on_the_cpu(session, exact.precision)
        return Comparison("reference-mismatch", against, feed, exact.outputs, held, measure)

    own, against = own_model(session), quote(truth.label)
    assert own is not None
    return judge_on_the_cpu(
        session, own, map(comparison, feeds(session, reference.points)), against
    )


def _require_plain_types(session: ModelSession, path: Path, label: str) -> None:
    """An engine does not tell the scale of an input or output that its build has quantized."""
    quantized = [tensor.name for tensor in session.bindings().tensors if tensor.dtype == "INT8"]
    with contextlib.suppress(ValueError):  # ONNX Runtime says more about a damaged model.
        types = read_graph(path).element_types if quantized and is_onnx(path) else {}
        if floats := [name for name in quantized if types.get(name) in _ONNX_FLOATS]:
            reason = f"It has floats for {names(floats)}, and the engine has INT8"
            raise unusable(label, reason, kind=BeyondTheCpu)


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
