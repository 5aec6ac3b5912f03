"""`pytest-trt diff`: the changes to one contract or to a whole release, and the version bump."""

from __future__ import annotations

import contextlib
import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.checks.bindings.changes import at_old_points
from pytest_trt.cli.answer import Answer
from pytest_trt.cli.files import Files, file_kind
from pytest_trt.cli.served import Configs
from pytest_trt.cli.sides import Side
from pytest_trt.consumers.blame import name_broken
from pytest_trt.consumers.deepstream.consumer import DeepStream
from pytest_trt.consumers.source import Consumer
from pytest_trt.consumers.triton.consumer import Triton, config_file
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.events import Events, NotVerified
from pytest_trt.facts.findings import Finding, GapRule
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import count, quote
from pytest_trt.files.snapshots import model_name
from pytest_trt.reports.markdown import render_release_notes
from pytest_trt.reports.text import inert
from pytest_trt.rules.contract.changes import bump, compare, unknown_fields, unverified
from pytest_trt.rules.contract.labels import for_bare_plan
from pytest_trt.rules.contract.points import Answers, OldPoints
from pytest_trt.rules.contract.unknowns import became_unknown
from pytest_trt.rules.table import RULES
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import ModelSettings, Project
from pytest_trt.settings.targets import model_of

_Changes = dict[str, list[Finding]]  # By model.


def diff(arguments: Namespace, answer: Answer) -> None:
    old, new = Side.parse(arguments.old), Side.parse(arguments.new)
    one_model = old.is_file or new.is_file
    changes = (_of_files if one_model else _of_a_release)(old, new, arguments, answer)
    if not changes:
        answer.checked = False
        return
    for name, each in changes.items():  # A gap is no change, unless a change has opened it.
        changes[name] = [f for f in each if f.change or not isinstance(RULES.get(f.rule), GapRule)]
    found = [change for each in changes.values() for change in each]
    overall = answer.data["bump"] = bump(found)
    bumps = answer.data["bumps"] = {name: bump(each) for name, each in changes.items()}
    if arguments.format == "markdown":
        answer.markdown = render_release_notes(changes, answer.gaps)
    answer.after += [""] if found else []
    if len(changes) > 1 or not one_model:
        answer.after += (inert(f"{quote(name)}: {step}") for name, step in bumps.items())
    total = count(len(found), "change") if found else "No change"
    answer.after.append(f"{total}. Version bump: {overall}.")


def _on_disk(*sides: Side) -> dict[Side, Path]:
    return {side: side.path for side in sides if side.path and not side.ref}


def _of_files(old: Side, new: Side, arguments: Namespace, answer: Answer) -> _Changes:
    """Compare two files. The plans of wrappers that have several are paired in their order."""
    if any(side.path and not side.is_file for side in (old, new)):
        raise UsageError("Give two files or two folders. git:REF can stand for either.")
    on_disk = _on_disk(old, new)
    files = Files("diff", arguments, answer, *on_disk.values())
    plans = {side: list(map(Side, files.plans(path))) for side, path in on_disk.items()}
    most = max(map(len, plans.values()), default=1)
    before, after = (plans.get(side, [side] * (1 if side.path else most)) for side in (old, new))
    pairs = [_of_one_model(*pair, files, arguments) for pair in zip(before, after, strict=False)]
    if not all(pairs):
        return {}
    changes = {name: found for pair in pairs for name, found in pair.items()}
    if len(before) != len(after):
        message = (
            f"{arguments.old} has {count(len(before), 'plan')}, and {arguments.new} {len(after)}."
        )
        rule = RULES["model-removed" if len(after) < len(before) else "model-added"]
        finding = rule.finding(message, change=f"{len(before)} -> {len(after)}")
        name = Path(arguments.new).stem
        changes[name] = changes.get(name, []) + files.judge(name, lambda: [finding]).findings
    return changes


def _of_one_model(old: Side, new: Side, files: Files, arguments: Namespace) -> _Changes:
    on_disk = _on_disk(old, new)
    old_build = arguments.build if arguments.old_build is None else arguments.old_build
    # A bare git:REF stands for the snapshot of the other side's model.
    stored = old.path or new.path or Path()
    name, contracts = model_name(stored), list[Snapshot | None]()
    for side, flags in ((old, old_build), (new, arguments.build)):
        name, taken = files.contract(on_disk[side], flags) if side in on_disk else (name, None)
        contracts.append(taken)
    if on_disk and file_kind(stored) != "snapshot":
        stored = files.snapshot_of(stored)
    before, after = (
        side.read(absolute(Path.cwd(), side.path or stored)) if side.ref else taken
        for side, taken in zip((old, new), contracts, strict=True)
    )
    if before is None or after is None:
        return {}
    gaps = []
    if new in on_disk and file_kind(on_disk[new]) == "engine":
        bare, after = after, for_bare_plan(after, before)
        gaps = [] if bare is after else ["the class names, which only the ONNX model has"]
    answers: Answers = {}
    if new in on_disk and file_kind(on_disk[new]) != "snapshot":
        with contextlib.closing(files.open(on_disk[new], arguments.build)) as session:
            answers = at_old_points(session, before, after)
    changes = compare(before, after, answers) + became_unknown(before, after)
    found = name_broken(_consumers(files.project, name), before, after, changes)
    gaps += unknown_fields(before, after) + OldPoints(before, after, answers).uncompared()
    was, now = (absolute(Path.cwd(), side.path or stored) for side in (old, new))
    events = [*found, *Configs(old, new).compare(name, (was, before), (now, after))]
    return {name: files.judge(name, lambda: (*events, *map(NotVerified, gaps))).findings}


def _of_a_release(old: Side, new: Side, arguments: Namespace, answer: Answer) -> _Changes:
    files = Files("diff", arguments, answer)
    root = files.project.root
    given = absolute(Path.cwd(), old.path or new.path or root)
    folder = given if given.is_relative_to(root) else root
    before, after = old.snapshots(folder), new.snapshots(folder)
    configs = Configs(old, new)
    models = {model_name(path) for path in (*before.values(), *after.values())}

    def events(title: str) -> Events:
        if title not in after:
            yield RULES["model-removed"].finding("The model is gone.", change="present -> removed")
        elif title not in before:
            yield RULES["model-added"].finding(f"The model is new: {new.read(after[title])}.")
        else:
            pair = old.read(before[title]), new.read(after[title])
            yield from (*compare(*pair), *became_unknown(*pair))
            was, now = (before[title], pair[0]), (after[title], pair[1])
            yield from configs.compare(model_of(model_name(after[title]), models), was, now)
            yield from (NotVerified(f"{quote(title)}: {gap}") for gap in unverified(*pair))

    changes = {}
    for title in sorted(before.keys() | after.keys()):
        found, path = list(events(title)), after.get(title) or before[title]
        outcome = files.evaluate(path.parent, model_of(model_name(path), models), found)
        outcome.findings = [replace(change, model=title) for change in outcome.findings]
        answer.add("diff", outcome)
        changes[title] = outcome.findings
    return changes


def _consumers(project: Project, name: str) -> Iterator[Consumer]:
    settings = project.settings.models.get(name, ModelSettings())
    if settings.triton is not None:
        yield Triton(config_file(project.root / settings.triton), os.path.relpath)
    if settings.deepstream is not None:
        yield DeepStream(project.root / settings.deepstream, os.path.relpath)
