"""The build of a model that nvinfer builds itself, from the model's `deepstream` config."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path

from pytest_trt.consumers.deepstream.building import NvinferBuild
from pytest_trt.consumers.deepstream.consumer import DeepStream
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.files.onnx_graph import read_graph
from pytest_trt.rules.failures.load import judge_error


def build_of(
    config: Path, label: Callable[[Path], str], onnx: Path
) -> tuple[NvinferBuild | None, Finding | None]:
    """Return nvinfer's build if it has one, or else what keeps the config from telling."""
    graph = None
    with contextlib.suppress(OSError, ValueError):  # The `file` and `build` checks say why.
        graph = read_graph(onnx) if onnx.is_file() else None
    try:
        return DeepStream(config, label).build(graph), None
    except Blocked as blocked:
        return None, blocked.finding
    except UsageError as error:
        return None, judge_error(error)
