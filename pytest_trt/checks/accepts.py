"""`accepts`: some profile takes each request that production sends."""

from __future__ import annotations

from pytest_trt.checks.contract import locate
from pytest_trt.engine.dry_run import without_gpu
from pytest_trt.engine.session import Session
from pytest_trt.facts.events import Events
from pytest_trt.rules.needs import judge_accepts


def check(session: Session) -> Events:
    contract = (without_gpu(session) or session).bindings().contract
    yield from locate(session, judge_accepts(contract, session.settings.accepts))
    session.bindings()  # If the snapshot was judged in the engine's place, the check is skipped.
