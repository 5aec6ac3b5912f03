"""`build`: TensorRT builds the ONNX model with the model's flags, and its weights hold no NaN."""

from __future__ import annotations

from pytest_trt.engine.session import Session
from pytest_trt.facts.events import Events, Note
from pytest_trt.rules.build import judge_built, judge_weights


def check(session: Session) -> Events:
    if plan := session.plan():
        yield Note(f"{'found in the cache' if plan.cached else 'built'}; {plan.entry.built.config}")
        yield from judge_built(plan.entry.built)
        yield from judge_weights(plan.entry.built, session.settings.outputs)
