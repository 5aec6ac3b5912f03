"""`contract`: the bindings are those of the stored snapshot and, if asked, of a git ref's."""

from __future__ import annotations

import contextlib

from msgspec.structs import replace

from pytest_trt.checks.bindings.changes import uncompared
from pytest_trt.checks.bindings.consumers import contract_of
from pytest_trt.checks.bindings.stored import (
    against_released,
    against_stored,
    against_writer,
    label_of,
    update,
    writer_of,
)
from pytest_trt.facts.events import Events, JudgedAgainst, Note, NotVerified, Skipped
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.files import snapshots
from pytest_trt.rules.build_settings import judge_unrecorded
from pytest_trt.rules.contract.changes import compare, keep_known, unknown_fields
from pytest_trt.rules.contract.labels import for_bare_plan
from pytest_trt.rules.contract.unknowns import became_unknown
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession
from pytest_trt.session.at_ref import Judging
from pytest_trt.session.hooks import users_code
from pytest_trt.settings.command import update_command


def check(session: ModelSession) -> Events:
    if session.model.is_engine_file:
        yield from _judge_engine_file(session)
    if session.manifest_in_place():
        yield from judge(session, contract_of(session))
        return
    if session.lacks_gpu_for(session.bindings):
        yield from _without_engine(session)
    current = contract_of(session)
    yield from judge(session, current)
    if current.labels and not session.labels():
        yield NotVerified("the class names, which only the ONNX model has")


def _judge_engine_file(session: ModelSession) -> Events:
    """Judge whether the file is still the model's own, where no GPU would show that."""
    model, at_ref, found = session.model, session.at_ref, list[Finding]()
    if session.lacks_gpu_for(session.loaded):
        from pytest_trt.checks.bindings import manifest

        if stand_in := session.manifest_in_place():
            yield from manifest.judge_stand_in(session, stand_in)
        else:
            found = manifest.judge_lack(session)
            yield from found or manifest.judge_bare_pointer(session)
        if model.unbuilt and at_ref:
            yield from at_ref.judge_absent_file(session)
    if at_ref and at_ref.has_snapshot and not found:
        yield from at_ref.judge_manifest(session)


def judge(session: ModelSession, current: Snapshot, *, may_write: bool = True) -> Events:
    current = session.model.claims.in_order(current)
    yield Note(str(current))
    released, found = yield from _against_ref(session, _completed(session, current))
    updating = session.options.update
    try:
        stored = session.snapshot()
        yield JudgedAgainst(released or stored)
        found += _users_rules(session, current, released or stored)
        if updating and not may_write:
            found += compare(contract_of(session), current)
        elif updating and (writer := writer_of(session)) is not session:
            found += against_writer(writer, session)
        elif updating:
            written = yield from update(session, stored, current)
            found += became_unknown(written, current)  # The update has kept these values.
            found += against_released(session, released, written, found) if released else ()
        elif stored is None:
            yield from _missing(session)
        else:
            found += against_released(session, released, stored, found) if released else ()
            found += against_stored(session, stored, current, found)
            found += judge_unrecorded(stored, current, label_of(session))
    except Blocked:
        yield from locate(session, found)  # Nothing that blocks the rest may hide a break.
        raise
    yield from locate(session, found)  # Only now, since an update moves the lines.
    older = list(filter(None, (released, None if updating else stored)))
    yield from map(NotVerified, unknown_fields(current, *older))
    yield from (NotVerified(gap) for old in older for gap in uncompared(session, old, current))


def _completed(session: ModelSession, current: Snapshot) -> Snapshot:
    """Fill in what only the snapshot knows, so that a change needs one waiver on any machine."""
    with contextlib.suppress(Blocked):  # A damaged snapshot is reported later.
        if stored := session.snapshot():
            return keep_known(stored, current)
    return current


def locate(session: ModelSession, findings: list[Finding]) -> list[Finding]:
    """Return the findings with their lines in the stored snapshot, if that can be read."""
    if not findings:
        return []
    try:
        data = session.snapshot_path.read_bytes()
        lines = snapshots.Lines(data, snapshots.loads(data, ""))
    except (OSError, snapshots.SnapshotError):
        return findings
    label = label_of(session)
    return [f if f.file else replace(f, file=label, line=lines.of(f)) for f in findings]


def _without_engine(session: ModelSession) -> Events:
    """With no GPU, the stored snapshot can still be required, and judged against the ref."""
    at_ref, unbuilt = session.at_ref, session.model.unbuilt and not session.model.command
    if not session.options.update:
        if (stored := session.snapshot()) is not None:
            yield from _judge_stored(session, stored)
        elif not unbuilt or (at_ref and at_ref.has_snapshot):
            yield from _missing(session)
    elif writer_of(session) is session and not unbuilt and not session.is_for_another_runner():
        what = "the model's command" if session.model.command else "reading an engine's bindings"
        message = f"{label_of(session)} cannot be written: {what} needs a GPU."
        other = "" if session.model.command else ", or from the ONNX model with --trt-onnx"
        remedy = f"Run the update on a GPU machine{other}."
        raise Blocked(RULES["snapshot-not-written"].finding(message, remedy=remedy))


def _judge_stored(session: ModelSession, stored: Snapshot) -> Events:
    released, found = yield from _against_ref(session, stored)
    if released:
        found += against_released(session, released, stored, found)
        yield from map(NotVerified, uncompared(session, released, stored))
    if session.settings.labels or not session.model.unbuilt:  # The names need no GPU.
        current = for_bare_plan(replace(stored, labels=session.labels()), stored)
        found += against_stored(session, stored, current, found)
    yield from locate(session, found)


def _missing(session: ModelSession) -> Events:
    message = f"There is no {label_of(session)} to compare the bindings with."
    remedy = f"Write it, and commit it:\n  {update_command(session.options)}"
    finding = RULES["snapshot-missing"].finding(message, remedy=remedy)
    if session.at_ref and session.at_ref.has_snapshot:
        raise Blocked(finding)  # There is a contract, and the next change would not be held to it.
    yield from (finding, Skipped(message))


def _against_ref(session: ModelSession, current: Snapshot) -> Judging:
    if session.at_ref is None:
        return None, []
    return (yield from session.at_ref.judge(session, current))


def _users_rules(
    session: ModelSession, contract: Snapshot, snapshot: Snapshot | None
) -> list[Finding]:
    with users_code("pytest_trt_check"):
        hook = session.options.hooks.check
        answers = hook(model=session.name, contract=contract, snapshot=snapshot)
        findings = [finding for answer in answers for finding in answer]
        for finding in findings:
            if not isinstance(finding, Finding):
                raise TypeError(f"{finding!r} is not a Finding; make one with Rule.finding()")
    return findings
