"""`wrapper`: the file around a plan is whole, and what it says about the plan is true."""

from __future__ import annotations

from pathlib import Path

from pytest_trt.facts.events import Events, Note, NotVerified
from pytest_trt.facts.text import count, quote
from pytest_trt.facts.wrapped import NO_CLAIMS, Wrapped
from pytest_trt.rules.failures import wrapped as rules
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession
from pytest_trt.session.dry_run import without_gpu


def check(session: ModelSession) -> Events:
    yield from judge_files(session)
    claims = session.model.claims
    if claims == NO_CLAIMS:
        return
    if dry := without_gpu(session):
        label = session.label_in_place()
        yield from rules.judge_bindings(claims, dry.bindings().contract, label)
        yield from rules.judge_order(claims, dry.bindings().contract, label)
    yield from judge_loaded(session)


def judge_files(session: ModelSession) -> Events:
    """Judge what needs no GPU."""
    if (wrapped := session.model.wrapped) is None:
        return
    file = session.file()
    yield Note(wrapped.wrapper)
    yield from wrapped.faults
    yield from map(NotVerified, wrapped.gaps)
    yield from rules.judge_version(wrapped.claims, file)
    yield from _other_snapshots(session, wrapped)


def judge_loaded(session: ModelSession) -> Events:
    claims, loaded = session.model.claims, session.loaded()
    yield from rules.judge_bindings(claims, loaded.bindings.contract, "the plan")
    # A plan of TensorRT-RTX is compiled for whichever GPU loads it.
    if (device := session.environment().device) and not session.file().rtx:
        yield from rules.judge_gpu(claims, device, loaded)


def _other_snapshots(session: ModelSession, wrapped: Wrapped) -> Events:
    """Report a snapshot from when the model had another number of plans, which now holds none."""
    model, project = session.model, session.project
    if wrapped.part:  # The first plan speaks for all.
        return
    if model.part is None:
        others = [f"{model.whole}.0"]
    else:
        others = [model.whole, f"{model.whole}.{wrapped.parts}"]
    for path in filter(Path.exists, map(project.snapshot_path, others)):
        if all(peer.snapshot_path != path for peer in session.peers.values()):
            yield RULES["engine-missing"].finding(
                f"{quote(model.whole)} has {count(wrapped.parts, 'plan')}, and "
                f"{project.label(path)} is of none of them.",
                remedy="If the model is now split in another way, delete its old snapshots.",
            )
