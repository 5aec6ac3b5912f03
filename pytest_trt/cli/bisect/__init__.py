"""`pytest-trt bisect`: the first node at which an engine goes wrong."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.util
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path

from pytest_trt.cli.answer import Answer
from pytest_trt.cli.files import Files, file_kind
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.commands import WrittenEngine
from pytest_trt.facts.findings import CheckResult, Report, has_error
from pytest_trt.facts.snapshot import POINTS
from pytest_trt.facts.text import names
from pytest_trt.reports.formats import check_target, remove_old, write_report
from pytest_trt.reports.text import inert
from pytest_trt.selection.models import samples_of
from pytest_trt.session import ModelSession
from pytest_trt.session.command import as_onnx, last_engines
from pytest_trt.settings.monorepo import Projects
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import load_project

_BAR = 20
_VERDICTS = ("node-at-fault", "fault-vanished")


def bisect(arguments: Namespace, answer: Answer) -> None:
    recorded = _recorded(arguments.file) if arguments.build is None else None
    for path in filter(None, (None if recorded else arguments.file, arguments.reference)):
        if file_kind(path) != "onnx":
            raise UsageError(
                f"{path} is not an ONNX model, nor what a model's `command` has built from one in "
                "its last run. bisect builds its own engines."
            )
    for package in ("onnx", "onnxruntime"):
        if importlib.util.find_spec(package) is None:
            raise UsageError(f"bisect needs {package}. Install pytest-trt's extra `onnx`.")
    if arguments.inputs and not arguments.inputs.is_file():
        raise UsageError(f"--inputs={arguments.inputs} is not a file. Name one .npz file.")
    for output in arguments.output:
        check_target(output, "-o ")
    remove_old(arguments.output)
    from pytest_trt.cli.bisect import bisection  # It imports NumPy and onnx.
    from pytest_trt.session.feeds import feeds

    files, here = Files("bisect", arguments, answer, arguments.file), partial(absolute, Path.cwd())
    found = files.open(Path(recorded.path) if recorded else arguments.file, arguments.build)
    model = as_onnx(found.model, recorded.build) if recorded and recorded.build else found.model
    given = {"inputs": here(arguments.inputs)} if arguments.inputs else None
    samples = given or samples_of(found.project, found.name, found.settings.samples)
    session = ModelSession(dataclasses.replace(model, samples=samples), found.options)
    reference = here(arguments.reference) if arguments.reference else session.reference_onnx()
    cases = partial(feeds, points=() if given else POINTS)
    with contextlib.closing(session):
        events = partial(bisection.bisect, session, reference or session.model.path, cases, _show)
        note = files.judge(session.name, events).note
    # Whatever else went wrong, it stopped the search.
    answer.checked &= not has_error(f for f in answer.findings if f.rule not in _VERDICTS)
    answer.after += [inert(note)] if note else []
    answer.data["note"] = note
    report = _report(session, answer, note)
    for output in arguments.output:
        try:
            write_report(output, report)
        except OSError as error:
            raise UsageError(f"{output} cannot be written: {error.strerror}.") from None


def _recorded(file: Path) -> WrittenEngine | None:
    """Return the engine of a model's `command` that is this file, or was built from it."""
    path = absolute(Path.cwd(), file)
    project = Projects(load_project(Path.cwd())).nearest(path.parent)
    engines = [each for each in last_engines(project) if each.build and each.build.model]
    found = [e for e in engines if e.build and str(path) in (e.path, e.build.model)]
    if len(found) > 1:
        listed = names(project.label(Path(each.path)) for each in found)
        raise UsageError(f"Several engines are built from {file}. Name one of them: {listed}.")
    return next(iter(found), None)


def _show(done: int, total: int, doing: str) -> None:
    bar = ("#" * (_BAR * done // max(total, 1))).ljust(_BAR, "-")
    builds = f"{done} of about {total} builds" if total else "the first build"
    print(inert(f"[{bar}] {builds}: {doing}"), file=sys.stderr, flush=True)


def _report(session: ModelSession, answer: Answer, note: str) -> Report:
    failed, model = has_error(answer.findings), session.report()
    return Report(
        format_version=1,
        verdict="failed" if failed else "incomplete" if answer.gaps else "passed",
        findings=tuple(answer.findings),
        not_verified=tuple(answer.gaps),
        checks=(CheckResult(f"{model.id}::bisect", "failed" if failed else "passed", note),),
        models=(model,),
        updates=(),
        saved=(),
        against=None,
    )
