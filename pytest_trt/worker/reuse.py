"""`--trt-reuse`: answer from the store what a worker has answered before.

The key of an answer is made of the question itself, so no setting can be forgotten in it.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar, cast, final

import msgspec
from msgspec.structs import replace

from pytest_trt.facts.base import StartAgain
from pytest_trt.facts.captured import Environment, Failure, Loaded
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.requests import Case, Setup
from pytest_trt.files.cache import digest
from pytest_trt.files.onnx_graph import weight_files
from pytest_trt.worker import protocol
from pytest_trt.worker.connection import STEP_SECONDS, Connection, Spare, WorkerConnection
from pytest_trt.worker.store import FactStore

DRIVER_VERSION = Path("/proc/driver/nvidia/version")
_T = TypeVar("_T")


@dataclass
class _Attempt:
    """An engine may keep state, so a run's key holds the check's earlier runs and their outputs."""

    check: str
    may_reuse: bool
    history: bytes = b""
    prefixes: set[bytes] = field(default_factory=set)  # Of the keys of its runs.
    captured: float | None = None  # When the oldest run that it has reused was.


class Reuse:
    """One process's use of the store. Unless it `may_reuse`, it only adds to it."""

    def __init__(self, *, may_reuse: bool) -> None:
        self.store = FactStore()
        self.attempt: _Attempt | None = None
        self.environments: dict[Setup, Environment] = {}
        self._may_reuse = may_reuse

    def around(
        self,
        live: WorkerConnection,
        setup: Callable[[], Setup],
        judge_load: Callable[[Failure], Finding],
    ) -> Connection:
        return _ReusingConnection(live, setup, judge_load, self)

    def run(
        self,
        name: str,
        check: Callable[[], _T],
        has_passed: Callable[[_T], bool],
        *,
        reusable: bool,
    ) -> tuple[_T, float | None]:
        """Return what a check gives and, if it has reused runs, when those were captured.

        A check compares its runs with each other. So they all come from the store, or none does.
        """
        attempt = _Attempt(name, self._may_reuse and reusable)
        try:
            self.attempt = attempt
            try:
                result = check()
            except StartAgain:
                self.attempt = attempt = _Attempt(name, may_reuse=False)
                result = check()
        finally:
            self.attempt = None
        # A passing fault of the machine must not fail every later run.
        for prefix in () if has_passed(result) else attempt.prefixes:
            self.store.entries.forget_all(prefix)
        return result, attempt.captured

    @cached_property
    def software(self) -> bytes:
        """A digest of our own code, and of what else decides an answer on any model."""
        from importlib.metadata import version

        driver = DRIVER_VERSION.read_bytes() if os.access(DRIVER_VERSION, os.R_OK) else b""
        # NumPy generates the inputs.
        others = repr((version("numpy"), os.environ.get("NVIDIA_TF32_OVERRIDE"))).encode()
        return digest(driver, others, *(path.read_bytes() for path in sources()))


def sources() -> list[Path]:
    return sorted(Path(__file__).parents[1].rglob("*.py"))


