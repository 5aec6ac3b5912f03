"""Engines in pytest's own process, for the fixtures and the assertions."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.engine.session import Session
from pytest_trt.facts.base import RunError
from pytest_trt.facts.build import Built
from pytest_trt.facts.captured import Environment, Loaded
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.requests import Setup
from pytest_trt.files.arrays import Arrays
from pytest_trt.files.gpu_lock import gpu_lock
from pytest_trt.rules.load import OUT_OF_MEMORY, judge_obstacle
from pytest_trt.runtime import host
from pytest_trt.runtime.engine import Context, Engine
from pytest_trt.settings.options import Hooks, Options
from pytest_trt.settings.project import ModelSettings, no_project
from pytest_trt.worker.local import LocalLink

__tracebackhide__ = True


def start_host(setup: Setup, prepare: Callable[..., object]) -> tuple[host.Host, Environment]:
    started, environment = host.start(setup, lambda trt: prepare(trt=trt, model=setup.model))
    if started is None:
        assert environment.library_obstacle is not None
        raise Blocked(judge_obstacle(environment.library_obstacle))
    return started, environment


def on_gpu(
    environment: Environment, options: Options, *, alone: bool = False
) -> contextlib.AbstractContextManager[None]:
    """Keep another process's measurement off the GPU while this one uses it."""
    if environment.gpu is None:
        return contextlib.nullcontext()
    return gpu_lock(environment.gpu).hold(alone=alone, show=options.show_progress)


def open_engine(session: Session, prepare: Callable[..., object]) -> Engine:
    """Load an engine here, if the worker has loaded it and come to no harm with it."""
    bindings, library = session.loaded().bindings, session.environment().library
    if session.fault is not None:
        raise session.fault
    session.stop_worker()
    setup = replace(session.setup(), libraries=(library.module,) if library else ())
    started, environment = start_host(setup, prepare)
    path, allowed = session.plan_path(), setup.allow_host_code
    for alone in (False, True):  # The GPU may be full only of our other workers' engines.
        with contextlib.ExitStack() as stack:
            stack.enter_context(on_gpu(environment, session.options, alone=alone))
            try:
                engine = Engine(
                    started, path, allow_host_code=allowed, bindings=bindings, refit=setup.refit
                )
            except RunError as error:
                if alone or not OUT_OF_MEMORY.search(str(error)):
                    raise
            else:
                engine.resources = stack.pop_all()
                break
    engine.built, engine.opened_by = session.built(), session
    return engine


class OpenSession(Session):
    """A session that runs an open engine, with these settings and at most this one sample."""

    def __init__(
        self, engine: Engine, context: Context | None, settings: ModelSettings, inputs: Arrays
    ) -> None:
        self._engine = engine
        self._origin: Session = engine.opened_by
        samples = {"inputs": inputs} if inputs else {}
        model = dataclasses.replace(
            self._origin.model,
            id=engine.path.name,
            settings=settings,
            samples=samples,
            project=no_project(),
        )
        hooks = Hooks(prepare_runtime=self._origin.options.hooks.prepare_runtime)
        options = dataclasses.replace(self._origin.options, hooks=hooks)
        super().__init__(model, options)
        self.link = LocalLink(engine, context)

    def environment(self) -> Environment:
        return self._origin.environment()

    def built(self) -> Built | None:
        return self._engine.built

    def plan_path(self) -> Path:
        return self._engine.path

    def loaded(self) -> Loaded:
        loaded = self._origin.loaded()  # The test may have refitted a stripped plan since.
        return replace(loaded, stripped=False) if loaded.stripped is True else loaded
