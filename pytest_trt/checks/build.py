"""`build`: TensorRT builds the ONNX model with the model's flags, and its weights hold no NaN."""

from __future__ import annotations

from pytest_trt.facts.events import Events, Note, NotVerified
from pytest_trt.facts.text import names
from pytest_trt.rules.failures import build
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession


def check(session: ModelSession) -> Events:
    yield from judge_model(session)
    session.plan()  # Where only the graph was read, this says why nothing was built.


def judge_model(session: ModelSession) -> Events:
    """Judge an ONNX model and its flags, by its build or else by its graph."""
    line = session.model.line
    if line.run_flags:
        message = f"Not applied, since they only affect trtexec's own run: {names(line.run_flags)}."
        yield RULES["flag-not-applied"].finding(message)
    if derived := session.derived():
        yield Note("read the graph")
        yield from build.judge_derived(derived)
        if derived.nan_weights is None:
            yield NotVerified(
                "whether the weights hold NaN: they are over 1 GiB, and were not read"
            )
        engine, nan = derived.bindings.contract, derived.nan_weights or ()
    elif plan := session.plan():
        built = plan.entry.built
        yield Note(f"{'found in the cache' if plan.cached else 'built'}; {built.config}")
        yield from build.judge_built(built)
        engine, nan = built.bindings.contract, built.nan_weights
    else:
        return
    yield from build.judge_weights(nan, session.settings.outputs)
    yield from map(RULES["trtexec-would-refuse"].finding, line.conflicts)
    if graph := session.graph():
        yield from build.judge_batch_axes(graph, engine)
        yield from build.judge_static_shapes(graph, engine) if line.options.profiles else ()
