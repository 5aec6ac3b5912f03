"""The facts of one model, each captured at most once and only when something asks for it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from pytest_trt.facts.base import TacticsError, TrtError, UsageError
from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.build import Built, Recipe
from pytest_trt.facts.captured import Environment, Failure, FileFacts, Loaded, Ran
from pytest_trt.facts.findings import Finding, ModelReport
from pytest_trt.facts.requests import Case, Preparer, Setup
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.tactics import TacticRecord
from pytest_trt.facts.text import nearest, quote
from pytest_trt.files import engine_cache
from pytest_trt.files.cache import machine_name
from pytest_trt.files.headers import read_header
from pytest_trt.files.tactics import read_tactics
from pytest_trt.models import Model
from pytest_trt.rules import load as load_rules
from pytest_trt.rules.build import judge_failed_build, refuse_stand_in
from pytest_trt.rules.file import judge_file
from pytest_trt.rules.table import RULES
from pytest_trt.runtime import lines
from pytest_trt.worker import client, protocol

STEP_SECONDS = 120.0
BUILD_SECONDS = 3600.0

_T = TypeVar("_T")


class Blocked(TrtError):
    """A fact cannot be had. Everything that needs it meets this same object."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(str(finding))
        self.finding = finding
        self.reported_by: str | None = None


def forced_library() -> str | None:
    name = os.environ.get("PYTEST_TRT_LIBRARY") or None
    if name is not None and name not in lines.MODULES:
        raise UsageError(
            f"PYTEST_TRT_LIBRARY={name} is no TensorRT. {nearest(name, lines.MODULES)}"
        )
    return name


def libraries() -> tuple[str, ...]:
    """Return the modules to try where no plan decides."""
    forced = forced_library()
    return (forced,) if forced else lines.MODULES


