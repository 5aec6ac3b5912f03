"""`pytest-trt verify`."""

from __future__ import annotations

from argparse import Namespace

from pytest_trt import verification
from pytest_trt.cli.answer import Answer
from pytest_trt.reports.text import inert


def verify(arguments: Namespace, answer: Answer) -> None:
    result = verification.verify(
        arguments.engine,
        onnx=arguments.onnx,
        snapshot=arguments.snapshot,
        plugins=arguments.plugin,
        tensorrt=arguments.tensorrt,
        gpu=arguments.gpu,
    )
    answer.before += map(inert, result.verified)
    answer.findings += result.findings
    answer.gaps += result.not_verified
    answer.data["verified"] = result.verified
