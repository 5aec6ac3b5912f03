"""One model's worker: started when it is needed, and given its place on the GPU."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from typing import TypeVar

from pytest_trt.facts.captured import Environment, Failure, Loaded
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.requests import Setup
from pytest_trt.files.gpu_lock import GpuBusy, gpu_lock
from pytest_trt.rules.load import judge_death, judge_disk, may_lack_memory
from pytest_trt.rules.table import RULES
from pytest_trt.worker import client, protocol

STEP_SECONDS = 120.0

_T = TypeVar("_T")


class Link:
    """With no `setup`, the worker starts no TensorRT and stays off the GPU."""

    load_captured: float | None = None  # When, if the first load came from a store of facts.

    def __init__(
        self,
        setup: Callable[[], Setup] | None,
        timeout: float | None,
        show: Callable[[str], object],
    ) -> None:
        self._setup = setup
        self.timeout = timeout
        self._show = show
        self._worker: client.Worker | None = None
        self._told = time.monotonic()
        self._gpu: str | None = None
        self._place = contextlib.ExitStack()
        self._alone: bool | None = None  # None while the worker has nothing on the GPU.
        self._load: protocol.Load | None = None

    @property
    def has_engine(self) -> bool:
        return self._load is not None

    def start(self) -> Environment:
        self.stop()
        self._told = time.monotonic()
        request = None if self._setup is None else protocol.Start(self._setup())
        try:
            self._worker = client.Worker()
        except OSError as error:
            raise Blocked(judge_disk(str(error))) from None
        if request is None:
            return Environment(None, None)
        reply = self._exchange(request, protocol.Started, "starting TensorRT and its plugins")
        if isinstance(reply, Failure):
            message = f"TensorRT cannot be started: {reply.summary}"
            raise Blocked(RULES["runner-broken"].finding(message, log=reply.log))
        self._gpu = reply.environment.gpu
        return reply.environment

    def ask(
        self,
        request: protocol.Question,
        kind: type[_T],
        doing: str,
        seconds: float = STEP_SECONDS,
        *,
        alone: bool = False,
    ) -> _T | Failure:
        """Return the reply. If the GPU is full, ask again once our other workers have left it."""
        if self._worker is None:
            self.start()
        self._take_place(alone)
        reply = self._exchange(request, kind, doing, seconds)
        if self._alone is False and may_lack_memory(_failure(reply)):
            load = self._load
            self.start()
            if load and isinstance(lost := self.ask(load, Loaded, doing, alone=True), Failure):
                return lost
            return self.ask(request, kind, doing, seconds, alone=True)
        if isinstance(request, protocol.Load) and not isinstance(reply, Failure):
            self._load = request
        return reply

    def stop(self) -> None:
        worker, self._worker, self._load, self._alone = self._worker, None, None, None
        with self._place:
            if worker is not None:
                worker.close()

    def _tell(self, line: str) -> None:
        self._told = time.monotonic()
        self._show(line)

    def _take_place(self, alone: bool) -> None:
        if self._gpu is not None and (self._alone is None or alone > self._alone):
            try:
                self._place.enter_context(gpu_lock(self._gpu).hold(alone=alone, show=self._tell))
            except GpuBusy as error:
                raise Blocked(RULES["gpu-busy"].finding(str(error))) from None
            except OSError as error:
                raise Blocked(judge_disk(str(error))) from None
            self._alone = alone

    def _exchange(
        self, request: protocol.Question, kind: type[_T], doing: str, seconds: float = STEP_SECONDS
    ) -> _T | Failure:
        assert self._worker is not None
        reply = self._worker.ask(request, self.timeout or seconds, self._tell)
        # A check of many short steps is as silent as one of a long step.
        if time.monotonic() - self._told > 2 * client.QUIET_SECONDS:
            self._tell(f"still {doing}")
        if isinstance(reply, Failure) and (death := judge_death(reply, doing)):
            self.stop()
            raise Blocked(death)
        if not isinstance(reply, kind | Failure):
            raise TypeError(f"the worker answered {request!r} with {reply!r}")
        return reply


def _failure(reply: object) -> Failure | None:
    if isinstance(reply, protocol.Executed):
        return reply.ran.failure
    return reply if isinstance(reply, Failure) else None
