"""The part of the `contract` check that keeps the stored snapshot true, and writes it."""

from __future__ import annotations

from collections.abc import Generator

from msgspec.structs import replace

from pytest_trt.checks.bindings import sharing, triton
from pytest_trt.checks.bindings.changes import at_old_points, changes_of
from pytest_trt.checks.build import errors_among
from pytest_trt.facts.events import Event, Write
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import count, quote
from pytest_trt.files import snapshots
from pytest_trt.rules.contract import unknowns
from pytest_trt.rules.contract.changes import compare, keep_known, unknown_fields
from pytest_trt.rules.contract.grouping import grouped
from pytest_trt.rules.contract.labels import for_bare_plan
from pytest_trt.rules.table import RULES
from pytest_trt.selection.sources import selector_of
from pytest_trt.session import ModelSession
from pytest_trt.session.resolving import graph_contract

_OUTDATED = RULES["snapshot-outdated"]


def label_of(session: ModelSession) -> str:
    return session.project.label(session.snapshot_path)


def writer_of(session: ModelSession) -> ModelSession:
    """Return the file that the snapshot is written from. ONNX tells more than its engine does."""
    files = session.files_of(session.name)
    if session.model.fleet:  # Each release may have bindings of its own.
        release = session.model.target.release
        files = [file for file in sharing.sharers(session) if file.model.target.release == release]
        files.sort(key=ModelSession.is_for_another_runner)
    files.sort(key=lambda file: file.model.source != "onnx")
    return next((file for file in files if not triton.for_another_gpu(file)), files[0])


def against_stored(
    session: ModelSession, stored: Snapshot, current: Snapshot, known: list[Finding]
) -> list[Finding]:
    """Return the changes that are not `known` already, and whether the snapshot is outdated."""

    def explain(finding: Finding) -> Finding:
        remedy = f"{finding.remedy.removesuffix('.')}, or accept the change with --trt-update."
        return finding if finding.level == "info" else replace(finding, remedy=remedy)

    changes = changes_of(session, stored, current)
    lost = unknowns.became_unknown(stored, current) + _build_became_unknown(session, stored)
    if (changes or lost) and _is_added(session) and _needs_its_own(session, stored, current):
        own = session.project.label(sharing.own_path(session))
        message = f"This target has other bindings than {label_of(session)}, and there is no {own}."
        return [_OUTDATED.finding(message)]
    found = _besides(known, [*map(explain, changes), *lost])
    if changes:
        remedy = _how_to_update(session, "It is written from {}, and this file has to agree.")
        found.append(_OUTDATED.finding(_lacks(session, changes), remedy=remedy))
    elif subjects := unknowns.lacking(stored, current):
        message = f"{label_of(session)} lacks what this run knows: {'; '.join(subjects)}."
        remedy = _how_to_update(session, "Select only this file, or it is written from {}.")
        if unknown_fields(stored) != unknown_fields(keep_known(stored, current)):
            remedy += _where_to_update(session)
        found.append(_OUTDATED.finding(message, remedy=remedy))
    return found


def _is_added(session: ModelSession) -> bool:
    """Return whether the ref shows that this target is new, so that nothing of it can break."""
    return session.at_ref is not None and session.at_ref.lacks_target(session)


def _lacks(session: ModelSession, changes: list[Finding]) -> str:
    number = count(len(grouped(changes)), "change")
    return f"The engine has {number} that {label_of(session)} lacks."


def _how_to_update(session: ModelSession, if_shared: str) -> str:
    """`if_shared` is said of the file that an update is written from, if that is another."""
    if session.lacks_gpu_for(session.bindings):
        return f"{_OUTDATED.remedy} That needs a GPU, or the ONNX model."
    if (writer := writer_of(session)) is session:
        return _OUTDATED.remedy
    return f"{_OUTDATED.remedy} {if_shared.format(quote(writer.model.id))}"


def _where_to_update(session: ModelSession) -> str:
    if session.derived():
        return ""
    machine = "a GPU" if session.environment().device else "TensorRT-RTX"
    return f"\nDo that on a machine with {machine}. Later updates keep these values on any machine."


def against_released(
    session: ModelSession, released: Snapshot, stored: Snapshot, known: list[Finding]
) -> list[Finding]:
    """Return the breaks in the snapshot itself, which the next change would be held to."""
    label = label_of(session)
    remedy = f"Restore {label}, or write it from the model with --trt-update."
    changes = compare(released, stored)
    if session.model.nvinfer:
        from pytest_trt.consumers.deepstream.remedies import once_per_cause

        changes = once_per_cause(released, stored, changes)
    edits = (
        replace(change, message=f"{change.message}\nThis change is in {label}.", remedy=remedy)
        for change in changes
        if change.level != "info"
    )
    lost = unknowns.became_unknown(released, stored) + unknowns.lost_settings(released, stored)
    return _besides(known, [*edits, *lost])


