"""A pytest plugin that says how far an engine is from its reference, and what Polygraphy says to that."""

import json

import numpy as np
from polygraphy.comparator import CompareFunc, IterationResult
from polygraphy.logger import G_LOGGER

from pytest_trt import Check, Note
from pytest_trt.facts.requests import Given
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import feeds
from pytest_trt.session.onnx_model import model_to_measure
from pytest_trt.worker.wire import pack, unpack


def error(actual, expected):
    """Return the RMS error over the RMS size, or for a mask the share that differs."""
    name = next(n for n in ("logits", "scores", *expected) if n in expected)
    ours, theirs = actual[name].astype(float), expected[name].astype(float)
    if ours.shape != theirs.shape or not np.isfinite(ours).all():
        return 1e9
    if expected[name].dtype.kind != "f":
        return float((ours != theirs).mean())
    return float(np.linalg.norm(ours - theirs) / max(np.linalg.norm(theirs), 1e-30))


def observe(given):
    session = given._inner  # This looks at more than a user's check can.
    G_LOGGER.module_severity = G_LOGGER.CRITICAL
    errors, passes = {}, True
    for executor in ModelExecutor.for_all_kernels(session):
        for feed in feeds(session, session.settings.full_reference.points):
            expected = model_to_measure(session).outputs(feed.arrays).outputs
            reply, _ = executor.execute(Given(feed.profile, pack(feed.arrays), feed.facts))
            actual = unpack(reply.outputs)
            errors[f"{executor.kernels or 'all'} {feed.name}"] = error(actual, expected)
            verdicts = CompareFunc.simple()(IterationResult(actual), IterationResult(expected))
            passes &= all(map(bool, verdicts.values()))
    yield Note(json.dumps({"errors": errors, "polygraphy": passes}))


def pytest_trt_add_checks():
    return [Check("observe", observe)]


def pytest_trt_inputs(shapes):
    """Beside the photograph, give the noise that a model with no samples gets."""
    if "images" in shapes:
        return {"images": np.float32(np.random.default_rng(0).uniform(0.1, 1, shapes["images"]))}
    return None
