"""Get the engine of an ONNX model or, where nothing here can build it, what its graph tells."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import final

from msgspec.structs import replace

from pytest_trt.facts.build import Built, Derived, Recipe
from pytest_trt.facts.captured import Environment, Failure
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.requests import Setup
from pytest_trt.facts.tactics import TacticRecord
from pytest_trt.rules.failures import stand_in
from pytest_trt.rules.failures.build import judge_failed_build
from pytest_trt.rules.failures.load import judge_obstacle
from pytest_trt.rules.table import RULES
from pytest_trt.runtime import modules
from pytest_trt.session import engine_cache
from pytest_trt.session.model_files import ModelFiles
from pytest_trt.worker import protocol
from pytest_trt.worker.connection import Connection

BUILD_SECONDS = 3600.0


class NotBuilt(Blocked):
    """There is no GPU, and no builder that stands in for the user's. `derived` has the bindings."""

    def __init__(self, reason: str, derived: Derived) -> None:
        super().__init__(RULES["gpu-missing"].finding(f"There is no GPU, and {reason}."))
        self.derived = derived


@final
@dataclass(frozen=True)
class Building:
    """What the build of one ONNX model needs. `environment` starts the worker."""

    files: ModelFiles
    connection: Connection
    setup: Setup
    environment: Callable[[], Environment]
    recorded_tactics: Callable[[], TacticRecord | None]

    def plan(self) -> engine_cache.Plan:
        """Return the engine, which is built or found in the cache."""
        if self.files.model.no_line:
            raise Blocked(self.files.model.no_line)
        if (reason := self._known_lack()) and self._lacks_a_gpu():
            raise self._not_built(reason)
        recipe = self._recipe()
        with ThreadPoolExecutor(1) as pool:  # The model is hashed while the worker starts.
            key = pool.submit(engine_cache.content_key, self.files.content(), recipe, self.setup)
            environment = self.environment()
        if obstacle := environment.library_obstacle:
            # A plugin library for full TensorRT does not load beside TensorRT-RTX.
            own_fault = ("hook", "plugin") if self._major == stand_in.RTX_MAJOR else ("hook",)
            if obstacle.kind not in own_fault and self._lacks_a_gpu():
                raise self._not_built(obstacle.reason.rstrip("."))
            raise Blocked(judge_obstacle(obstacle))
        build = partial(self._build, recipe)
        return engine_cache.Plan.obtain(key.result(), environment, recipe, build)

    @property
    def _major(self) -> int | None:
        return self.files.model.target.major

    @property
    def _has_plugins(self) -> bool:
        return bool(self.setup.plugins or self.setup.preparers)

    def _recipe(self) -> Recipe:
        # With no GPU, nothing is timed, and there are no tactics.
        wanted = self.files.settings.tactics
        tactics = wanted if wanted and self.environment().device else None
        return Recipe(
            self.files.model.build,
            may_stand_in=self._major == 10,
            record_tactics=bool(tactics),
            replay=self.recorded_tactics() if tactics == "replay" else None,
        )

    def _build(self, recipe: Recipe, path: Path) -> Built:
        request = protocol.Build(self.files.content(), recipe, path)
        try:
            reply = self.connection.ask(request, Built, "building the engine", BUILD_SECONDS)
        except Blocked as blocked:
            stands_in = self._major != stand_in.RTX_MAJOR and self._lacks_a_gpu()
            # The user's own code may be what has crashed.
            if stands_in and blocked.finding.rule == "worker-crashed" and not self._has_plugins:
                raise self._not_built("TensorRT-RTX has crashed on this model") from None
            raise
        if isinstance(reply, Built):
            return reply
        if self._lacks_a_gpu() and (reason := stand_in.lack_in(reply, self._major)):
            raise self._not_built(reason)
        raise self._failed(reply)

    def _failed(self, failure: Failure) -> Blocked:
        finding = judge_failed_build(failure)
        if nvinfer := self.files.model.nvinfer:
            from pytest_trt.consumers.deepstream.remedies import explain_failure

            finding = explain_failure(nvinfer, finding)
        from pytest_trt.session.flags import causes_of

        return Blocked(*causes_of(finding, self.files))

    def _known_lack(self) -> str | None:
        if importlib.util.find_spec(modules.RTX) is None:
            return "TensorRT-RTX, the only builder that needs none, is not installed"
        graph = None if self._has_plugins else self.files.graph()
        operators = (node.operator for node in graph.nodes) if graph else ()
        return stand_in.known_lack(self.files.model.build, self._major, operators)

    def _lacks_a_gpu(self) -> bool:
        obstacle = self.environment().gpu_obstacle
        return obstacle is not None and judge_obstacle(obstacle).rule == "gpu-missing"

    def _not_built(self, reason: str) -> Blocked:
        """Return what stops the build: the model's own fault if it has one, and else `reason`."""
        files = self.files
        request = protocol.Derive(
            files.content(), files.model.build, self._major, self._has_plugins
        )
        reply = self.connection.ask(request, Derived, "reading the graph")
        if isinstance(reply, Derived):
            return NotBuilt(reason, reply)
        if reply.rule == "tensorrt-missing":
            reply = replace(reply, summary=f"There is no GPU, and {reason}.\n{reply.summary}")
        return self._failed(reply)