@final
class _ReusingConnection:
    """Starts a worker only for a question that the store has no answer to."""

    def __init__(
        self,
        live: WorkerConnection,
        setup: Callable[[], Setup],
        judge_load: Callable[[Failure], Finding],
        reuse: Reuse,
    ) -> None:
        self._live, self._get_setup, self._judge_load, self._reuse = live, setup, judge_load, reuse
        self._load: protocol.Load | None = None
        self._has_loaded = False
        self.mishaps = live.mishaps
        self.load_captured: float | None = None

    @property
    def has_engine(self) -> bool:
        return self._load is not None

    def start(self) -> Environment:
        """Return what this machine has. One worker finds that out for all models that are alike."""
        setup, known = self._get_setup(), self._reuse.environments
        alike = setup if setup.preparers else replace(setup, model="", refit=None)
        if alike not in known:
            known[alike] = self._live.start()
        return known[alike]

    def stop(self) -> None:
        self._load = None
        self._live.stop()

    def release(self) -> Spare | None:
        self._load = None
        return self._live.release()

    def offer(self, spare: Spare) -> None:
        self._live.offer(spare)

    def ask(
        self,
        request: protocol.Question,
        kind: type[_T],
        doing: str,
        seconds: float = STEP_SECONDS,
        *,
        alone: bool = False,
    ) -> _T | Failure:
        attempt, key = self._reuse.attempt, self._key(request)
        reply: _T | Failure | None = None if key is None else self._stored(key, request, kind)
        if reply is None:
            try:
                self._load_for(request)
                reply = self._live.ask(request, kind, doing, seconds, alone=alone)
            except Blocked:
                self._forget_engine(request)
                raise
            if _is_fault(reply):
                self._forget_engine(request)
            # The key is made again, in case a file has changed meanwhile.
            elif key and not isinstance(reply, Failure) and key == self._key(request):
                self._reuse.store.keep(key, msgspec.msgpack.encode(reply))
        if attempt and self._load and isinstance(request, protocol.Execute):
            attempt.history = digest(key or b"", msgspec.msgpack.encode(reply))
            with contextlib.suppress(OSError):
                attempt.prefixes.add(self._reuse.store.prefix(self._load.plan, attempt.check))
        if isinstance(request, protocol.Load) and not isinstance(reply, Failure):
            self._load, self._has_loaded = request, True
        return reply

    def _load_for(self, request: protocol.Question) -> None:
        """Load the engine if the request needs it, and its load came from the store."""
        if self._load and isinstance(request, protocol.EngineWork) and not self._live.has_engine:
            reply = self._live.ask(self._load, Loaded, "loading the engine")
            if isinstance(reply, Failure):
                raise Blocked(self._judge_load(reply))

    def _forget_engine(self, request: protocol.Question) -> None:
        """After a fault, nothing that this engine has passed before can be trusted."""
        if plan := self._plan_of(request):
            self._reuse.store.forget_plan(plan)

    def _plan_of(self, request: protocol.Question) -> Path | None:
        if isinstance(request, protocol.Load | protocol.Measure | protocol.Serve):
            return request.plan
        return self._load.plan if self._load else None

    def _stored(self, key: bytes, request: protocol.Question, kind: type[_T]) -> _T | None:
        attempt, is_run = cast(_Attempt, self._reuse.attempt), isinstance(request, protocol.Execute)
        if not attempt.may_reuse:
            return None
        if (found := self._reuse.store.find(key)) is None:
            if is_run and attempt.captured:
                raise StartAgain
            attempt.may_reuse = not is_run
            return None
        if is_run:
            attempt.captured = attempt.captured or found[0]
        elif isinstance(request, protocol.Load) and not self._has_loaded:
            self.load_captured = found[0]
        return msgspec.msgpack.decode(found[1], type=kind)

    @cached_property
    def _weights_beside(self) -> list[Path]:
        return weight_files(Path(self._get_setup().refit or ""))

    def _surroundings(self) -> bytes | None:
        """Return a digest of what else decides the answers about a plan on this machine."""
        setup = self._get_setup()
        if setup.preparers:  # What a hook loads into TensorRT cannot be known.
            return None
        environment = self.start()
        facts = environment.library, environment.device, setup.allow_host_code, self._live.timeout
        with contextlib.suppress(OSError):  # The worker will say what is wrong with the file.
            files = list(map(Path, setup.plugins))
            files += (Path(setup.refit), *self._weights_beside) if setup.refit else ()
            settings = msgspec.msgpack.encode((facts, len(setup.plugins)))
            return digest(
                self._reuse.software, settings, *map(self._reuse.store.file_digest, files)
            )
        return None

    def _key(self, request: protocol.Question) -> bytes | None:
        """Return None for a question whose answer is not to be kept, such as a measurement."""
        attempt, plan = self._reuse.attempt, self._plan_of(request)
        if not attempt or not plan or not isinstance(request, protocol.Load | protocol.EngineWork):
            return None
        # Where files lie does not matter.
        asked, samples = None if isinstance(request, protocol.Load) else request, list[str]()
        if isinstance(request, protocol.Execute) and isinstance(case := request.inputs, Case):
            asked, samples = replace(request, inputs=replace(case, samples=())), [*case.samples]
        is_run = isinstance(request, protocol.Execute)
        check, history = (attempt.check, attempt.history) if is_run else ("", b"")
        with contextlib.suppress(OSError):
            contents = map(self._reuse.store.file_digest, map(Path, samples))
            if around := self._surroundings():
                question = digest(around, history, msgspec.msgpack.encode(asked), *contents)
                return self._reuse.store.prefix(plan, check) + question
        return None


def _is_fault(reply: object) -> bool:
    """A fault can be the machine's, as with a full GPU, so it is always met anew."""
    if isinstance(reply, protocol.Executed):
        return reply.ran.failure is not None or not reply.ran.gpu_usable
    return isinstance(reply, Failure) and reply.kind != "unsupported"
