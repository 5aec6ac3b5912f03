"""`pytest-trt triton check`, `triton generate` and `deepstream check`."""

from __future__ import annotations

import itertools
from argparse import Namespace
from functools import partial

from pytest_trt.cli.answer import Answer
from pytest_trt.cli.files import Files, file_kind
from pytest_trt.consumers.deepstream.consumer import DeepStream
from pytest_trt.consumers.source import ConfigError, Consumer, unknown_fields
from pytest_trt.consumers.triton import rtx
from pytest_trt.consumers.triton.consumer import Triton, config_file
from pytest_trt.consumers.triton.generate import generate, render
from pytest_trt.consumers.triton.judge import judge_engine
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Finding, has_error
from pytest_trt.files.headers import read_header
from pytest_trt.files.manifests import read_if_valid
from pytest_trt.files.snapshots import MANIFEST_SUFFIX
from pytest_trt.reports.text import inert
from pytest_trt.selection.triton import stored_contract


def triton_check(arguments: Namespace, answer: Answer) -> None:
    files = Files("triton check", arguments, answer, arguments.snapshot)
    given, kind = arguments.snapshot, file_kind(arguments.snapshot)
    stored = given.parent if kind == "snapshot" and given.is_file() else files.project.snapshots
    server = Triton(
        config_file(arguments.config),
        str,
        not arguments.no_auto_complete,
        engine_in=partial(stored_contract, files.project, stored),
    )
    manifest = read_if_valid(given) if given.name.endswith(MANIFEST_SUFFIX) else None
    header = read_header(given) if kind == "engine" else manifest and manifest.header()
    faults = rtx.judge_plan(str(given), header) if header else []
    _check(server, files, arguments, answer, *faults)


def deepstream_check(arguments: Namespace, answer: Answer) -> None:
    engines = (arguments.snapshot,) if file_kind(arguments.snapshot) == "engine" else ()
    files = Files("deepstream check", arguments, answer, arguments.snapshot)
    files.deepstream, built = arguments.config, None
    if file_kind(arguments.snapshot) == "onnx":
        built = files.open(arguments.snapshot, arguments.build).model.nvinfer
    _check(DeepStream(arguments.config, str, engines, built), files, arguments, answer)


def _check(
    consumer: Consumer, files: Files, arguments: Namespace, answer: Answer, *faults: Finding
) -> None:
    try:
        alone = [*faults, *consumer.judge_alone()]  # First, so that a bad config costs no build.
    except ConfigError as error:
        files.judge(None, error.throw)
        answer.checked = False
        return
    name, engine = files.contract(arguments.snapshot, arguments.build, consumer.name)
    files.judge(name, lambda: itertools.chain(alone, consumer.judge(engine) if engine else ()))
    if engine and isinstance(consumer, DeepStream):
        models = [arguments.snapshot] if file_kind(arguments.snapshot) == "onnx" else []
        if consumer.built:
            files.judge(name, consumer.built.judge)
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
