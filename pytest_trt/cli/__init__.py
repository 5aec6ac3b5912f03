"""The `pytest-trt` command."""

from __future__ import annotations

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from pytest_trt.cli.answer import Answer
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Blocked
from pytest_trt.rules.failures.file import reading_snapshots
from pytest_trt.rules.table import RULES
from pytest_trt.worker.signals import Terminated, unwinding_on_sigterm


def parser() -> argparse.ArgumentParser:
    """Each `command` is a MODULE:FUNCTION of this package. Only the one that runs is imported."""
    top = argparse.ArgumentParser(
        prog="pytest-trt",
        description="Inspect TensorRT engines and judge changes to their bindings.",
        epilog="Exit status 0: clean. 1: a finding of level error. 2: could not check.",
    )
    top.add_argument("--format", choices=("text", "json"), default="text")
    top.add_argument("--version", action="store_true", help="print the version")
    output = argparse.ArgumentParser(add_help=False)
    output.add_argument("--format", choices=("text", "json"), default=argparse.SUPPRESS)
    model = argparse.ArgumentParser(add_help=False)
    model.add_argument("--build", metavar="FLAGS", help="trtexec's flags for an ONNX file")
    model.add_argument("--plugin", action="append", default=[], type=Path, metavar="LIB.so")
    model.add_argument("--allow-host-code", action="store_true", help="load embedded native code")
    model.add_argument("--timeout", type=_seconds, metavar="SECONDS", help="limit for each step")
    reports = argparse.ArgumentParser(add_help=False)
    reports.add_argument(
        "-o", "--output", type=Path, action="append", default=[], metavar="OUT",
        help="also write the report as .html, .md or .json (repeatable)",
    )  # fmt: skip
    add = top.add_subparsers(required=True, metavar="COMMAND").add_parser

    command = add("init", parents=[output], help="find a repository's models, and set up the gate")
    command.add_argument("--dry-run", action="store_true", help="print, and write nothing")
    command.set_defaults(command="init:init")

    command = add(
        "inspect", parents=[output, model], help="say what a file is, and list its bindings"
    )
    command.add_argument("file", type=Path)
    command.add_argument("--header-only", action="store_true", help="needs no GPU or TensorRT")
    command.set_defaults(command="commands:inspect")

    command = add("snapshot", parents=[output, model], help="print or write a model's contract")
    command.add_argument("file", type=Path)
    command.add_argument("-o", "--output", type=Path, metavar="OUT")
    command.set_defaults(command="commands:snapshot")

    command = add("diff", parents=[model], help="judge the change to a contract, or to a release")
    command.add_argument("old", help="a snapshot, manifest, engine, ONNX, folder or git:REF[:PATH]")
    command.add_argument("new", help="likewise")
    command.add_argument(
        "--format", choices=("text", "json", "markdown"), default=argparse.SUPPRESS
    )
    command.add_argument("--old-build", metavar="FLAGS", help="for OLD, where --build does not fit")
    command.set_defaults(command="diff:diff")

    command = add(
        "bisect", parents=[output, model, reports], help="find the node where an engine goes wrong"
    )
    command.add_argument("file", type=Path, help="an ONNX model")
    command.add_argument("--reference", type=Path, metavar="ONNX", help="the model that is right")
    command.add_argument("--inputs", type=Path, metavar="NPZ", help="the inputs that fail")
    command.set_defaults(command="bisect:bisect")

    command = add("upgrade", parents=[reports], help="say whether the models survive an upgrade")
    goal = command.add_mutually_exclusive_group(required=True)
    goal.add_argument("--to", metavar="VERSION", help="list what stops this TensorRT; needs no GPU")
    goal.add_argument(
        "--with", dest="python", metavar="PYTHON",
        help="build with this Python's TensorRT, and compare with today's engines",
    )  # fmt: skip
    command.add_argument(
        "--model", action="append", default=[], metavar="NAME", help="only this one (repeatable)"
    )
    command.add_argument("--timeout", type=_seconds, metavar="SECONDS", help="limit for each step")
    command.add_argument(
        "--format", choices=("text", "json", "markdown"), default=argparse.SUPPRESS
    )
    command.set_defaults(command="upgrade:upgrade")

    command = add("verify", parents=[output], help="say whether an engine is the one that passed")
    command.add_argument("engine", help="a file with its manifest beside it")
    command.add_argument("--onnx", metavar="FILE", help="fail if the engine is of another model")
    command.add_argument("--snapshot", metavar="FILE", help="fail if a caller of this would break")
    command.add_argument("--plugin", action="append", default=[], metavar="LIB.so")
    command.add_argument("--tensorrt", metavar="VERSION", help="the one that will load the engine")
    command.add_argument("--gpu", choices=("required", "optional"), default="required")
    command.set_defaults(command="verify:verify")

    actions = add("cache", help="work on timing caches").add_subparsers(
        required=True, metavar="ACTION"
    )
    command = actions.add_parser("info", parents=[output], help="say what a cache is and holds")
    command.add_argument("file", type=Path)
    command.add_argument("--header-only", action="store_true", help="needs no GPU or TensorRT")
    command.set_defaults(command="cache:info")
    command = actions.add_parser("merge", parents=[output], help="add caches' entries to one")
    command.add_argument("files", type=Path, nargs="+")
    command.add_argument("-o", "--output", type=Path, required=True, metavar="OUT")
    command.add_argument("--ignore-mismatch", action="store_true", help="admit other GPUs' entries")
    command.set_defaults(command="cache:merge")
    command = actions.add_parser("diff", parents=[output], help="compare two caches' tactics")
    command.add_argument("old", type=Path)
    command.add_argument("new", type=Path)
    command.set_defaults(command="cache:diff")

    snapshot = "a snapshot, a manifest, an engine or an ONNX file"
    actions = add("triton", help="check or write a Triton config").add_subparsers(
        required=True, metavar="ACTION"
    )
    command = actions.add_parser(
        "check", parents=[output, model], help="say whether Triton would serve"
    )
    command.add_argument("config", type=Path, help="a config.pbtxt")
    command.add_argument("snapshot", type=Path, help=snapshot)
    command.add_argument("--no-auto-complete", action="store_true", help="as the server runs")
    command.set_defaults(command="consumers:triton_check")
    command = actions.add_parser("generate", parents=[output, model], help="print a minimal config")
    command.add_argument("snapshot", type=Path, help=snapshot)
    command.set_defaults(command="consumers:triton_generate")

    actions = add("deepstream", help="check an nvinfer config").add_subparsers(
        required=True, metavar="ACTION"
    )
    command = actions.add_parser(
        "check", parents=[output, model], help="say whether nvinfer would serve"
    )
    command.add_argument("config", type=Path, help="an nvinfer config: a key file or YAML")
    command.add_argument("snapshot", type=Path, help=snapshot)
    command.set_defaults(command="consumers:deepstream_check")

    command = add("report", parents=[output, reports], help="merge the JSON reports of a CI matrix")
    command.add_argument("files", type=Path, nargs="+", metavar="FILE")
    command.set_defaults(command="report:report")

    add("rules", parents=[output], help="list the rules").set_defaults(command="commands:rules")

    command = add("explain", parents=[output], help="say why a rule matters and what to do")
    command.add_argument("rule")
    command.set_defaults(command="commands:explain")

    command = add("doctor", parents=[output], help="say what this machine can check")
    command.add_argument("--gpu", choices=("required", "optional"), default="required")
    command.set_defaults(command="doctor:doctor")
    return top


