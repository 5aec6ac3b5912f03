"""A check of your own. It runs each selected engine, and shows as `model.engine::softmax`."""

import numpy as np

from pytest_trt import Check, Note, Rule, Skipped

NOT_PROBABILITIES = Rule(
    id="not-probabilities",
    level="error",
    summary="A classifier's scores do not add up to 1.",
    why="Callers compare them with a threshold, which means nothing for logits.",
    remedy="Export the model with its softmax.",
)


def softmax(session):
    if "scores" not in session.contract().outputs:
        yield Skipped("the model has no scores", needless=True)
        return
    sums = session.run()["scores"].sum(axis=-1, dtype=float)
    yield Note(f"added up {sums.size} rows")
    if not np.allclose(sums, 1, atol=0.01):
        message = f"The rows of scores add up to between {sums.min():.3g} and {sums.max():.3g}."
        yield NOT_PROBABILITIES.finding(message, tensor="scores")


def pytest_trt_add_checks():
    return [Check("softmax", softmax, rules=[NOT_PROBABILITIES])]
