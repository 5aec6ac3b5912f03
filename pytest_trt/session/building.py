"""Get the engine of an ONNX model or, where nothing here can build it, what its graph tells."""

from __future__ import annotations

import importlib.util
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pytest_trt.facts.build import Built, Derived, Recipe
from pytest_trt.facts.findings import Blocked
from pytest_trt.files import engine_cache
from pytest_trt.rules.failures import stand_in
from pytest_trt.rules.failures.build import judge_failed_build
from pytest_trt.rules.failures.load import judge_obstacle
from pytest_trt.rules.table import RULES
from pytest_trt.runtime import modules
from pytest_trt.worker import protocol

if TYPE_CHECKING:
    from pytest_trt.session import ModelSession

BUILD_SECONDS = 3600.0


class NotBuilt(Blocked):
    """There is no GPU, and no builder that stands in for the user's. `derived` has the bindings."""

    def __init__(self, reason: str, derived: Derived) -> None:
        super().__init__(RULES["gpu-missing"].finding(f"There is no GPU, and {reason}."))
        self.derived = derived


def obtain_plan(session: ModelSession) -> engine_cache.Plan:
    session.file()
    major, settings = session.settings.target.major, session.settings
    if (reason := _known_lack(session)) and _lacks_a_gpu(session):
        raise _not_built(session, reason)
    # With no GPU, nothing is timed, and there are no tactics.
    tactics = settings.tactics and session.environment().device and settings.tactics
    recipe = Recipe(
        session.model.build,
        may_stand_in=major == 10,
        record_tactics=bool(tactics),
        replay=session.recorded_tactics() if tactics == "replay" else None,
    )

    def build(path: Path) -> Built:
        request = protocol.Build(session.content(), recipe, path)
        reply = session.connection.ask(request, Built, "building the engine", BUILD_SECONDS)
        if isinstance(reply, Built):
            return reply
        if _lacks_a_gpu(session) and (reason := stand_in.lack_in(reply, major)):
            raise _not_built(session, reason)
        raise Blocked(judge_failed_build(reply))

    with ThreadPoolExecutor(1) as pool:  # The model is hashed while the worker starts.
        key = pool.submit(engine_cache.content_key, session.content(), recipe, session.setup())
        environment = session.environment()
    if obstacle := environment.library_obstacle:
        # A plugin library for full TensorRT does not load beside TensorRT-RTX.
        own_fault = ("hook", "plugin") if major == stand_in.RTX_MAJOR else ("hook",)
        if obstacle.kind not in own_fault and _lacks_a_gpu(session):
            raise _not_built(session, obstacle.reason.rstrip("."))
        raise Blocked(judge_obstacle(obstacle))
    return engine_cache.Plan.obtain(key.result(), environment, recipe, build)


def _known_lack(session: ModelSession) -> str | None:
    if importlib.util.find_spec(modules.RTX) is None:
        return "TensorRT-RTX, the only builder that needs none, is not installed"
    graph = None if _has_plugins(session) else session.graph()
    operators = (node.operator for node in graph.nodes) if graph else ()
    return stand_in.known_lack(session.model.build, session.settings.target.major, operators)


def _has_plugins(session: ModelSession) -> bool:
    return bool(session.setup().plugins or session.setup().preparers)


def _lacks_a_gpu(session: ModelSession) -> bool:
    obstacle = session.environment().gpu_obstacle
    return obstacle is not None and judge_obstacle(obstacle).rule == "gpu-missing"


def _not_built(session: ModelSession, reason: str) -> Blocked:
    """Return what stops the build: the model's own fault if it has one, and else `reason`."""
    major, options = session.settings.target.major, session.model.build
    request = protocol.Derive(session.content(), options, major, _has_plugins(session))
    reply = session.connection.ask(request, Derived, "reading the graph")
    if isinstance(reply, Derived):
        return NotBuilt(reason, reply)
    if reply.rule == "tensorrt-missing":
        reply = replace(reply, summary=f"There is no GPU, and {reason}.\n{reply.summary}")
    return Blocked(judge_failed_build(reply))