def _seconds(text: str) -> float:
    if not 0 < float(text) <= 1e6:
        raise argparse.ArgumentTypeError("give more than 0 and up to 1000000 seconds")
    return float(text)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # argparse takes the value in `--build --minShapes=x:1` for an option of its own.
    for index in reversed(range(len(words) - 1)):
        if words[index] in ("--build", "--old-build"):
            words[index : index + 2] = ["=".join(words[index : index + 2])]
    if words == ["--version"]:
        from importlib.metadata import version

        print(f"pytest-trt {version('pytest-trt')}")
        return 0
    arguments = parser().parse_args(words)
    module, function = arguments.command.split(":")
    answer = Answer()
    gc.disable()  # A large snapshot is many small lists with no cycle, and slow to scan.
    try:
        with unwinding_on_sigterm(), reading_snapshots():
            getattr(importlib.import_module(f"{__name__}.{module}"), function)(arguments, answer)
    except Blocked as blocked:
        answer.findings += blocked.findings
    except UsageError as error:
        answer.findings.append(RULES["usage-error"].finding(str(error)))
    except KeyboardInterrupt as interrupt:
        return 143 if isinstance(interrupt, Terminated) else 130
    finally:
        gc.enable()
    try:
        return answer.deliver(arguments.format)
    except OSError as error:
        print(f"The output cannot be written: {error.strerror}.", file=sys.stderr)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or Python flushes it again as it exits.
        return 2
