"""`contract`: the bindings are those of the stored snapshot and, if asked, of a git ref's."""

from __future__ import annotations

from msgspec.structs import replace

from pytest_trt.checks.bindings import deepstream, triton
from pytest_trt.checks.bindings.consumers import contract_of
from pytest_trt.facts.events import Events, JudgedAgainst, Note, NotVerified, Skipped, Write
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import count, quote
from pytest_trt.files import snapshots
from pytest_trt.rules.build_settings import judge_unrecorded
from pytest_trt.rules.contract.changes import compare, keep_known, unverified
from pytest_trt.rules.contract.labels import for_bare_plan
from pytest_trt.rules.table import RULES
from pytest_trt.session import Judging, ModelSession
from pytest_trt.session.hooks import users_code
from pytest_trt.settings.command import update_command


def check(session: ModelSession) -> Events:
    if session.lacks_gpu_for(session.bindings):
        yield from _without_engine(session)
    current = contract_of(session)
    yield from judge(session, current)
    if current.labels and not session.labels():
        yield NotVerified("the class names, which only the ONNX model has")


def judge(session: ModelSession, current: Snapshot, *, may_write: bool = True) -> Events:
    current = session.model.claims.in_order(current)
    yield Note(str(current))
    released, found = yield from _against_ref(session, current)
    updating = session.options.update
    try:
        stored = session.snapshot()
        yield JudgedAgainst(released or stored)
        found += _users_rules(session, current, released or stored)
        if updating and not may_write:
            found += compare(contract_of(session), current)
        elif updating and (writer := _writer(session)) is not session:
            found += _against_writer(writer, session)
        elif updating:
            yield from _update(session, stored, current)
        elif stored is None:
            yield from _missing(session)
        else:
            found += _against_stored(session, stored, current, found)
            found += judge_unrecorded(stored, current, _label(session))
    except Blocked:
        yield from locate(session, found)  # Nothing that blocks the rest may hide a break.
        raise
    yield from locate(session, found)  # Only now, since an update moves the lines.
    compared = filter(None, (current, released, None if updating else stored))
    yield from map(NotVerified, unverified(*compared))
    if current.labels and stored and not stored.labels and not updating:
        yield NotVerified(f"the class names, until --trt-update adds them to {_label(session)}")


def locate(session: ModelSession, findings: list[Finding]) -> list[Finding]:
    """Return the findings with their lines in the stored snapshot, if that can be read."""
    if not findings:
        return []
    try:
        data = session.snapshot_path.read_bytes()
        lines = snapshots.Lines(data, snapshots.loads(data, ""))
    except (OSError, snapshots.SnapshotError):
        return findings
    return [
        finding if finding.file else replace(finding, file=_label(session), line=lines.of(finding))
        for finding in findings
    ]


def _label(session: ModelSession) -> str:
    return session.project.label(session.snapshot_path)


def _without_engine(session: ModelSession) -> Events:
    """With no GPU, the stored snapshot can still be required, and judged against the ref."""
    at_ref, unbuilt = session.at_ref, session.model.unbuilt
    if unbuilt and at_ref:
        yield from at_ref.judge_absent_file(session)
    if not session.options.update:
        if (stored := session.snapshot()) is not None:
            yield from _judge_stored(session, stored)
        elif not unbuilt or (at_ref and at_ref.has_snapshot):
            yield from _missing(session)
    elif _writer(session) is session and not unbuilt:
        message = f"{_label(session)} cannot be written: reading an engine's bindings needs a GPU."
        remedy = "Run the update on a GPU machine, or from the ONNX model with --trt-onnx."
        raise Blocked(RULES["snapshot-not-written"].finding(message, remedy=remedy))


def _judge_stored(session: ModelSession, stored: Snapshot) -> Events:
    _, found = yield from _against_ref(session, stored)
    if session.settings.labels or not session.model.unbuilt:  # The names need no GPU.
        current = for_bare_plan(replace(stored, labels=session.labels()), stored)
        found += _against_stored(session, stored, current, found)
    yield from locate(session, found)


def _missing(session: ModelSession) -> Events:
    message = f"There is no {_label(session)} to compare the bindings with."
    remedy = f"Write it, and commit it:\n  {update_command(session.options)}"
    finding = RULES["snapshot-missing"].finding(message, remedy=remedy)
    if session.at_ref and session.at_ref.has_snapshot:
        raise Blocked(finding)  # There is a contract, and the next change would not be held to it.
    yield from (finding, Skipped(message))


def changes_of(session: ModelSession, old: Snapshot, new: Snapshot) -> list[Finding]:
    """Return the changes, each with the consumers that it breaks."""
    changes = compare(old, new)
    if not changes or session.model.consumer is None:
        return changes
    from pytest_trt.consumers.blame import name_broken

    consumers = filter(None, (triton.consumer(session), deepstream.consumer(session)))
    return name_broken(consumers, old, new, changes)


def _against_ref(session: ModelSession, current: Snapshot) -> Judging:
    if session.at_ref is None:
        return None, []
    return (yield from session.at_ref.judge(session, current))


def _against_stored(
    session: ModelSession, stored: Snapshot, current: Snapshot, known: list[Finding]
) -> list[Finding]:
    def explain(finding: Finding) -> Finding:
        remedy = f"{finding.remedy.removesuffix('.')}, or accept the change with --trt-update."
        return finding if finding.level == "info" else replace(finding, remedy=remedy)

    if not (changes := changes_of(session, stored, current)):
        return []
    said = {(finding.rule, finding.message) for finding in known}
    found = [explain(change) for change in changes if (change.rule, change.message) not in said]
    message = f"The engine has {count(len(changes), 'change')} that {_label(session)} lacks."
    return [*found, RULES["snapshot-outdated"].finding(message)]


def _writer(session: ModelSession) -> ModelSession:
    """Return the file that the snapshot is written from. ONNX tells more than its engine does."""
    files = sorted(session.files_of(session.name), key=lambda file: file.model.source != "onnx")
    return next((file for file in files if not triton.for_another_gpu(file)), files[0])


def _against_writer(writer: ModelSession, session: ModelSession) -> list[Finding]:
    remedy = (
        f"This file shares its snapshot with {quote(writer.model.id)}, which was taken as the "
        "contract. Make them agree, or give each a name with NAME=PATH."
    )
    written = writer.contract()
    current = for_bare_plan(session.contract(), written)
    return [replace(change, remedy=remedy) for change in compare(written, current)]


def _update(session: ModelSession, stored: Snapshot | None, current: Snapshot) -> Events:
    merged = current if stored is None else keep_known(stored, current)
    if merged == stored:
        return
    try:
        data = snapshots.encode(merged, _label(session))
    except snapshots.SnapshotError as error:
        message = f"{_label(session)} cannot be written: {error}."
        raise Blocked(RULES["snapshot-not-written"].finding(message)) from None
    yield Write(session.snapshot_path, data, tuple(compare(stored, merged)) if stored else ())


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
