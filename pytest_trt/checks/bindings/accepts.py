"""`accepts`: some profile, and the Triton config, take each request that production sends."""

from __future__ import annotations

from pytest_trt.checks.bindings import triton
from pytest_trt.checks.bindings.contract import locate
from pytest_trt.facts.events import Events
from pytest_trt.rules.contract.needs import judge_accepts
from pytest_trt.session import ModelSession
from pytest_trt.session.dry_run import without_gpu


def check(session: ModelSession) -> Events:
    engine = (without_gpu(session) or session).bindings().contract
    requests = session.settings.accepts
    yield from locate(session, judge_accepts(engine, requests))
    if server := triton.consumer(session):
        from pytest_trt.consumers.triton.clients import ClientView, judge_served_accepts

        view = ClientView.of(server.document, engine, auto_complete=server.auto_complete)
        yield from judge_served_accepts(view, list(filter(engine.profiles_accepting, requests)))
    session.bindings()  # If the snapshot was judged in the engine's place, the check is skipped.
