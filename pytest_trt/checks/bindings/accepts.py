"""`accepts`: the model, and its Triton config, can run each request that production sends."""

from __future__ import annotations

from pytest_trt.checks.bindings import triton
from pytest_trt.checks.bindings.contract import locate
from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.events import Events, NotVerified
from pytest_trt.facts.snapshot import POINTS, Shapes, Snapshot
from pytest_trt.facts.text import named_dims
from pytest_trt.rules.contract.needs import cannot_run, judge_accepts
from pytest_trt.session import ModelSession
from pytest_trt.session.dry_run import without_gpu
from pytest_trt.session.resolving import resolve


def check(session: ModelSession) -> Events:
    engine = (without_gpu(session) or session).bindings().contract
    yield from locate(session, judge_accepts(engine, session.settings.accepts))
    requests = list(filter(engine.profiles_accepting, session.settings.accepts))
    if server := triton.consumer(session):
        from pytest_trt.consumers.triton.clients import ClientView, judge_served_accepts

        view = ClientView.of(server.document, engine, auto_complete=server.auto_complete)
        yield from judge_served_accepts(view, requests)
    session.bindings()  # If the snapshot was judged in the engine's place, the check is skipped.
    requests = [request for request in requests if not _is_a_point(engine, request)]
    answers = resolve(session, [(each, engine.profiles_accepting(each)) for each in requests])
    for request, answer in zip(requests, answers, strict=True):
        if not answer.taken:
            yield from locate(session, [cannot_run(engine, request, answer.log)])
        elif any(UNKNOWN in shape for shape in answer.outputs.values()):
            yield NotVerified(f"whether {named_dims(request)} runs: the graph leaves sizes unknown")


def _is_a_point(engine: Snapshot, request: Shapes) -> bool:
    """A profile's min, opt and max are judged by `run` or, with no GPU, by `build`."""
    points = (engine.request_at(p, at) for p in engine.profiles_accepting(request) for at in POINTS)
    return any(request.items() <= point.items() for point in points)
