"""`accepts`: some profile takes each request that production sends."""

from __future__ import annotations

from pytest_trt.checks.contract import locate
from pytest_trt.engine.session import Session
from pytest_trt.facts.events import Events
from pytest_trt.rules.needs import judge_accepts


def check(session: Session) -> Events:
    yield from locate(session, judge_accepts(session.bindings().contract, session.settings.accepts))
