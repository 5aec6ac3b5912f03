"""The commands that work on files and rules."""

from __future__ import annotations

import contextlib
from argparse import Namespace
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.checks import file, load, wrapper
from pytest_trt.cli.answer import Answer
from pytest_trt.cli.files import Files, file_kind, judge_model
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.events import Events, NotVerified
from pytest_trt.facts.findings import Blocked, Gap, has_error
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import count, names, nearest, quote
from pytest_trt.facts.wrapped import Claims
from pytest_trt.files import snapshots
from pytest_trt.files.headers import read_header
from pytest_trt.reports.text import inert, render_bindings
from pytest_trt.rules.contract import changes
from pytest_trt.rules.contract.labels import for_bare_plan
from pytest_trt.rules.table import GROUPS, RULES
from pytest_trt.session import ModelSession


def inspect(arguments: Namespace, answer: Answer) -> None:
    files = Files("inspect", arguments, answer, arguments.file)
    plans = []
    for path in files.plans(arguments.file):
        data: dict[str, object] = {}
        with contextlib.closing(files.open(path, arguments.build)) as session:
            events = partial(_inspect, session, path, answer.before, data, arguments.header_only)
            files.judge(session.name, events)
        plans.append(data)
    answer.data |= plans[0] if len(plans) == 1 else {"plans": plans}


def _inspect(
    session: ModelSession, path: Path, lines: list[str], data: dict[str, object], header_only: bool
) -> Events:
    if session.model.wrapped and session.model.path.is_file():  # For when no plan is found in it.
        data["file"] = read_header(session.model.path)
    header = data["file"] = session.header()
    lines.append(inert(f"{path}: {header}, {count(header.size, 'byte')}"))
    if wrapped := session.model.wrapped:
        data["claims"] = wrapped.claims
        lines.append(inert(f"It is in {wrapped.wrapper}{_said(wrapped.claims)}."))
    yield from file.check(session)
    yield from wrapper.judge_files(session)
    if header_only:
        return
    try:
        bindings = data["bindings"] = session.bindings()
    except Blocked as blocked:
        if blocked.finding.rule != "gpu-missing":
            raise
        remedy = "Run on a GPU machine, or pass --header-only."
        raise Blocked(replace(blocked.finding, remedy=remedy)) from None
    lines.append(render_bindings(bindings))
    yield from map(NotVerified, bindings.diagnostics)
    if built := not session.derived() and session.built():
        data["builder_config"] = built.config
        lines.append(inert(str(built.config)))
    yield from judge_model(session)
    if bindings.source == "engine":
        yield from load.check(session)
        yield from wrapper.judge_loaded(session)


def _said(claims: Claims) -> str:
    parts = (
        claims.inputs and f"inputs {names(claims.inputs)}",
        claims.outputs and f"outputs {names(claims.outputs)}",
        claims.compute_capability and f"compute capability {claims.compute_capability}",
        claims.hardware_compatible and "hardware-compatible",
        claims.platform,
        claims.tensorrt and f"version {claims.tensorrt}",
    )
    said = "; ".join(str(part) for part in parts if part)
    return f", which says: {said}" if said else ""


def snapshot(arguments: Namespace, answer: Answer) -> None:
    answer.findings_to_stderr = True
    files = Files("snapshot", arguments, answer, arguments.file)
    _, taken = files.contract(arguments.file, arguments.build)
    if taken is None or has_error(answer.findings):
        return
    output = arguments.output
    if output is None:
        answer.before.append(snapshots.dumps(taken).removesuffix("\n"))
    else:
        taken = _write(output, taken, of_a_plan=file_kind(arguments.file) == "engine")
        answer.before.append(inert(f"Wrote {output}: {taken}"))
    answer.data["snapshot"] = taken
    answer.gaps += (Gap("snapshot", gap) for gap in changes.unverified(taken))


def _write(path: Path, taken: Snapshot, *, of_a_plan: bool) -> Snapshot:
    """Write the snapshot, over nothing but an older one."""
    if path.name.endswith(snapshots.MANIFEST_SUFFIX):
        raise UsageError(f"{path} is the name of a manifest, which only --trt-save writes.")
    try:
        if path.is_file() and path.stat().st_size and (stored := snapshots.read(path, str(path))):
            taken = changes.keep_known(stored, for_bare_plan(taken, stored) if of_a_plan else taken)
        snapshots.write(path, taken)
    except snapshots.SnapshotError as error:
        raise UsageError(f"{error}\nIt was left as it is. Delete it, or write elsewhere.") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from None
    return taken


def rules(arguments: Namespace, answer: Answer) -> None:
    answer.data["rules"] = list(RULES.values())
    width = max(map(len, RULES))
    for title, group in GROUPS.items():
        answer.before.append(title)
        answer.before += (f"  {r.id:{width}}  {r.level:7}  {r.summary}" for r in group)


def explain(arguments: Namespace, answer: Answer) -> None:
    rule = RULES.get(arguments.rule.lower())
    if rule is None:
        raise UsageError(f"{quote(arguments.rule)} is not a rule. {nearest(arguments.rule, RULES)}")
    answer.data["rule"] = rule
    answer.before += (str(rule), f"  Why it matters: {rule.why}", f"  Remedy: {rule.remedy}")