class Capture:
    def __init__(
        self,
        model: Model,
        timeout: float | None = None,
        preparers: Callable[[], tuple[Preparer, ...]] = tuple,
        library: str | None = None,
        *,
        baselines: Path | None = None,
        show_progress: Callable[[str], object] = lambda line: print(line, file=sys.stderr),
    ) -> None:
        self.model = model
        self._timeout = timeout
        self._preparers = preparers
        self._library = library or forced_library()
        self._facts: dict[str, Any] = {}
        self._worker: client.Worker | None = None
        self._worker_has_engine = False
        self._baselines = baselines
        self._show_progress = show_progress

    def header(self) -> FileFacts:
        def read() -> FileFacts:
            try:
                if self.model.path.exists() and not self.model.path.is_file():
                    raise OSError(0, "it is not a regular file")  # A pipe would never end.
                return read_header(self.model.path)
            except OSError as error:
                message = f"{quote(self.model.id)} cannot be read: {error.strerror}."
                raise Blocked(RULES["file-unreadable"].finding(message)) from None

        return self._once("header", read)

    def file(self) -> FileFacts:
        """Return the header of a file that is what it should be."""

        def judge() -> FileFacts:
            facts = self.header()
            if finding := judge_file(self.model.id, facts, as_onnx=self.model.source == "onnx"):
                raise Blocked(finding)
            return facts

        return self._once("file", judge)

    def setup(self) -> Setup:
        onnx = self.model.source == "onnx"
        usual = lines.MODULES if onnx else lines.for_plan(self.file().rtx)
        return Setup(
            libraries=(self._library,) if self._library else usual,
            model=self.model.name,
            to_build=onnx,
            plugins=tuple(map(str, self.model.plugins)),
            allow_host_code=self.model.allow_host_code,
            preparers=self._preparers(),
        )

    def environment(self) -> Environment:
        return self._once("environment", self._start)

    def built(self) -> Built:
        """Build the ONNX model, or find its engine in the cache."""
        return self.plan().entry.built

    def plan(self) -> engine_cache.Plan:
        return self._once("plan", self._build)

    def _build(self) -> engine_cache.Plan:
        model, recipe = self.model, self._recipe()

        def build(path: Path) -> Built:
            request = protocol.Build(model.path, recipe, path)
            reply = self._ask(request, Built, "building the engine", BUILD_SECONDS)
            if isinstance(reply, Failure):
                raise Blocked(judge_failed_build(reply))
            return reply

        self.file()
        with ThreadPoolExecutor(1) as pool:  # The model is hashed while the worker starts.
            key = pool.submit(engine_cache.content_key, model.path, recipe, self.setup())
            environment = self.environment()
        if obstacle := environment.library_obstacle:
            raise Blocked(load_rules.judge_obstacle(obstacle))
        return engine_cache.Plan.obtain(key.result(), environment, recipe, build)

    def _recipe(self) -> Recipe:
        settings = self.model.settings
        # With no GPU, nothing is timed, and there are no tactics.
        tactics = settings.tactics if settings.tactics and self.environment().device else None
        return Recipe(
            self.model.build,
            may_stand_in=(settings.target.tensorrt or "").partition(".")[0] == "10",
            record_tactics=tactics is not None,
            replay=self.recorded_tactics()[1] if tactics == "replay" else None,
        )

    def loaded(self) -> Loaded:
        return self._once("loaded", self._load)

    def bindings(self) -> BindingReport:
        """Return the engine's bindings or, where it cannot be loaded here, its network's."""
        if self.model.source == "onnx":
            built = self.built()
            if built.not_applied or self.environment().device is None:
                return built.bindings
        return self.loaded().bindings

    def contract(self) -> Snapshot:
        settings = self.built().config.settings if self.model.source == "onnx" else None
        return replace(self.bindings().contract, builder_config=settings)

    def tactics(self) -> TacticRecord:
        """Return what the builder reported, or else what the engine's inspector tells."""
        if self.model.source == "onnx" and (reported := self.built().tactics) is not None:
            return reported
        self.loaded()
        if self.model.settings.tactics == "replay":
            means = (
                "An engine that was built elsewhere"
                if self.model.source == "engine"
                else self.built().config.line
            )
            finding = RULES["unsupported"].finding(
                f"{means} cannot replay tactics.", remedy='Set tactics = "compare".'
            )
            raise Blocked(finding)
        if not self._worker_has_engine:
            self._load()
        reply = self._ask(protocol.Inspect(), protocol.Inspected, "inspecting the engine")
        if isinstance(reply, Failure):
            raise Blocked(RULES["unsupported"].finding(reply.summary, log=reply.log))
        return reply.tactics

    def recorded_tactics(self) -> tuple[Path, TacticRecord | None]:
        """Return the file of this GPU's and this TensorRT's tactics, and what it holds."""
        environment = self.environment()
        if environment.device is None or environment.library is None or self._baselines is None:
            return Path(), None
        machine = machine_name(environment.device, environment.library)
        path = self._baselines / self.model.name / machine / "tactics.json"
        try:
            return path, read_tactics(path) if path.exists() else None
        except TacticsError as error:
            raise Blocked(RULES["snapshot-invalid"].finding(str(error))) from None

    def run(self, case: Case) -> Ran:
        """Run one case. After a crash or a hang, this engine is not run again."""
        self.loaded()
        if isinstance(stopped := self._facts.get("run"), Blocked):
            raise stopped
        try:
            if not self._worker_has_engine:
                self._load()
            where = f"profile {case.profile} at {case.point}" if case.point else "a sample"
            reply = self._ask(protocol.Run(case), Ran, f"running {where}")
        except Blocked as blocked:
            self._facts["run"] = blocked
            raise
        ran = Ran(case.profile, (), failure=reply) if isinstance(reply, Failure) else reply
        if not ran.gpu_usable:
            self.stop_worker()
        return ran

    @property
    def known_plan(self) -> engine_cache.Plan | None:
        plan = self._facts.get("plan")
        return plan if isinstance(plan, engine_cache.Plan) else None

    @property
    def plan_path(self) -> Path:
        return self.plan().path if self.model.source == "onnx" else self.model.path

    def report(self) -> ModelReport:
        """Return what is known so far."""
        known = {name: fact for name, fact in self._facts.items() if not isinstance(fact, Blocked)}
        environment = known.get("environment", Environment(None, None))
        built = known["plan"].entry.built if "plan" in known else None
        return ModelReport(
            id=self.model.id,
            name=self.model.name,
            file=known.get("header"),
            library=environment.library,
            device=environment.device,
            bindings=known["loaded"].bindings if "loaded" in known else built and built.bindings,
            builder_config=built and built.config,
        )

    def stop_worker(self) -> None:
        """Free the GPU. The facts stay, and a later run starts another worker."""
        worker, self._worker, self._worker_has_engine = self._worker, None, False
        if worker is not None:
            worker.close()

    def close(self) -> None:
        self.stop_worker()
        if (plan := self.known_plan) is not None:
            plan.close()

    def _once(self, name: str, capture: Callable[[], _T]) -> _T:
        if name not in self._facts:
            try:
                self._facts[name] = capture()
            except Blocked as blocked:
                self._facts[name] = blocked
        fact: _T | Blocked = self._facts[name]
        if isinstance(fact, Blocked):
            raise fact
        return fact

    def _start(self) -> Environment:
        self.file()
        request = protocol.Start(self.setup())
        self._worker = client.Worker()
        reply = self._ask(request, protocol.Started, "starting TensorRT and its plugins")
        if isinstance(reply, Failure):
            message = f"TensorRT cannot be started: {reply.summary}"
            raise Blocked(RULES["runner-broken"].finding(message, log=reply.log))
        return reply.environment

    def _load(self) -> Loaded:
        built = self.built() if self.model.source == "onnx" else None
        environment = self.environment()
        if obstacle := environment.gpu_obstacle or environment.library_obstacle:
            raise Blocked(load_rules.judge_obstacle(obstacle))
        if built is not None and built.not_applied:
            raise Blocked(refuse_stand_in(built))
        reply = self._ask(protocol.Load(self.plan_path), Loaded, "loading the engine")
        if isinstance(reply, Failure):
            file = self.file() if self.model.source == "engine" else None
            raise Blocked(load_rules.judge_load(reply, file, environment))
        self._worker_has_engine = True
        return reply

    def _ask(
        self, request: protocol.Request, kind: type[_T], doing: str, seconds: float = STEP_SECONDS
    ) -> _T | Failure:
        if self._worker is None:
            self._start()
        assert self._worker is not None
        reply = self._worker.ask(
            request,
            self._timeout or seconds,
            lambda line: self._show_progress(f"{self.model.id}: {line}"),
        )
        if isinstance(reply, Failure) and (death := load_rules.judge_death(reply, doing)):
            self.stop_worker()
            raise Blocked(death)
        if not isinstance(reply, kind | Failure):
            raise TypeError(f"the worker answered {request!r} with {reply!r}")
        return reply
