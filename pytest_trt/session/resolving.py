"""Ask a model what it makes of a request: its engine, or else its network or its graph."""

from __future__ import annotations

import importlib.util
import itertools
from collections.abc import Sequence
from pathlib import Path

from pytest_trt.facts.bindings import Resolved, first_taken
from pytest_trt.facts.build import Derived
from pytest_trt.facts.captured import Failure
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.snapshot import Shapes, Snapshot
from pytest_trt.rules.contract.requests import MAX_PROBES, requests_around
from pytest_trt.rules.failures.build import judge_failed_build
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.worker import protocol

# Some of the inputs' shapes, and the profiles that take them.
PartialRequest = tuple[Shapes, Sequence[int]]


def resolve(session: ModelSession, questions: Sequence[PartialRequest]) -> list[Resolved]:
    """Return an answer to each question. Inputs that it leaves out get sizes that suit the rest."""
    if not questions:
        return []
    bindings = session.bindings()
    session.file()  # With no GPU, a network that a command made cannot be asked again.
    choices = [_whole_requests(bindings.contract, *question) for question in questions]
    is_built = session.model.source == "engine" or session.plan_to_ship()
    if is_built and session.environment().device:
        executor = ModelExecutor(session)
        return [first_taken(itertools.starmap(executor.resolve, each)) for each in choices]
    request = protocol.Follow(
        session.content(),
        session.model.build,
        session.model.target.major,
        tuple(tuple(shapes for _, shapes in each) for each in choices),
        in_graph=bindings.source == "graph",
    )
    reply = session.connection.ask(request, protocol.Followed, "working out shapes")
    if isinstance(reply, Failure):
        raise Blocked(judge_failed_build(reply))
    return list(reply.answers)


def _whole_requests(
    contract: Snapshot, given: Shapes, profiles: Sequence[int]
) -> list[tuple[int, Shapes]]:
    if given.keys() == contract.inputs.keys():  # Every profile has the same answer.
        return [(profiles[0], given)]
    around = ((p, shapes) for p in profiles for shapes in requests_around(contract, p, given))
    return list(itertools.islice(around, MAX_PROBES))


def graph_contract(session: ModelSession) -> Snapshot | None:
    """Return the contract as a machine with no TensorRT reads it from the graph, if it can."""
    if derived := session.derived():
        return derived.bindings.contract
    if importlib.util.find_spec("onnx") is None:
        return None
    major = session.model.target.major
    recorded = session.model.recorded and session.model.recorded.model
    onnx = Path(recorded) if recorded else session.content()
    request = protocol.Derive(onnx, session.model.build, major, has_plugins=True)
    reply = session.cpu.ask(request, Derived, "reading the graph")
    return reply.bindings.contract if isinstance(reply, Derived) else None
