"""A connection to an engine that is open in this process."""

from __future__ import annotations

from typing import TypeVar, cast

from pytest_trt.facts.captured import Failure
from pytest_trt.runtime import cuda
from pytest_trt.runtime.engine import Context, Engine
from pytest_trt.runtime.execute import Runner
from pytest_trt.worker import handler, protocol
from pytest_trt.worker.connection import WorkerConnection
from pytest_trt.worker.gpu_lock import gpu_lock

_T = TypeVar("_T")


class InProcessConnection(WorkerConnection):
    has_engine = True

    def __init__(self, engine: Engine, context: Context | None) -> None:
        self._runner, self.mishaps = Runner(engine, context), []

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
