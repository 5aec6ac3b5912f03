"""`guard`: the engine writes nothing before or past the buffers of its inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_trt.checks.outputs.tally import on_all_kernels
from pytest_trt.facts.events import Events, Note
from pytest_trt.facts.snapshot import POINTS, Point
from pytest_trt.facts.text import count
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import feeds


def check(session: ModelSession, points: Sequence[Point] = POINTS) -> Events:
    def run(executor: ModelExecutor) -> Events:
        runs = 0
        for feed in feeds(session, points):
            yield from feed.attempt(executor, guard=True)
            runs += 1
        yield Note(f"the guard bytes are intact after {count(runs, 'run')}")

    return on_all_kernels(session, run)
