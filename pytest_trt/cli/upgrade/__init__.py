"""`pytest-trt upgrade`: whether each model survives another TensorRT."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.util
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Protocol

from pytest_trt.cli.answer import Answer
from pytest_trt.cli.files import policy_of
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.costs import Measurement
from pytest_trt.facts.events import Events
from pytest_trt.facts.findings import CheckResult, Gap, ModelReport, Report, Status, has_error
from pytest_trt.gate.evaluator import Evaluator, Outcome
from pytest_trt.reports.formats import check_target, remove_old, write_report
from pytest_trt.reports.markdown import render_markdown
from pytest_trt.reports.text import inert, model_lines, upgrade_lines
from pytest_trt.rules.target.sharing import once_for_all_targets
from pytest_trt.selection.choice import select
from pytest_trt.selection.models import Model
from pytest_trt.settings.monorepo import Projects
from pytest_trt.settings.options import Options
from pytest_trt.settings.project import load_project


class Inquiry(Protocol):
    """The `steps` for one model, by name. After each, it says whether the next can follow."""

    steps: dict[str, Callable[[], Events]]
    can_go_on: bool

    def report(self, outcomes: Mapping[str, Outcome]) -> ModelReport: ...

    def close(self) -> None: ...


def upgrade(arguments: Namespace, answer: Answer) -> None:
    if importlib.util.find_spec("onnx") is None:
        raise UsageError("upgrade needs onnx. Install pytest-trt's extra `onnx`.")
    for output in arguments.output:
        check_target(output, "-o ")
    remove_old(arguments.output)
    checks, models, figures = list[CheckResult](), list[ModelReport](), list[Measurement]()
    with tempfile.TemporaryDirectory(prefix="pytest-trt-") as folder:
        for model, inquiry in _inquiries(arguments, Path(folder)):
            with contextlib.closing(inquiry):
                outcomes = _follow(model, inquiry)
                models.append(inquiry.report(outcomes))
            for step in inquiry.steps:
                id, outcome = f"{model.id}::{step}", outcomes.get(step)
                checks.append(CheckResult(id, _status(outcome), outcome.note if outcome else ""))
                if outcome:
                    _add(answer, id, outcome)
                    figures += outcome.measurements
    answer.findings = once_for_all_targets(answer.findings)
    failed = has_error(answer.findings)
    report = Report(
        format_version=1,
        verdict="failed" if failed else "incomplete" if answer.gaps else "passed",
        findings=tuple(answer.findings),
        not_verified=tuple(answer.gaps),
        checks=tuple(checks),
        models=tuple(models),
        updates=(),
        saved=(),
        against=None,
        measurements=tuple(figures),
    )
    _tell(report, answer)
    for output in arguments.output:
        try:
            write_report(output, report)
        except OSError as error:
            raise UsageError(f"{output} cannot be written: {error.strerror}.") from None


def _inquiries(arguments: Namespace, folder: Path) -> Iterator[tuple[Model, Inquiry]]:
    from pytest_trt.cli.upgrade import interpreter, proof, sides, survey, trials  # They need onnx.

    options = Options(
        configured=not arguments.model,
        models=tuple(arguments.model),
        timeout=arguments.timeout,
        gpu_optional=arguments.python is None,
    )
    runs = trials.Trials(folder, arguments.timeout, load_project(options.start).root)
    if arguments.python is None:
        version = survey.checked_version(arguments.to)
        for model in _selected(options):
            outlook = survey.Outlook(model, version, options, runs)
            yield dataclasses.replace(model, id=outlook.id), outlook
        return
    # Of a model's targets, the newest stands for all: there are only two TensorRTs here.
    models = {m.file_id: dataclasses.replace(m, id=m.file_id) for m in _selected(options)}.values()
    python, library = interpreter.other_python(arguments.python, folder)
    old = sides.Installation.started(options)
    new = sides.Installation.started(dataclasses.replace(options, python=python, library=library))
    for model in models:
        yield model, proof.Proof(model, old, new, runs)


def _selected(options: Options) -> list[Model]:
    try:
        return select(Projects(load_project(options.start)), options)
    except UsageError as error:  # It speaks of pytest's options.
        said = (
            str(error).replace("--trt-model", "--model").replace("--trt checks", "upgrade checks")
        )
        raise UsageError(said) from None


def _follow(model: Model, inquiry: Inquiry) -> dict[str, Outcome]:
    policy = dataclasses.replace(policy_of(model.project), titles={model.name: model.title})
    evaluator, outcomes = Evaluator(policy), {}
    for step, events in inquiry.steps.items():
        outcomes[step] = evaluator.evaluate(events, model.name, model.id, step)
        if not inquiry.can_go_on:
            break
    return outcomes


def _status(outcome: Outcome | None) -> Status:
    if outcome is None:
        return "not-run"
    return "failed" if has_error(outcome.findings) else "skipped" if outcome.skipped else "passed"


def _add(answer: Answer, id: str, outcome: Outcome) -> None:
    answer.findings += (each for each in outcome.findings if each not in answer.findings)
    answer.gaps += (Gap(id, reason) for reason in outcome.gaps)
    if outcome.skipped and not has_error(outcome.findings):
        answer.gaps.append(Gap(id, outcome.skipped.reason))


def _tell(report: Report, answer: Answer) -> None:
    answer.of_all_models = True
    answer.before += (inert(line) for model in report.models for line in upgrade_lines(model))
    answer.after += ["", *map(inert, model_lines(report))]
    answer.markdown = render_markdown(report)
    answer.data |= {"checks": report.checks, "models": report.models}
    answer.data["measurements"] = report.measurements
