"""All that stops a target from building a model. It needs no GPU, and not that TensorRT."""

from __future__ import annotations

from pytest_trt.facts.findings import Finding
from pytest_trt.session import ModelSession
from pytest_trt.session.flags import judge_line
from pytest_trt.session.nodes import judge_nodes
from pytest_trt.settings.project import Target


def blockers(session: ModelSession, target: Target) -> list[Finding]:
    """Return the findings on the flags, and on the ONNX model's nodes. Some may be warnings."""
    of_nodes = judge_nodes(session, target) if session.own_onnx() else []
    return judge_line(session, target) + of_nodes
