"""The `run` checks, and what every check that executes an engine shares with them."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.capture import Capture
from pytest_trt.checks.result import Result, call_hook
from pytest_trt.checks.run import Run
from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.requests import Array, Case
from pytest_trt.facts.snapshot import Point, Snapshot
from pytest_trt.facts.text import count, quote
from pytest_trt.rules.run import describe_inputs, judge_fit, judge_run, judge_settings
from pytest_trt.rules.table import RULES


class Runs:
    def __init__(self, run: Run, capture: Capture) -> None:
        self._run = run
        self._capture = capture
        self._model = capture.model
        self._blocks: dict[str, Blocked] = {}
        self._halted: Blocked | None = None
        self.reported: set[str] = set()  # The rules that a `run` check has failed on.
        paths = self._model.samples
        common = os.path.commonpath([path.parent for path in paths] or [Path()])
        self.samples = {p.relative_to(common).as_posix().removesuffix(".npz"): p for p in paths}

    def run_point(self, profile: int, point: Point, last: bool, result: Result) -> None:
        """Run one point. The last profile's checks also run any that the snapshot lacks."""
        contract = self.runnable()
        if profile >= contract.profile_count:
            result.skipped = f"the engine has only {count(contract.profile_count, 'profile')}"
            result.needless = True
            return
        for index in range(profile, contract.profile_count if last else profile + 1):
            shapes = contract.request_at(index, point)
            self.admit(index, shapes)
            samples, supplied = tuple(map(str, self._model.samples)), self.supplied(index, shapes)
            self._execute(
                result, Case(index, point, samples, self._model.settings.inputs, supplied)
            )

    def run_sample(self, path: Path, result: Result) -> None:
        self.runnable()
        self._execute(result, Case(0, None, (str(path),), self._model.settings.inputs))

    def once(self, finding: Finding) -> Blocked:
        """Return what to raise, so that only the first check with this very finding reports it."""
        return self._blocks.setdefault(finding.message, Blocked(finding))

    def halt(self, finding: Finding) -> Blocked:
        """Return what to raise after a fault of the GPU. One of those is enough."""
        self._halted = Blocked(finding)
        return self._halted

    def runnable(self) -> Snapshot:
        contract = self._capture.bindings().contract
        if finding := judge_settings(contract, self._model.settings):
            raise self.once(finding)
        if self._capture.loaded().stripped is True:
            raise self.once(
                RULES["weights-stripped"].finding("The plan has no weights, so it was not run.")
            )
        if self._halted is not None:
            raise self._halted
        return contract

    def admit(self, profile: int, shapes: dict[str, tuple[int, ...]]) -> None:
        """Refuse a request that this GPU could never hold, before anything is allocated for it."""
        bindings, device = self._capture.loaded().bindings, self._capture.environment().device
        if device and (finding := judge_fit(bindings, profile, shapes, device)):
            raise self.once(finding)

    def supplied(self, profile: int, shapes: dict[str, tuple[int, ...]]) -> dict[str, Array]:
        try:
            return call_hook("pytest_trt_inputs", partial(self._ask_hooks, profile, shapes))
        except Blocked as blocked:
            raise self.once(blocked.finding) from None

    def _ask_hooks(self, profile: int, shapes: dict[str, tuple[int, ...]]) -> dict[str, Array]:
        hook = self._run.config.hook.pytest_trt_inputs
        answers = hook(model=self._model.name, profile=profile, shapes=shapes)
        return {
            name: Array(str(array.dtype), array.shape, array.tobytes())
            for answer in reversed(answers)  # The conftest nearest to the tests has the last word.
            for name, array in answer.items()
        }

    def _execute(self, result: Result, case: Case) -> None:
        stripped = self._capture.loaded().stripped
        ran = self._capture.run(replace(case, kernels=self._model.settings.kernels))
        findings = judge_run(ran, stripped, self._model.settings.outputs)
        if not ran.gpu_usable:
            raise self.halt(findings[0])
        if findings and findings[0].rule == "inputs-invalid":
            raise self.once(findings[0])
        result.add(self._run.policy, self._model.name, findings)
        self.reported.update(f.rule for f in result.findings if f.level == "error")
        if not ran.outputs:
            result.skipped = findings[0].headline if findings else "the engine has no outputs"
        if stripped is UNKNOWN:
            result.gaps.append(
                "this TensorRT cannot tell whether a refittable plan has its weights"
            )
        result.gaps += (
            f"whether {quote(output.name)} is written, since it shares an input's memory"
            for output in ran.outputs
            if output.unwritten is UNKNOWN
        )
        result.note = "; ".join(
            filter(None, (result.note, f"profile {ran.profile}: {describe_inputs(ran)}"))
        )
