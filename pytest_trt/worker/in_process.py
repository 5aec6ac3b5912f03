"""A connection to an engine that is open in this process."""

from __future__ import annotations

from typing import TypeVar, cast, final

from pytest_trt.facts.captured import Environment, Failure
from pytest_trt.runtime import cuda
from pytest_trt.runtime.engine import Context, Engine
from pytest_trt.runtime.execute import Runner
from pytest_trt.worker import handler, protocol
from pytest_trt.worker.connection import Spare
from pytest_trt.worker.gpu_lock import gpu_lock

_T = TypeVar("_T")


@final
class InProcessConnection:
    """It answers as the worker would, or raises."""

    mishaps, has_engine, load_captured = (), True, None

    def __init__(self, engine: Engine, context: Context | None, environment: Environment) -> None:
        self._runner, self._environment = Runner(engine, context), environment

    def start(self) -> Environment:
        return self._environment

    def ask(
        self,
        request: protocol.Question,
        kind: type[_T],
        doing: str,
        seconds: float = 0,
        *,
        alone: bool = False,
    ) -> _T | Failure:
        if not isinstance(request, protocol.Measure | protocol.Serve):
            return cast(_T, handler.run(self._runner, cast(protocol.EngineWork, request)))
        with gpu_lock(cuda.device_uuid()).hold(alone=True):
            if isinstance(request, protocol.Serve):
                return cast(_T, handler.serve(self._runner.engine.reload, request))
            return cast(_T, handler.measure(self._runner.engine.reload, request))

    def stop(self) -> None:
        self._runner.close()

    def release(self) -> None:
        self.stop()

    def offer(self, spare: Spare) -> None:
        spare.close()
