"""The facts of one model's file, each captured at most once and only when a check asks for it."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from pytest_trt.facts.base import TacticsError
from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.build import Built, Derived
from pytest_trt.facts.captured import Environment, Failure, Loaded
from pytest_trt.facts.expectations import Serving
from pytest_trt.facts.findings import Blocked, Finding, ModelReport
from pytest_trt.facts.manifest import Manifest
from pytest_trt.facts.requests import Setup
from pytest_trt.facts.snapshot import Shapes, Snapshot
from pytest_trt.facts.tactics import TacticRecord
from pytest_trt.facts.text import nearest, quote
from pytest_trt.facts.values import Choice
from pytest_trt.files.cache import machine_name
from pytest_trt.files.tactics import read_tactics
from pytest_trt.rules.contract.unknowns import with_choices
from pytest_trt.rules.failures.build import judge_failed_build, refuse_stand_in
from pytest_trt.rules.failures.file import judge_unfetched
from pytest_trt.rules.failures.load import judge_load, judge_obstacle
from pytest_trt.rules.failures.run import judge_fit
from pytest_trt.rules.failures.wrapped import needs_plugins, needs_runtime
from pytest_trt.rules.table import RULES
from pytest_trt.runtime import modules
from pytest_trt.selection.models import Model
from pytest_trt.session import engine_cache, targets
from pytest_trt.session.at_ref import AtRef
from pytest_trt.session.building import Building, NotBuilt
from pytest_trt.session.fact import Fact
from pytest_trt.session.model_files import ModelFiles
from pytest_trt.session.reporting import Reporter
from pytest_trt.settings.options import Options
from pytest_trt.trtexec import Line
from pytest_trt.worker import protocol
from pytest_trt.worker.connection import Connection, WorkerConnection
from pytest_trt.wrappers import plans_in

if TYPE_CHECKING:
    from pytest_trt.session.command import Made
    from pytest_trt.worker.reuse import Reuse


_T = TypeVar("_T")


class ModelSession(ModelFiles):
    """What a check is given: the model's files, and the engine that a worker builds and loads.

    `peers` are the sessions of all selected files, by id.
    """

    def __init__(
        self,
        model: Model,
        options: Options,
        peers: Mapping[str, ModelSession] | None = None,
        at_ref: AtRef | None = None,
        reuse: Reuse | None = None,
    ) -> None:
        super().__init__(model)
        self.options = options
        self.peers = {model.id: self} if peers is None else peers
        self.at_ref = at_ref
        live = WorkerConnection(
            self.setup, options.timeout, self.show_progress, python=options.python
        )
        self.connection: Connection = (
            reuse.around(live, self.setup, self._judge_load) if reuse else live
        )
        # ONNX Runtime has a worker of its own, so that its crash is not the engine's.
        self.cpu = WorkerConnection(None, options.timeout, self.show_progress)
        # A crash, a hang or an error of the GPU. After one, this engine is not run again.
        self.fault: Blocked | None = None
        self.library = options.library or modules.forced()
        self._borrowed: set[ModelSession] = set()
        self._writes: set[Path] = set()
        self._environment = Fact(lambda: self.connection.start())
        self._made = Fact(self._make)
        self._plan = Fact(self._build)
        self._loaded = Fact(self.load)
        self._reporter = Reporter(
            self._header, self._environment, self._made, self._plan, self._loaded
        )
        self._shared: dict[object, Fact[Any]] = {}

    def once(self, key: object, capture: Callable[[], _T]) -> _T:
        """Return a fact that several checks share. Only the first call with a key captures it."""
        fact: Fact[_T] = self._shared.setdefault(key, Fact(capture))
        return fact.get()

    def run_command(self) -> Made | None:
        return self._made.get() if self.model.command else None

    def files_of(self, name: str) -> list[ModelSession]:
        """Return the sessions of the model called `name`, which has to have some."""
        files = [peer for peer in self.peers.values() if peer.name == name]
        files = [file for file in files if file.project is self.project] or files
        if not files:
            hint = nearest(name, sorted({peer.name for peer in self.peers.values()}))
            message = f"This check needs the model {quote(name)}, which is not selected. {hint}"
            raise Blocked(RULES["usage-error"].finding(message, remedy="Select it too."))
        files = targets.one_for_each_file(files, self)
        self._borrowed.update(file for file in files if file is not self)
        return files

    def is_for_another_runner(self) -> bool:
        """Return whether this is one of several targets, and the GPU here is left to the others."""
        return self.once("runner", lambda: targets.is_for_another_runner(self))

    def show_progress(self, line: str) -> None:
        self.options.show_progress(f"{self.model.id}: {line}")

    def setup(self) -> Setup:
        model, forced = self.model, self.library
        onnx = model.source == "onnx"
        usual = modules.MODULES if onnx else modules.for_plan(self.file().rtx)
        return Setup(
            libraries=(forced,) if forced else usual,
            model=model.name,
            to_build=onnx,
            plugins=tuple(map(str, model.plugins)),
            embedded=model.build.plugins_to_serialize,
            # The code in a plan that we built comes from this machine's own libraries.
            allow_host_code=model.allow_host_code or model.build.embeds_host_code,
            preparers=self.options.hooks.prepare_runtime(),
            refit=str(weights) if (weights := self.refit_path()) else None,
            hides_gpu=self.is_for_another_runner(),
        )

    def environment(self) -> Environment:
        self.file()
        return self._environment.get()

    def plan(self) -> engine_cache.Plan | None:
        """Return the engine of an ONNX model, which is built or found in the cache."""
        self.run_command()
        return self._plan.get() if self.model.source == "onnx" else None

    @property
    def known_environment(self) -> Environment | None:
        """The environment, if some check has started the worker."""
        return self._environment.known

    @property
    def known_plan(self) -> engine_cache.Plan | None:
        """The engine of an ONNX model, if some check has built it."""
        return self._plan.known

    def built(self) -> Built | None:
        plan = self.plan()
        return None if plan is None else plan.entry.built

    def derived(self) -> Derived | None:
        """Return what an ONNX model's graph tells, if nothing here can build its engine."""
        try:
            self.plan()
        except NotBuilt as blocked:
            return blocked.derived
        if self.model.build.foreign_runtime and self.model.source != "onnx" and self.own_onnx():
            return self.once("derived", self._derive)  # Nothing here loads the command's plan.
        return self.model.recorded.network if self.model.recorded else None

    def plan_to_ship(self) -> engine_cache.Plan | None:
        """Return the engine of an ONNX model, unless there is none here, or only a stand-in."""
        plan = None if self.derived() or self.is_for_another_runner() else self.plan()
        return None if plan is None or plan.entry.built.not_applied else plan

    def plan_path(self) -> Path:
        """Return the plan's file. For an ONNX model, that is the engine that was built from it."""
        self.file()
        if (plan := self.plan()) is None:
            return self.content()
        if plan.entry.built.not_applied:
            raise Blocked(refuse_stand_in(plan.entry.built))
        return plan.path

    def loaded(self) -> Loaded:
        return self._loaded.get()

    def bindings(self) -> BindingReport:
        """Return the engine's bindings or, with none to load, its network's or graph's."""
        if derived := self.derived():
            return derived.bindings
        built, unloadable = self.built(), self.model.build.foreign_runtime
        if built and (built.not_applied or unloadable or self.environment().device is None):
            return built.bindings
        return self.loaded().bindings

    def contract(self) -> Snapshot:
        """Return all that a snapshot stores."""
        if (manifest := self.manifest_in_place()) and manifest.contract:
            from pytest_trt.session.stored_engine import with_labels

            return with_labels(manifest.contract, self.labels() if self.settings.labels else None)
        contract = self.model.claims.in_order(self.bindings().contract)
        if self.model.is_from_onnx:
            graph = self.graph()
            contract = with_choices(contract, self.model.build, graph.outputs if graph else ())
        if (settings := self.model.builder_settings) is not None:
            contract = replace(contract, builder_config=settings, builder_config_version=2)
        contract = replace(contract, labels=self.labels())
        if derived := self.derived():
            return replace(contract, output_order="known" if derived.ordered else "unknown")
        return contract

    def choice(self) -> Choice:
        """Return the values that were chosen for the inputs, if there is an ONNX model."""
        if not (self.reference_onnx() or self.own_onnx()):
            return Choice()
        from pytest_trt.session.choice import choose  # It needs NumPy.

        return self.once("choice", lambda: choose(self))

    def lacks_gpu_for(self, fact: Callable[[], object]) -> bool:
        """Return whether a fact cannot be had for lack of a GPU, and the user allows for that."""
        try:
            if self.options.gpu_optional or self.is_for_another_runner():
                fact()
        except Blocked as blocked:
            return blocked.finding.rule == "gpu-missing"
        return False

    def manifest_in_place(self) -> Manifest | None:
        """Return the manifest if, with no GPU, it stands for the engine. That takes a contract."""
        stands = self.model.manifest and self.lacks_gpu_for(self.loaded)
        manifest = self.manifest() if stands else None
        return manifest if manifest and manifest.contract else None

    def label_in_place(self) -> str:
        """Return the file that `snapshot_in_place` has read."""
        own = self.model.manifest if self.manifest_in_place() else None
        return self.project.label(own or self.snapshot_path)

    def snapshot_in_place(self) -> Snapshot | None:
        """Return the manifest's contract or the snapshot, if with no GPU that has to be judged."""
        with contextlib.suppress(Blocked):  # The `contract` check reports a damaged one.
            if self.manifest_in_place():
                return self.contract()
            return self.snapshot() if self.lacks_gpu_for(self.bindings) else None
        return None

    def require_room(self, profile: int, shapes: Shapes) -> None:
        """Require a request that this GPU could ever hold."""
        device = self.environment().device
        if device and (finding := judge_fit(self.loaded().bindings, profile, shapes, device)):
            raise Blocked(finding)

    def baseline_path(self, name: str) -> Path:
        """Return where this model keeps a file that holds for this GPU and TensorRT alone."""
        environment = self._require_gpu()
        assert environment.device is not None
        assert environment.library is not None
        machine = machine_name(environment.device, environment.library)
        return self.project.snapshots / "baselines" / self.name / machine / name

    def recorded_tactics(self) -> TacticRecord | None:
        path = self.baseline_path("tactics.json")
        try:
            return read_tactics(path) if path.exists() else None
        except TacticsError as error:
            raise Blocked(RULES["snapshot-invalid"].finding(str(error))) from None

    def updates(self, path: Path) -> bool:
        """Return whether this file is to write `path`. The model's other files are judged by it."""
        others = (peer for peer in self.peers.values() if peer is not self)
        if self.options.update and not any(path in peer._writes for peer in others):
            self._writes.add(path)
        return path in self._writes

    def for_plan(self, path: Path) -> ModelSession:
        """Return a session on another plan, with this model's plugins, hooks and time limit."""
        plans = plans_in(path) or (None,)
        wrapped = plans[min(self.model.part or 0, len(plans) - 1)]
        model = dataclasses.replace(
            self.model,
            path=path,
            source="engine",
            id=path.name,
            command=None,
            manifest=None,
            recorded=None,
            line=Line(),
            settings=replace(self.settings, serving=Serving()),
            wrapped=wrapped,
        )
        return ModelSession(model, dataclasses.replace(self.options, library=None))

    def report(self) -> ModelReport:
        return self._reporter.report(self.model)

    def stop_worker(self) -> None:
        """Free the GPU. The facts stay, and a later run starts another worker."""
        self.connection.stop()
        self.cpu.stop()
        while self._borrowed:
            self._borrowed.pop().connection.stop()

    def pass_worker_to(self, successor: ModelSession) -> None:
        if spare := self.connection.release():
            successor.connection.offer(spare)

    def close(self) -> None:
        self.stop_worker()
        self._resources.close()

    def load(self) -> Loaded:
        """Load the engine into the worker."""
        self.plan()
        wrapped = self.model.wrapped
        if wrapped and not wrapped.loads_alone:
            self.file()
            raise Blocked(needs_runtime(wrapped, "load one rank of several"))
        self._require_gpu()
        if self.model.unbuilt:  # Only its manifest has let it come this far.
            raise Blocked(judge_unfetched(self.model.id, is_pointer=self.model.path.exists()))
        if runtime := self.model.build.foreign_runtime:
            raise Blocked(RULES["needs-own-runtime"].finding(f"Only {runtime} can load this plan."))
        reply = self.connection.ask(protocol.Load(self.plan_path()), Loaded, "loading the engine")
        if isinstance(reply, Failure):
            raise Blocked(self._judge_load(reply))
        return reply

    def _make(self) -> Made:
        from pytest_trt.session.command import make

        made = make(self.model, self.options, self.show_progress, self.is_for_another_runner())
        self.model = made.model
        return made

    def _build(self) -> engine_cache.Plan:
        self.file()
        building = Building(
            self, self.connection, self.setup(), self.environment, self.recorded_tactics
        )
        try:
            return self._resources.enter_context(contextlib.closing(building.plan()))
        except Blocked as blocked:
            from pytest_trt.session.nodes import causes_of

            raise causes_of(blocked, self) from None

    def _derive(self) -> Derived:
        model, onnx = self.model, self.own_onnx()
        assert onnx is not None
        request = protocol.Derive(onnx, model.build, model.target.major, has_plugins=True)
        reply = self.cpu.ask(request, Derived, "reading the graph")
        if isinstance(reply, Failure):
            raise Blocked(judge_failed_build(reply))
        return reply

    def _judge_load(self, failure: Failure) -> Finding:
        finding = judge_load(failure, None if self.plan() else self.file(), self.environment())
        wrapped, given = self.model.wrapped, self.setup().plugins or self.setup().preparers
        if wrapped and wrapped.runtime and finding.rule == "plugin-missing" and not given:
            return needs_plugins(wrapped)
        return finding

    def _require_gpu(self) -> Environment:
        environment = self.environment()
        if obstacle := environment.gpu_obstacle or environment.library_obstacle:
            raise Blocked(judge_obstacle(obstacle))
        return environment
