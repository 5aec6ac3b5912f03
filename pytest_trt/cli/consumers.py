"""`pytest-trt triton check`, `triton generate` and `deepstream check`."""

from __future__ import annotations

import itertools
from argparse import Namespace

from pytest_trt.cli.answer import Answer
from pytest_trt.cli.files import Files, file_kind
from pytest_trt.consumers.deepstream.consumer import DeepStream
from pytest_trt.consumers.source import ConfigError, Consumer, unknown_fields
from pytest_trt.consumers.triton.consumer import Triton, config_file
from pytest_trt.consumers.triton.generate import generate, render
from pytest_trt.consumers.triton.judge import judge_engine
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import has_error
from pytest_trt.reports.text import inert


def triton_check(arguments: Namespace, answer: Answer) -> None:
    path = config_file(arguments.config)
    _check(Triton(path, str, not arguments.no_auto_complete), arguments, answer)


def deepstream_check(arguments: Namespace, answer: Answer) -> None:
    engines = (arguments.snapshot,) if file_kind(arguments.snapshot) == "engine" else ()
    _check(DeepStream(arguments.config, str, engines), arguments, answer)


def _check(consumer: Consumer, arguments: Namespace, answer: Answer) -> None:
    files = Files(f"{consumer.name.lower()} check", arguments, answer, arguments.snapshot)
    try:
        alone = list(consumer.judge_alone())  # First, so that a bad config costs no build.
    except ConfigError as error:
        files.judge(None, error.throw)
        answer.checked = False
        return
    name, engine = files.contract(arguments.snapshot, arguments.build, consumer.name)
    files.judge(name, lambda: itertools.chain(alone, consumer.judge(engine) if engine else ()))
    if engine and isinstance(consumer, DeepStream):
        models = [arguments.snapshot] if file_kind(arguments.snapshot) == "onnx" else []
        files.judge(name, lambda: consumer.judge_origin(engine, models))
    answer.checked = engine is not None
    if answer.checked and not has_error(answer.findings):
        answer.after += [""] if answer.findings or answer.gaps else []
        answer.after.append(inert(f"{arguments.config}: no error for {engine}."))


def triton_generate(arguments: Namespace, answer: Answer) -> None:
    answer.findings_to_stderr = True
    answer.data["config"] = None
    files = Files("triton generate", arguments, answer, arguments.snapshot)
    name, engine = files.contract(arguments.snapshot, arguments.build, "Triton")
    if engine is None:
        answer.checked = False
        return
    if unknown := unknown_fields(engine):
        raise UsageError(f"No config can be written, since {unknown[0]}.")
    made = generate(engine)
    if isinstance(made, list):
        files.judge(name, lambda: made)
        answer.checked = has_error(answer.findings)  # No level or waiver makes this a success.
        return
    text = answer.data["config"] = render(made.config)
    answer.before.append(text.removesuffix("\n"))
    files.judge(name, lambda: judge_engine(made, engine, auto_complete=True))
