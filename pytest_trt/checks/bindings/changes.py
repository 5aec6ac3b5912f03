"""The changes from an older contract to a model's, with what only the model itself can tell."""

from __future__ import annotations

from pytest_trt.checks.bindings import deepstream, triton
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.rules.contract.changes import compare
from pytest_trt.rules.contract.points import Answers, OldPoints
from pytest_trt.session import ModelSession
from pytest_trt.session.resolving import resolve


def changes_of(session: ModelSession, old: Snapshot, new: Snapshot) -> list[Finding]:
    """Return the changes, each with the consumers that it breaks."""
    changes = compare(old, new, at_old_points(session, old, new))
    if not changes or session.model.consumer is None:
        return changes
    from pytest_trt.consumers.blame import name_broken
    from pytest_trt.consumers.deepstream.remedies import explain_changes

    if session.model.nvinfer:
        changes = explain_changes(session.model.nvinfer, old, new, changes)
    consumers = filter(None, (triton.consumer(session), deepstream.consumer(session)))
    return name_broken(consumers, old, new, changes)


def uncompared(session: ModelSession, old: Snapshot, new: Snapshot) -> list[str]:
    """Return the old points at which neither the contract nor the model tells an output's sizes."""
    return [] if old == new else OldPoints(old, new, at_old_points(session, old, new)).uncompared()


def at_old_points(session: ModelSession, old: Snapshot, new: Snapshot) -> Answers:
    """Return what the model gives for the old requests that its contract, `new`, does not list."""
    requests = {} if old == new else OldPoints(old, new).to_ask()
    if not requests or not _describes_the_model(session, new):
        return {}
    # A profile's min and opt are often one request.
    keys = {at: (at[0], *request.items()) for at, request in requests.items()}
    questions = {keys[at]: (request, [at[0]]) for at, request in requests.items()}
    found = session.once((*questions,), lambda: resolve(session, list(questions.values())))
    answers = dict(zip(questions, found, strict=True))
    # If no sizes were found for an added input, the old request is not shown to be at fault.
    whole = new.inputs.keys()
    return {
        at: answers[key]
        for at, key in keys.items()
        if answers[key].taken or requests[at].keys() == whole
    }


def _describes_the_model(session: ModelSession, contract: Snapshot) -> bool:
    """A snapshot in an engine's place does not, nor does a test's report of another engine."""
    if session.lacks_gpu_for(session.bindings) or session.model.unbuilt:
        return False
    bindings = Snapshot(1, contract.profile_count, contract.tensors)
    return all(c.rule == "tensor-reordered" for c in compare(session.bindings().contract, bindings))
