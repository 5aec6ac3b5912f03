"""What the `contract`, `triton` and `deepstream` checks share."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from pytest_trt.facts.events import Events, Note, NotVerified
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.rules.contract.labels import for_bare_plan
from pytest_trt.session import ModelSession

if TYPE_CHECKING:  # The consumers are imported only for a model that has one.
    from pytest_trt.consumers.source import Consumer


def contract_of(session: ModelSession) -> Snapshot:
    """Return the file's contract. A plan with no class names gets those of its ONNX model."""
    contract = session.contract()
    with contextlib.suppress(Blocked):  # The `contract` check reports a damaged snapshot.
        if not session.model.is_from_onnx:
            return for_bare_plan(contract, session.snapshot())
    return contract


def judge_engine(session: ModelSession, consumer: Consumer) -> Events:
    """Judge the engine's contract or, where the user allows for no GPU, the stored one."""
    if engine := session.snapshot_in_place():
        label = session.label_in_place()
        yield Note(f"judged {label}")
        yield NotVerified(f"the engine itself: with no GPU, {label} was judged in its place")
    else:
        engine = contract_of(session)
        yield Note(f"judged the {session.bindings().source}")
    yield from consumer.judge(engine)