def _besides(known: list[Finding], findings: list[Finding]) -> list[Finding]:
    said = {(each.rule, each.tensor, each.change) for each in known}
    return [each for each in findings if (each.rule, each.tensor, each.change) not in said]


def against_writer(writer: ModelSession, session: ModelSession) -> list[Finding]:
    remedy = (
        f"This file shares its snapshot with {quote(writer.model.id)}, which was taken as the "
        "contract. Make them agree, or give each a name with NAME=PATH."
    )
    written = writer.contract()
    if not (changes := compare(written, for_bare_plan(session.contract(), written))):
        return []
    outdated = _OUTDATED.finding(_lacks(session, changes))
    return [replace(change, remedy=remedy) for change in (*changes, outdated)]


def _build_became_unknown(session: ModelSession, stored: Snapshot) -> list[Finding]:
    """Return a finding if nothing tells any more how the snapshot's engine is built."""
    model, selectors = session.model, dict(session.options.patterns)
    if model.command and model.builder_settings is None and not model.unbuilt:
        return unknowns.unrecorded_build(stored)
    as_onnx = selector_of(model.path) == "onnx" and (session.settings.onnx or "onnx" in selectors)
    if not model.wrapped or not as_onnx or any(f.own_onnx() for f in session.files_of(model.name)):
        return []
    message = (
        f"{quote(model.id)} was an ONNX model, and is {model.wrapped.wrapper}.\n"
        "How its plan is built is not known, and its bindings cannot be read with no GPU."
    )
    remedy = "Check the ONNX model itself, or accept the change with --trt-update on a GPU machine."
    lost = unknowns.lost_settings(stored, replace(stored, builder_config=None))
    return [replace(finding, message=message, remedy=remedy) for finding in lost]


def update(
    session: ModelSession, stored: Snapshot | None, current: Snapshot
) -> Generator[Event, None, Snapshot]:
    """Write the snapshot if that changes it, and return it."""
    path = session.snapshot_path
    if _needs_its_own(session, stored, current):
        path, stored = sharing.own_path(session), None
    merged, label = _updated(session, stored, current), session.project.label(path)
    if merged == stored:
        return merged
    try:
        data = snapshots.encode(merged, label)
    except snapshots.SnapshotError as error:
        message = f"{label} cannot be written: {error}."
        raise Blocked(RULES["snapshot-not-written"].finding(message)) from None
    if stored and session.settings.callers:  # After the update, nothing would tell the old names.
        from pytest_trt.checks.bindings import callers

        if errors := errors_among(session, callers.check(session)):
            raise Blocked(*errors)
    changes = compare(stored, merged, at_old_points(session, stored, merged)) if stored else []
    yield Write(path, data, tuple(grouped(changes)))
    return merged


def _updated(session: ModelSession, stored: Snapshot | None, current: Snapshot) -> Snapshot:
    merged = current if stored is None else keep_known(stored, current)
    if _build_became_unknown(session, merged):
        bare = replace(merged, builder_config=None, builder_config_version=1)
        merged = keep_known(bare, current)
    return _with_marks(session, merged)


def _needs_its_own(session: ModelSession, stored: Snapshot | None, current: Snapshot) -> bool:
    """Return whether a target's bindings differ from those of the target that keeps the file."""
    if not session.model.fleet or not (kept := sharing.keeper(session, stored)):
        return False
    keeper, contract = kept
    if keeper.model.target.release == session.model.target.release:
        return False
    return sharing.differ(_updated(keeper, stored, contract), current)


def _with_marks(session: ModelSession, contract: Snapshot) -> Snapshot:
    """Mark the values that only an engine tells, so that a run with no GPU does not miss them."""
    if not session.model.is_from_onnx or (outline := session.graph()) is None:
        return contract
    # Reading the graph takes time, and only these can hide an output's sizes.
    opaque = session.model.target.major == 8 or any(
        node.branch_outputs or not node.standard for node in outline.nodes
    )
    marked = any(tensor.engine_only for tensor in contract.tensors)
    if (opaque or marked) and (graph := graph_contract(session)):
        return unknowns.with_engine_only(contract, graph, only_fewer=bool(session.derived()))
    return contract
