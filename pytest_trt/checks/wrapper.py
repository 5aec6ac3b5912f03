"""`wrapper`: the file around a plan is whole, and what it says about the plan is true."""

from __future__ import annotations

from pytest_trt.engine.dry_run import without_gpu
from pytest_trt.engine.session import Session
from pytest_trt.facts.events import Events, Note, NotVerified
from pytest_trt.facts.wrapped import NO_CLAIMS
from pytest_trt.rules import wrapped as rules
from pytest_trt.rules.table import RULES


def check(session: Session) -> Events:
    yield from judge_files(session)
    claims = session.model.claims
    if claims == NO_CLAIMS:
        return
    if dry := without_gpu(session):
        label = session.project.label(session.snapshot_path)
        yield from rules.judge_bindings(claims, dry.bindings().contract, label)
    yield from judge_loaded(session)


def judge_files(session: Session) -> Events:
    """Judge what needs no GPU."""
    if (wrapped := session.model.wrapped) is None:
        return
    file = session.file()
    yield Note(wrapped.wrapper)
    yield from wrapped.faults
    yield from map(NotVerified, wrapped.gaps)
    yield from rules.judge_version(wrapped.claims, file)
    yield from _lost_plans(session)


def judge_loaded(session: Session) -> Events:
    claims, loaded = session.model.claims, session.loaded()
    yield from rules.judge_bindings(claims, loaded.bindings.contract, "the plan")
    # A plan of TensorRT-RTX is compiled for whichever GPU loads it.
    if (device := session.environment().device) and not session.file().rtx:
        yield from rules.judge_gpu(claims, device, loaded)


def _lost_plans(session: Session) -> Events:
    """The last of a file's plans reports a snapshot that is there for one more."""
    model = session.model
    if model.part is not None and model.part + 1 == model.plans_in_file > 1:
        path = session.project.snapshot_path(f"{model.whole}.{model.plans_in_file}")
        if path.exists():
            label = session.project.label(path)
            yield RULES["engine-missing"].finding(
                f"The file holds {model.plans_in_file} plans, and {label} is of a further one.",
                remedy="If the model now needs fewer plans, delete that snapshot.",
            )
