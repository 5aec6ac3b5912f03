"""`guard`: the engine writes nothing before or past the buffers of its inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_trt.engine.comparison import on_all_kernels
from pytest_trt.engine.executor import Executor
from pytest_trt.engine.inputs import feeds
from pytest_trt.engine.session import Session
from pytest_trt.facts.events import Events, Note
from pytest_trt.facts.snapshot import POINTS, Point
from pytest_trt.facts.text import count


def check(session: Session, points: Sequence[Point] = POINTS) -> Events:
    def run(executor: Executor) -> Events:
        runs = sum(bool(feed.run(executor, guard=True)) for feed in feeds(session, points))
        yield Note(f"the guard bytes are intact after {count(runs, 'run')}")

    return on_all_kernels(session, run)
