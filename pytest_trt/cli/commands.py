"""The commands that work on files and rules."""

from __future__ import annotations

import contextlib
import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.checks import build, file, load
from pytest_trt.cli.answer import Answer
from pytest_trt.cli.files import Files
from pytest_trt.consumers.blame import name_broken
from pytest_trt.consumers.deepstream.consumer import DeepStream
from pytest_trt.consumers.source import Consumer
from pytest_trt.consumers.triton.consumer import Triton, config_file
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.events import Events, NotVerified
from pytest_trt.facts.findings import Blocked, Gap
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import count, nearest, quote
from pytest_trt.files import snapshots
from pytest_trt.reports.text import inert, render_bindings
from pytest_trt.rules import contract
from pytest_trt.rules.table import GROUPS, RULES
from pytest_trt.settings.project import ModelSettings, Project


def inspect(arguments: Namespace, answer: Answer) -> None:
    def events() -> Events:
        header = answer.data["file"] = session.header()
        answer.before.append(inert(f"{arguments.file}: {header}, {count(header.size, 'byte')}"))
        yield from file.check(session)
        if arguments.header_only:
            return
        try:
            bindings = answer.data["bindings"] = session.bindings()
        except Blocked as blocked:
            if blocked.finding.rule != "gpu-missing":
                raise
            remedy = "Run on a GPU machine, or pass --header-only."
            raise Blocked(replace(blocked.finding, remedy=remedy)) from None
        answer.before.append(render_bindings(bindings))
        yield from map(NotVerified, bindings.diagnostics)
        if built := session.built():
            answer.data["builder_config"] = built.config
            answer.before.append(inert(str(built.config)))
        yield from build.check(session)
        yield from load.check(session) if bindings.source == "engine" else ()

    files = Files("inspect", arguments, answer, arguments.file)
    with contextlib.closing(files.open(arguments.file, arguments.build)) as session:
        files.judge(session.name, events)


def snapshot(arguments: Namespace, answer: Answer) -> None:
    answer.findings_to_stderr = True
    files = Files("snapshot", arguments, answer, arguments.file)
    _, taken = files.contract(arguments.file, arguments.build)
    if taken is None:
        return
    output = arguments.output
    if output is None:
        answer.before.append(snapshots.dumps(taken).removesuffix("\n"))
    else:
        taken = _write(output, taken)
        answer.before.append(inert(f"Wrote {output}: {taken}"))
    answer.data["snapshot"] = taken
    answer.gaps += (Gap("snapshot", gap) for gap in contract.unverified(taken))


def _write(path: Path, taken: Snapshot) -> Snapshot:
    """Write the snapshot, over nothing but an older one."""
    try:
        if path.is_file() and path.stat().st_size and (stored := snapshots.read(path, str(path))):
            taken = contract.keep_known(stored, taken)
        snapshots.write(path, taken)
    except snapshots.SnapshotError as error:
        raise UsageError(f"{error}\nIt was left as it is. Delete it, or write elsewhere.") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from None
    return taken


def _consumers(project: Project, name: str) -> Iterator[Consumer]:
    settings = project.settings.models.get(name, ModelSettings())
    if settings.triton is not None:
        yield Triton(config_file(project.root / settings.triton), os.path.relpath)
    if settings.deepstream is not None:
        yield DeepStream(project.root / settings.deepstream, os.path.relpath)


def diff(arguments: Namespace, answer: Answer) -> None:
    files = Files("diff", arguments, answer, arguments.old, arguments.new)
    old_build = arguments.build if arguments.old_build is None else arguments.old_build
    _, old = files.contract(arguments.old, old_build)
    name, new = files.contract(arguments.new, arguments.build)
    if old is None or new is None:
        answer.checked = False
        return
    found = name_broken(_consumers(files.project, name), old, new, contract.compare(old, new))
    gaps = map(NotVerified, contract.unverified(old, new))
    changes = files.judge(name, lambda: (*found, *gaps)).findings
    bump = answer.data["bump"] = contract.bump(changes)
    answer.after.append(
        f"\n{count(len(changes), 'change')}. Version bump: {bump}."
        if changes
        else "No change. Version bump: none."
    )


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
