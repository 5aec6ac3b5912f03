"""One model's worker: started when it is needed, and given its place on the GPU.

Starting CUDA takes longer than checking a small engine. So a worker goes on to the next model,
unless something has gone wrong in it, or it has run code other than TensorRT's.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar, cast, final

from msgspec.structs import replace

from pytest_trt.facts.captured import Environment, Failure, Loaded
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.interpreter import Interpreter
from pytest_trt.facts.requests import Setup
from pytest_trt.rules.failures.load import (
    judge_death,
    judge_disk,
    judge_loaded,
    judge_mishap,
    may_lack_memory,
)
from pytest_trt.rules.table import RULES
from pytest_trt.worker import client, protocol
from pytest_trt.worker.gpu_lock import GpuBusy, gpu_lock

STEP_SECONDS = 120.0
_NOT_THE_FIRST = "It had checked other engines before. To rule them out, select only this one."

_T = TypeVar("_T")


class Spare(NamedTuple):
    """A worker that is done with its model. Its engine keeps its `place` on the GPU."""

    worker: client.Worker
    setups: tuple[Setup, ...]  # Of the models that it has served.
    place: contextlib.ExitStack

    def close(self) -> None:
        with self.place:
            self.worker.close()


class Connection(Protocol):
    """Where a session's questions go: to a worker, to the store for reuse, or to an open engine."""

    @property
    def mishaps(self) -> Sequence[Finding]:
        """What went wrong only in a worker that had served earlier models."""

    @property
    def has_engine(self) -> bool:
        """Whether an engine is loaded, so that it can be asked to run."""

    @property
    def load_captured(self) -> float | None:
        """When the first load was captured, if it came from the store."""

    def start(self) -> Environment:
        """Start TensorRT, and return what the machine has."""

    def ask(
        self,
        request: protocol.Question,
        kind: type[_T],
        doing: str,
        seconds: float = STEP_SECONDS,
        *,
        alone: bool = False,
    ) -> _T | Failure:
        """Return the reply. `doing` names the step in messages, and `alone` empties the GPU."""

    def stop(self) -> None:
        """Free the GPU. A later question starts again."""

    def release(self) -> Spare | None:
        """Stop, and return the worker if another model can use it."""

    def offer(self, spare: Spare) -> None:
        """Take over another model's worker."""


@final
class WorkerConnection:
    """With no `setup`, the worker starts no TensorRT and takes a place only on a given `gpu`."""

    load_captured = None

    def __init__(
        self,
        setup: Callable[[], Setup] | None,
        timeout: float | None,
        show: Callable[[str], object],
        gpu: str | None = None,
        python: Interpreter | None = None,
    ) -> None:
        self._setup = setup
        self._python = python
        self.timeout = timeout
        self._show = show
        self._worker: client.Worker | None = None
        self._told = time.monotonic()
        self._gpu = gpu
        self._place = contextlib.ExitStack()
        self._alone: bool | None = None  # None while the worker has nothing on the GPU.
        self._load: protocol.Load | None = None
        self._spare: Spare | None = None
        self._setups: tuple[Setup, ...] = ()  # Of the worker's models, this one last.
        self._is_sound = True
        self.mishaps: list[Finding] = []

    @property
    def has_engine(self) -> bool:
        return self._load is not None

    def start(self) -> Environment:
        self._told = time.monotonic()
        setup = self._setup and self._setup()
        return (setup and self._inherit(setup)) or self._start_afresh(setup)

    def _inherit(self, setup: Setup) -> Environment | None:
        """Start in the spare worker, which first unloads its engine."""
        spare = self._spare
        if not spare or spare.setups[0].libraries != setup.libraries or not setup.only_tensorrt:
            return None
        reply = spare.worker.ask(protocol.Start(setup), self.timeout or STEP_SECONDS)
        if isinstance(reply, Failure):
            self.mishaps.append(judge_mishap(reply, "unloading the last of them", spare.setups))
            return None
        assert isinstance(reply, protocol.Started)
        self._worker, self._spare, self._setups = spare.worker, None, (*spare.setups, setup)
        self._gpu = reply.environment.gpu
        spare.place.close()  # Whoever waits to be alone on the GPU goes first.
        self._take_place(alone=False)
        return reply.environment

    def _start_afresh(self, setup: Setup | None) -> Environment:
        self.stop()
        try:
            kind = client.WorkerWithoutGpu if setup and setup.hides_gpu else client.Worker
            self._worker = kind(uses_gpu=setup is not None, python=self._python)
        except OSError as error:
            raise Blocked(judge_disk(str(error))) from None
        if setup is None:
            return Environment(None, None)
        self._setups = (setup,)
        doing = "starting TensorRT and its plugins"
        reply = self._exchange(protocol.Start(setup), protocol.Started, doing)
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
        if isinstance(request, protocol.Load) and self._setups[1:]:
            reply = cast("_T | Failure", self._load_after_others(request, doing))
        else:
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

    def _load_after_others(self, request: protocol.Load, doing: str) -> Loaded | Failure:
        """Only a new worker can show that a failure is this engine's own."""
        assert self._worker is not None
        first, earlier = self._worker.ask(request, self.timeout or STEP_SECONDS), self._setups[:-1]
        if isinstance(first, Loaded):
            self._is_sound = not _leaves_a_doubt(first)
            return first
        self.start()
        self._take_place(alone=False)
        reply = self._exchange(request, Loaded, doing)
        if isinstance(first, Failure) and isinstance(reply, Loaded) and not may_lack_memory(first):
            self.mishaps.append(judge_mishap(first, "loading this engine", earlier))
        return reply

    def stop(self) -> None:
        if spare := self._give_up():
            spare.close()

    def release(self) -> Spare | None:
        if self._setups and self._setups[-1].only_tensorrt and self._is_sound and not self._alone:
            return self._give_up()
        self.stop()
        return None

    def offer(self, spare: Spare) -> None:
        self.stop()
        self._spare = spare

    def _give_up(self) -> Spare | None:
        spare = self._spare
        if self._worker is not None:
            spare = Spare(self._worker, self._setups, self._place.pop_all())
        self._spare = self._worker = self._load = self._alone = None
        self._setups, self._is_sound = (), True
        return spare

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
        if _leaves_a_doubt(reply):
            self._is_sound = False
        if isinstance(reply, Failure) and (death := judge_death(reply, doing)):
            if self._setups[1:]:
                death = replace(death, message=f"{death.message}\n{_NOT_THE_FIRST}")
            self.stop()
            raise Blocked(death)
        if not isinstance(reply, kind | Failure):
            raise TypeError(f"the worker answered {request!r} with {reply!r}")
        return reply


def _failure(reply: object) -> Failure | None:
    if isinstance(reply, protocol.Executed):
        return reply.ran.failure
    return reply if isinstance(reply, Failure) else None


def _leaves_a_doubt(reply: object) -> bool:
    if isinstance(reply, Loaded):  # TensorRT may give a warning only once in a process.
        return bool(judge_loaded(reply))
    overran = isinstance(reply, protocol.Executed) and reply.ran.overruns
    return bool(overran or _failure(reply))
