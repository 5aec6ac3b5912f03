"""The facts of one model, each captured at most once and only when something asks for it."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from pytest_trt.facts.base import TacticsError, UsageError
from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.build import Built, Recipe
from pytest_trt.facts.captured import Environment, Failure, FileFacts, Loaded, Ran
from pytest_trt.facts.costs import Measured
from pytest_trt.facts.findings import Blocked, ModelReport
from pytest_trt.facts.requests import Array, Case, Preparer, Setup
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
from pytest_trt.runtime import releases
from pytest_trt.worker import protocol
from pytest_trt.worker.link import Link

MEASURE_SECONDS = 600.0
BUILD_SECONDS = 3600.0

_T = TypeVar("_T")


def forced_library() -> str | None:
    name = os.environ.get("PYTEST_TRT_LIBRARY") or None
    if name is not None and name not in releases.MODULES:
        raise UsageError(
            f"PYTEST_TRT_LIBRARY={name} is no TensorRT. {nearest(name, releases.MODULES)}"
        )
    return name


def libraries() -> tuple[str, ...]:
    """Return the modules to try where no plan decides."""
    forced = forced_library()
    return (forced,) if forced else releases.MODULES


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
        self._link = Link(self.setup, timeout, self.show)
        self._baselines = baselines
        self._show_progress = show_progress

    def show(self, line: str) -> None:
        self._show_progress(f"{self.model.id}: {line}")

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
        usual = releases.MODULES if onnx else releases.for_plan(self.file().rtx)
        return Setup(
            libraries=(self._library,) if self._library else usual,
            model=self.model.name,
            to_build=onnx,
            plugins=tuple(map(str, self.model.plugins)),
            # The code in a plan that we built comes from this machine's own libraries.
            allow_host_code=self.model.allow_host_code
            or (onnx and self.model.build.embeds_host_code),
            preparers=self._preparers(),
        )

    def environment(self) -> Environment:
        self.file()
        return self._once("environment", self._link.start)

    def built(self) -> Built:
        """Build the ONNX model, or find its engine in the cache."""
        return self.plan().entry.built

    def plan(self) -> engine_cache.Plan:
        return self._once("plan", self._build)

    def _build(self) -> engine_cache.Plan:
        model, recipe = self.model, self._recipe()

        def build(path: Path) -> Built:
            request = protocol.Build(model.path, recipe, path)
            reply = self._link.ask(request, Built, "building the engine", BUILD_SECONDS)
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
        reply = self.drive(protocol.Inspect(), protocol.Inspected, "inspecting the engine")
        if isinstance(reply, Failure):
            raise Blocked(RULES["unsupported"].finding(reply.summary, log=reply.log))
        return reply.tactics

    def recorded_tactics(self) -> tuple[Path, TacticRecord | None]:
        """Return the file of this GPU's and this TensorRT's tactics, and what it holds."""
        if (path := self.baseline_path("tactics.json")) is None:
            return Path(), None
        try:
            return path, read_tactics(path) if path.exists() else None
        except TacticsError as error:
            raise Blocked(RULES["snapshot-invalid"].finding(str(error))) from None

    def baseline_path(self, name: str) -> Path | None:
        """Return where this model keeps a file that holds for this GPU and TensorRT alone."""
        environment = self.environment()
        if environment.device is None or environment.library is None or self._baselines is None:
            return None
        machine = machine_name(environment.device, environment.library)
        return self._baselines / self.model.name / machine / name

    def run(self, case: Case) -> Ran:
        where = f"profile {case.profile} at {case.point}" if case.point else "a sample"
        reply = self.drive(protocol.Run(case), Ran, f"running {where}")
        ran = Ran(case.profile, (), failure=reply) if isinstance(reply, Failure) else reply
        if not ran.gpu_usable:
            self.stop_worker()
        return ran

    def drive(self, request: protocol.EngineWork, kind: type[_T], doing: str) -> _T | Failure:
        """Ask something of the loaded engine."""
        with self._running():
            if not self._link.has_engine:
                self._load()
            return self._link.ask(request, kind, doing)

    def measure(self, feeds: tuple[dict[str, Array], ...], *, timed: bool) -> Measured | Failure:
        """Load the engine in a new worker that has the GPU to itself, and measure it."""
        with self._running():
            self._link.start()
            request = protocol.Measure(self.plan_path, feeds, timed, self.model.settings.kernels)
            try:
                return self._link.ask(request, Measured, "measuring", MEASURE_SECONDS, alone=True)
            finally:
                self.stop_worker()

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        """After a crash or a hang, this engine is not run again."""
        self.loaded()
        if isinstance(stopped := self._facts.get("run"), Blocked):
            raise stopped
        try:
            yield
        except Blocked as blocked:
            self._facts["run"] = blocked
            raise

    def for_plan(self, path: Path) -> Capture:
        """Return the capture of another plan, with this model's plugins and limits."""
        model = dataclasses.replace(self.model, path=path, source="engine", id=path.name)
        return Capture(model, self._timeout, self._preparers, show_progress=self._show_progress)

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
        self._link.stop()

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
            except OSError as error:
                self._facts[name] = Blocked(load_rules.judge_disk(str(error)))
        fact: _T | Blocked = self._facts[name]
        if isinstance(fact, Blocked):
            raise fact
        return fact

    def _load(self) -> Loaded:
        built = self.built() if self.model.source == "onnx" else None
        environment = self.environment()
        if obstacle := environment.gpu_obstacle or environment.library_obstacle:
            raise Blocked(load_rules.judge_obstacle(obstacle))
        if built is not None and built.not_applied:
            raise Blocked(refuse_stand_in(built))
        reply = self._link.ask(protocol.Load(self.plan_path), Loaded, "loading the engine")
        if isinstance(reply, Failure):
            file = self.file() if self.model.source == "engine" else None
            raise Blocked(load_rules.judge_load(reply, file, environment))
        return reply
