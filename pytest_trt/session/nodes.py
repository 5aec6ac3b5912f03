"""The verdict on a model's nodes, for a target whose builder cannot be asked."""

from __future__ import annotations

import contextlib
import importlib.util
import mmap
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_trt.catalog import asked_for
from pytest_trt.facts.captured import Failure
from pytest_trt.facts.features import Features
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.rules.failures.build import judge_failed_build
from pytest_trt.rules.failures.stand_in import RTX_MAJOR
from pytest_trt.rules.table import RULES
from pytest_trt.rules.target import nodes
from pytest_trt.rules.target.types import judge_types
from pytest_trt.runtime import modules
from pytest_trt.settings.project import Target
from pytest_trt.worker import protocol

if TYPE_CHECKING:
    from pytest_trt.session import ModelSession

_SECONDS = 600.0


def judge_nodes(session: ModelSession, target: Target) -> list[Finding]:
    """Return all that stops `target` from building the nodes of the session's ONNX model."""
    if importlib.util.find_spec("onnx") is None:
        message = "The package onnx is not installed, so the nodes were not held to the target."
        return [RULES["nodes-unverified"].finding(message)]
    is_rtx, setup = target.major == RTX_MAJOR, session.setup()

    def is_supplied(name: str) -> bool:
        return bool(setup.preparers) or any(_may_have(Path(each), name) for each in setup.plugins)

    features = session.once("features", lambda: _features(session))
    findings = nodes.judge_nodes(
        features,
        asked_for(target.tensorrt) if target.tensorrt and not is_rtx else None,
        strongly_typed=is_rtx or session.model.build.strongly_typed,
        is_supplied=is_supplied,
    )
    return [*findings, *judge_types(features.used, session.model.build, target)]


def causes_of(blocked: Blocked, session: ModelSession) -> Blocked:
    """With no GPU, return the nodes that the target lacks, in place of a stand-in's complaint."""
    if blocked.finding.rule != "build-failed" or session.environment().device:
        return blocked
    with contextlib.suppress(Blocked):
        found = judge_nodes(session, session.model.target)
        if lacks := [finding for finding in found if finding.rule == "target-lacks-feature"]:
            return Blocked(*lacks)
    return blocked


def _features(session: ModelSession) -> Features:
    # The engine of a model that TensorRT-RTX has built shows that its parser has no complaint.
    library = session.known_plan and session.environment().library
    has_parsed = library and library.rtx
    try:
        if importlib.util.find_spec(modules.RTX) and not has_parsed:
            return _ask(session, with_parser=True)
    except Blocked as blocked:
        if blocked.finding.rule != "worker-crashed":  # Its crash is not the model's fault.
            raise
    return _ask(session, with_parser=False)


def _ask(session: ModelSession, *, with_parser: bool) -> Features:
    onnx = session.own_onnx()
    assert onnx is not None
    request = protocol.ListFeatures(onnx, session.model.build, with_parser)
    # With no GPU, the builder's worker has no engine to lose, and has imported what this needs.
    started = session.known_environment
    connection = session.connection if started and not started.device else session.cpu
    reply = connection.ask(request, Features, "reading the model's nodes", _SECONDS)
    if isinstance(reply, Failure):
        raise Blocked(judge_failed_build(reply))
    return reply


def _may_have(library: Path, name: str) -> bool:
    """A library holds each plugin's name. One that is not built or pulled yet may have any."""
    try:
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return data[:4] != b"\x7fELF" or data.find(f"{name}\0".encode()) >= 0
    except (OSError, ValueError):
        return True
