"""The one way to run an engine, whether it is in the worker or in this process."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar, final

from msgspec.structs import replace

from pytest_trt.facts.bindings import Resolved
from pytest_trt.facts.captured import Failure, InputFacts, Ran, specializes
from pytest_trt.facts.costs import Limit, Measured
from pytest_trt.facts.expectations import OutputSettings
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.precision import LayerPrecisions
from pytest_trt.facts.requests import Case, Given, Kernels, PackedArray, ServingMode
from pytest_trt.facts.snapshot import Shapes, Snapshot
from pytest_trt.facts.tactics import TacticRecord
from pytest_trt.facts.text import count, named_dims
from pytest_trt.rules.failures.run import judge_failure, judge_run, judge_settings
from pytest_trt.rules.failures.wrapped import needs_samples
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession
from pytest_trt.session.dry_run import dry_run
from pytest_trt.session.evidence import with_evidence
from pytest_trt.session.hooks import users_code
from pytest_trt.worker import protocol

if TYPE_CHECKING:  # The default gate does without NumPy in pytest's own process.
    from pytest_trt.files.arrays import Arrays

MEASURE_SECONDS = 600.0

_T = TypeVar("_T")


class WrongResult(Blocked):
    """A run went wrong, or its outputs are not what they should be. The engine can run again."""

    def __init__(self, *findings: Finding, sound: Arrays | None = None) -> None:
        super().__init__(*findings)
        self.sound = sound or {}  # The outputs of that run that nothing is wrong with.


@final
@dataclass(frozen=True)
class ModelExecutor:
    """Runs a session's engine, on one kind of TensorRT-RTX's `kernels` if that is given."""

    session: ModelSession
    kernels: Kernels | None = None

    @classmethod
    def for_all_kernels(cls, session: ModelSession) -> list[ModelExecutor]:
        """Return an executor for each kind of kernel that can answer a request in production.

        Left to TensorRT-RTX, which of them a check meets would depend on a race with its compiler.
        """
        cls(session).require_runnable()
        if not specializes(session.environment().library, session.bindings()):
            return [cls(session)]
        chosen = session.settings.kernels
        kinds: tuple[Kernels, ...] = (chosen,) if chosen else ("generic", "specialized")
        return [cls(session, kernels) for kernels in kinds]

    def require_runnable(self) -> Snapshot:
        """Return the contract of an engine that can run, and that the model's settings suit."""
        dry_run(self.session)
        contract = self.session.bindings().contract
        if finding := judge_settings(contract, self.session.settings):
            raise Blocked(finding)
        self.require_sound()
        wrapped = self.session.model.wrapped
        if wrapped and wrapped.runtime and not self.session.model.samples:
            raise Blocked(needs_samples(wrapped, contract))
        return contract

    def require_sound(self) -> None:
        """Require an engine that loads, has its weights, and has not done any harm."""
        session = self.session
        if session.loaded().stripped is True:
            message = "The plan has no weights, so it was not run."
            raise Blocked(RULES["weights-stripped"].finding(message))
        if session.fault is not None:
            raise session.fault

    def supplied(self, profile: int, shapes: Shapes) -> dict[str, PackedArray]:
        """Return what `pytest_trt_inputs` gives for a request, if this GPU could ever hold it."""
        session = self.session
        session.require_room(profile, shapes)
        with users_code("pytest_trt_inputs"):
            answers = session.options.hooks.inputs(
                model=session.name, profile=profile, shapes=shapes
            )
            return {
                name: PackedArray(str(array.dtype), array.shape, array.tobytes())
                for answer in reversed(answers)  # The conftest nearest to the tests wins.
                for name, array in answer.items()
            }

    def run(self, arrays: Arrays | None = None, profile: int = 0) -> Arrays:
        """Return the outputs. An input that is left out gets generated values, at its opt shape.

        A run that goes wrong, as with a NaN in an output, ends the check with that finding.
        """
        from pytest_trt.inputs.arrays import assemble
        from pytest_trt.runtime.input_arrays import check

        self.require_runnable()
        bindings, ranges = (
            self.session.bindings().for_profile(profile),
            self.session.settings.inputs,
        )
        check(bindings, profile, arrays or {})
        complete = all(tensor.name in (arrays or {}) for tensor in bindings.inputs)
        chosen = {} if complete else self.session.choice().values
        made = assemble(bindings, profile, None, arrays or {}, ranges, {}, chosen)
        return self.outputs(profile, *made)

    def outputs(
        self, profile: int, arrays: Arrays, facts: tuple[InputFacts, ...], *, guard: bool = False
    ) -> Arrays:
        from pytest_trt.worker.wire import pack, unpack

        executed, findings = self.execute(Given(profile, pack(arrays), facts), guard=guard)
        outputs, faulty = unpack(executed.outputs), {finding.tensor for finding in findings}
        if findings:
            raise WrongResult(
                *findings, sound={n: a for n, a in outputs.items() if n not in faulty}
            )
        return outputs

    def execute(
        self, inputs: Case | Given, *, guard: bool = False
    ) -> tuple[protocol.Executed, list[Finding]]:
        """Run once, and judge the run. The worker makes a Case's inputs, and keeps its outputs."""
        session = self.session
        if isinstance(inputs, Case) and session.options.artifacts:
            inputs = self._made_here(inputs)
        request = protocol.Execute(inputs, guard, self.kernels)
        reply = self._ask(request, protocol.Executed, f"running {inputs}")
        if isinstance(reply, Failure):
            reply = protocol.Executed(Ran(inputs.profile, (), failure=reply), {})
        ran = replace(reply.ran, inputs=inputs.facts) if isinstance(inputs, Given) else reply.ran
        declared = session.settings.outputs
        if any(given.values for given in ran.inputs):
            masked = (n for n in session.choice().masked if n in session.bindings().by_name)
            declared = declared | {
                n: replace(declared.get(n, OutputSettings()), non_finite=True) for n in masked
            }
        findings = judge_run(ran, session.loaded().stripped, declared)
        if not ran.gpu_usable:
            session.stop_worker()
            session.fault = Blocked(findings[0])
            raise session.fault
        arrays = {}
        if findings and isinstance(inputs, Given):
            from pytest_trt.worker.wire import unpack

            arrays = {"inputs": unpack(inputs.arrays), "actual": unpack(reply.outputs)}
        return reply, with_evidence(session, findings, ran.profile, **arrays)

    def _made_here(self, case: Case) -> Given:
        from pytest_trt.inputs.arrays import for_case
        from pytest_trt.worker.wire import pack

        profile, arrays, facts = for_case(self.session.bindings(), case)
        return Given(profile, pack(arrays), facts)

    def takes(self, profile: int, shapes: Shapes) -> bool:
        """Return whether TensorRT can work out the outputs' shapes. Nothing is enqueued."""
        reply = self._ask(protocol.Probe(profile, shapes), protocol.Probed, "working out shapes")
        return isinstance(reply, protocol.Probed) and reply.taken

    def resolve(self, profile: int, shapes: Shapes) -> Resolved:
        """Return the outputs' shapes for a request, or why it cannot run. Nothing is enqueued."""
        reply = self._ask(protocol.Probe(profile, shapes), protocol.Probed, "working out shapes")
        if isinstance(reply, Failure):
            raise Blocked(judge_failure(reply, f"Profile {profile}, with {named_dims(shapes)}."))
        return Resolved(reply.taken, dict(reply.outputs), reply.log)

    def precisions(self) -> LayerPrecisions:
        def inspect() -> LayerPrecisions:
            reply = self._ask(protocol.Precisions(), LayerPrecisions, "inspecting the engine")
            return LayerPrecisions({}, None) if isinstance(reply, Failure) else reply

        return self.session.once("precisions", inspect)

    def tactics(self) -> TacticRecord:
        reply = self._ask(protocol.Inspect(), protocol.Inspected, "inspecting the engine")
        if isinstance(reply, Failure):
            raise Blocked(RULES["unsupported"].finding(reply.summary, log=reply.log))
        return reply.tactics

    def measure(self, feeds: tuple[dict[str, PackedArray], ...], *, timed: bool) -> Measured:
        """Load the engine again, with the GPU to itself, and measure it on each profile's feed."""
        session = self.session
        request = protocol.Measure(session.plan_path(), feeds, timed, session.settings.kernels)
        return self._afresh(request, Measured, "measuring", "While the engine was measured.")

    def serve(
        self,
        mode: ServingMode,
        feeds: tuple[tuple[dict[str, PackedArray], ...], ...],
        contexts: int = 1,
        weights: Limit | None = None,
    ) -> protocol.ServedRuns:
        """Load the engine again, with the GPU to itself, and run each profile's feeds in a mode."""
        plan = self.session.plan_path()
        request = protocol.Serve(plan, mode, feeds, self.kernels, contexts, weights)
        where = f"In the mode {mode}, with {count(contexts, 'context')}."
        return self._afresh(request, protocol.ServedRuns, f"running in the mode {mode}", where)

    def _afresh(self, request: protocol.Work, kind: type[_T], doing: str, where: str) -> _T:
        self.session.stop_worker()
        try:
            reply = self._ask(request, kind, doing)
        finally:
            self.session.stop_worker()
        if isinstance(reply, Failure) and reply.kind == "unsupported":
            raise Blocked(RULES["unsupported"].finding(reply.summary))
        if isinstance(reply, Failure):
            raise Blocked(judge_failure(reply, where))
        return reply

    def _ask(self, request: protocol.Work, kind: type[_T], doing: str) -> _T | Failure:
        session = self.session
        session.loaded()
        if session.fault is not None:
            raise session.fault
        try:
            if isinstance(request, protocol.Measure | protocol.Serve):
                return session.connection.ask(request, kind, doing, MEASURE_SECONDS, alone=True)
            if not session.connection.has_engine:
                session.load()
            return session.connection.ask(request, kind, doing)
        except Blocked as blocked:
            session.fault = blocked
            raise
