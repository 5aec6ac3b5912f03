"""An engine under test, whether it is in the worker or in this process."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, TypeVar

from msgspec.structs import replace

from pytest_trt.facts.base import TrtError, Unknown
from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.build import Built
from pytest_trt.facts.captured import Ran
from pytest_trt.facts.demands import OutputSettings
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.precision import LayerPrecisions, Precision, coarsest, precision_of
from pytest_trt.facts.requests import Kernels
from pytest_trt.facts.snapshot import Request
from pytest_trt.facts.text import quote
from pytest_trt.rules.closeness import Standard, mismatches
from pytest_trt.rules.run import doubt, judge_run
from pytest_trt.rules.table import RULES
from pytest_trt.trials.feeds import Arrays, Feed, Feeder

_T = TypeVar("_T")
_ONLY_SPECIALIZED = (
    "It passed on TensorRT-RTX's generic kernels, and failed on the specialized ones that replace "
    "them after a shape's first requests."
)
_AVOID_SPECIALIZED = (
    "Try another release of TensorRT-RTX. Or set the kernel specialization strategy to NONE in "
    'your application, and kernels = "generic" here.'
)


class Driver(Protocol):
    @property
    def specializes(self) -> bool: ...
    def execute(
        self, profile: int, arrays: Arrays, *, guard: bool = False, kernels: Kernels | None = None
    ) -> tuple[Ran, Arrays]: ...
    def takes(self, profile: int, request: Request) -> bool: ...
    def precisions(self) -> LayerPrecisions: ...


class Faulty(TrtError):
    """A run failed in itself, so that there is nothing to compare. If `fatal`, so did the GPU."""

    def __init__(self, findings: Sequence[Finding], *, fatal: bool = False) -> None:
        super().__init__(str(findings[0]))
        self.findings = list(findings)
        self.fatal = fatal


@dataclass
class Outcome:
    findings: list[Finding] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    note: str = ""
    needless: bool = False  # There was nothing to verify, and `note` says why.


@dataclass
class Rig:
    """The user may have `declared` a precision and `chosen` kernels. `built` is our own build."""

    driver: Driver
    feeder: Feeder
    stripped: bool | Unknown = False
    outputs: Mapping[str, OutputSettings] = field(default_factory=dict)
    declared: Precision | None = None
    built: Built | None = None
    chosen: Kernels | None = None
    second_pass: bool = field(default=False, init=False)

    @property
    def bindings(self) -> BindingReport:
        return self.feeder.bindings

    @cached_property
    def _passes(self) -> tuple[Kernels | None, ...]:
        if not self.driver.specializes:
            return (None,)
        return (self.chosen,) if self.chosen else ("generic", "specialized")

    @property
    def kernels(self) -> Kernels | None:
        return self._passes[self.second_pass]

    def on_all_kernels(self, trial: Callable[[], Outcome]) -> Outcome:
        """Run a trial once for each kind of kernel that can answer a request in production.

        Left to RTX, which of them a check meets would depend on a race with its compiler.
        """
        first = trial()
        second = None if first.findings or first.needless else self.on_other_kernels(trial)
        if second is None:
            return first
        passed = first.note and not second.findings
        note = f"{first.note}, on generic and on specialized kernels" if passed else ""
        return Outcome(second.findings, list(dict.fromkeys(first.gaps + second.gaps)), note)

    def on_other_kernels(self, work: Callable[[], _T]) -> _T | None:
        """Return what `work` gives in the second pass, or None if there is only one."""
        if len(self._passes) == 1:
            return None
        self.second_pass = True
        try:
            return work()
        finally:
            self.second_pass = False

    def blamed(self, finding: Finding, alternative: str = "") -> Finding:
        """Return a finding that names the kernels, if the same check passed on the others."""
        if not self.second_pass or finding.rule in ("precision-unknown", "gpu-memory-exhausted"):
            return finding
        message = f"{finding.message}\n{_ONLY_SPECIALIZED}"
        return replace(finding, message=message, remedy=_AVOID_SPECIALIZED + alternative)

    def run(self, feed: Feed, *, guard: bool = False) -> Arrays:
        """Return the outputs, or raise Faulty."""
        ran, outputs = self.driver.execute(
            feed.profile, feed.arrays, guard=guard, kernels=self.kernels
        )
        if findings := judge_run(replace(ran, inputs=feed.facts), self.stripped, self.outputs):
            raise Faulty(list(map(self.blamed, findings)), fatal=not ran.gpu_usable)
        return outputs

    @cached_property
    def _told(self) -> tuple[Precision | None, str]:
        if self.declared is not None:
            return self.declared, "as declared"
        # A fused layer does not show the types inside it, which the network does.
        layers = self.driver.precisions().coarsest
        network = self.built.precision if self.built else None
        if layers is not None and coarsest((layers, network)) == layers:
            return layers, "from the engine's layers"
        flags = self.built.config.flags if self.built and layers is None else ()
        return coarsest((network, *map(precision_of, flags))), "from the network and its flags"

    @property
    def precision(self) -> Precision | None:
        """The engine's precision, if anything tells it."""
        return self._told[0]

    def standard(self, other: Precision | None = None) -> Standard:
        """Return the tolerances for a comparison with something that computes in `other`."""
        floats = (precision_of(t.dtype) for t in self.bindings.tensors if "INT" not in t.dtype)
        sources = {coarsest(floats) or "FP32": "from the types of the engine's inputs and outputs"}
        if other is not None:
            sources.setdefault(other, "from the reference")
        if self.precision is not None:
            sources[self.precision] = self._told[1]
        chosen = self.declared or coarsest(sources) or "FP32"
        return Standard(chosen, self.outputs, sources[chosen])

    def judge(
        self,
        rule: str,
        outputs: Arrays,
        expected: Arrays,
        standard: Standard,
        *,
        subject: Callable[[str], str] = quote,
        against: str,
        feed: Feed,
    ) -> list[Finding]:
        """Return a finding for each output that differs from what it is held `against`."""
        found = list(mismatches(outputs, expected, standard))
        guessed = found and standard.precision == "FP32" and self.precision is None
        if guessed and not any(mismatches(outputs, expected, Standard("FP16", self.outputs))):
            rule = "precision-unknown"
        where = f"In {feed}.{doubt(feed.facts)}"
        findings = (
            RULES[rule].finding(
                "\n".join(
                    (
                        f"{subject(each.name)} differs from {against}{each.summary}.",
                        *each.details,
                        *["It is within FP16's."] * (rule == "precision-unknown"),
                        where,
                    )
                ),
                tensor=each.name,
                profile=feed.profile,
            )
            for each in found
        )
        tolerate = "\nIf that much error is fine, set a tolerance in the model's `outputs`."
        return [self.blamed(each, tolerate * (rule != "not-repeatable")) for each in findings]
