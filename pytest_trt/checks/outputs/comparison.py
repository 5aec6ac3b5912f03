"""Comparing an engine's outputs: at which tolerance."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from pytest_trt.facts.events import Event, NotVerified
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.precision import Precision, coarsest, precision_of
from pytest_trt.facts.text import quote
from pytest_trt.files.arrays import Arrays, Envelopes
from pytest_trt.files.onnx_graph import Graph
from pytest_trt.rules.failures.run import doubt
from pytest_trt.rules.table import RULES
from pytest_trt.rules.tolerance.closeness import Standard, compare
from pytest_trt.rules.tolerance.elements import Closeness
from pytest_trt.session import ModelSession
from pytest_trt.session.evidence import with_evidence
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.feeds import Feed
from pytest_trt.session.onnx_model import reason_of

# Returns the envelopes of the expected outputs in a precision, if there is a model to measure.
# Its second argument asks for quick ones.
Measuring = Callable[[Precision, bool], Envelopes | None]
# By TensorProto.DataType.
_ONNX_TYPES: dict[int, Precision] = {10: "FP16", 16: "BF16", 17: "FP8", 22: "INT4", 23: "FP4"}


def _precision(session: ModelSession) -> tuple[Precision | None, str]:
    """Return the engine's precision, if anything tells it, and what does."""
    if session.settings.precision is not None:
        return session.settings.precision, "as declared"
    # A fused layer does not show the types inside it, which the network does.
    layers, built = ModelExecutor(session).precisions().coarsest, session.built()
    graph = session.graph() if session.model.is_from_onnx and not built else None
    network = built.precision if built else _coarsest_in(graph) if graph else None
    if layers is not None and coarsest((layers, network)) == layers:
        return layers, "from the engine's layers"
    asked = [flag for flag, on in session.model.build.flags.items() if on]
    flags = () if layers else built.config.flags if built else asked
    return coarsest((network, *map(precision_of, flags))), "from the network and its flags"


def _coarsest_in(graph: Graph) -> Precision | None:
    types = {*graph.element_types.values(), *(each.data_type for each in graph.constants)}
    quantized = any(node.operator.endswith("uantizeLinear") for node in graph.nodes)
    return coarsest(("INT8" if quantized else "FP32", *map(_ONNX_TYPES.get, types)))


def standard(session: ModelSession, other: Precision | None = None) -> Standard:
    """Return the tolerances for a comparison with something that computes in `other`."""
    floats = (precision_of(t.dtype) for t in session.bindings().tensors if "INT" not in t.dtype)
    sources = {coarsest(floats) or "FP32": "from the types of the engine's inputs and outputs"}
    if other is not None:
        sources.setdefault(other, "from the reference")
    own, source = _precision(session)
    if own is not None:
        sources[own] = source
    chosen = session.settings.precision or coarsest(sources) or "FP32"
    guessed = chosen == "FP32" and own is None
    return Standard(chosen, session.settings.outputs, sources[chosen], guessed)


def standard_on_the_cpu(session: ModelSession, *others: Precision | None) -> Standard:
    """Return the tolerances that the engine would get, as far as they are known with no GPU."""
    if declared := session.settings.precision:
        return Standard(declared, session.settings.outputs, "as declared")
    flags = (precision_of(flag) for flag, on in session.model.build.flags.items() if on)
    precision = coarsest((*others, *flags)) or "FP32"
    return Standard(precision, session.settings.outputs, "from the models and the build flags")


@dataclass(frozen=True)
class Compared:
    """The outcome of one comparison. `standard` is the one that decided it."""

    findings: list[Finding]
    gaps: list[NotVerified | Finding]
    standard: Standard
    outputs: list[Closeness]


@dataclass(frozen=True)
class Comparison:
    """What a feed's outputs should be. A difference from `against` is a finding of `rule`."""

    rule: str
    against: str
    feed: Feed
    expected: Arrays
    standard: Standard
    measure: Measuring = lambda precision, quick: None
    remedy: str | None = None  # In place of the rule's.

    def of(self, actual: Arrays, subject: str = "") -> Compared:
        """Compare outputs. Each finding's message starts with `subject`."""
        rule, gaps, remarks = self.rule, list[NotVerified | Finding](), []
        standard, outputs = self._at(self.standard, actual, gaps)
        if standard.guessed and any(each.fault for each in outputs):
            source = "since the engine's precision is not known"
            coarse = dataclasses.replace(standard, precision="FP16", source=source)
            coarse, second = self._at(coarse, actual, gaps)
            if any(each.fault for each in second):
                standard, outputs = coarse, second
                remarks = ["If the engine is coarser than FP16, declare its `precision`."]
            else:
                rule, remarks = "precision-unknown", ["It is within FP16's."]
        gaps += self._gaps(standard, outputs)
        remarks.append(f"In {self.feed}.{doubt(self.feed.facts)}")
        findings = []
        for each in (each for each in outputs if each.fault):
            headline = f"{subject}{quote(each.name)} differs from {self.against}{each.fault}."
            message = "\n".join((headline, *each.details, *remarks))
            finding = RULES[rule].finding(message, tensor=each.name, profile=self.feed.profile)
            remedy = self.remedy if self.remedy and rule == self.rule else finding.remedy
            findings.append(replace(finding, excerpt=each.excerpt, remedy=remedy))
        return Compared(findings, gaps, standard, outputs)

    def _gaps(
        self, standard: Standard, outputs: list[Closeness]
    ) -> Iterator[NotVerified | Finding]:
        for each in outputs:
            if each.resized:
                yield NotVerified(f"{quote(each.name)}, whose size rounding can change")
            if each.vague:
                message = (
                    f"{quote(each.name)} is far from {self.against}, and {standard.precision}'s "
                    f"rounding could explain that.\nIn {self.feed}.{doubt(self.feed.facts)}"
                )
                yield RULES["outputs-unverified"].finding(message, tensor=each.name)

    def _at(
        self, standard: Standard, actual: Arrays, gaps: list[NotVerified | Finding]
    ) -> tuple[Standard, list[Closeness]]:
        """Compare at one precision. Envelopes are measured only as well as the outputs need."""
        judged = [n for n in actual if standard.of(n).compare and not standard.of(n).has_tolerance]
        sides = ({n: side[n] for n in judged if n in side} for side in (actual, self.expected))
        if not standard.precision or _equal(*sides):
            return standard, list(compare(actual, self.expected, standard))
        try:
            quick = self.measure(standard.precision, True)
            if quick and all(quick.width(n, actual[n].shape) is not None for n in judged):
                narrow = dataclasses.replace(standard, envelopes=quick)
                outputs = list(compare(actual, self.expected, narrow))
                if not any(each.fault for each in outputs if each.name in judged):
                    return narrow, outputs
            envelopes = self.measure(standard.precision, False)
            standard = dataclasses.replace(standard, envelopes=envelopes)
        except Blocked as blocked:
            reason = reason_of(blocked)
            gaps.append(NotVerified(f"small faults, since no envelope was measured. {reason}"))
        return standard, list(compare(actual, self.expected, standard))


def _equal(ours: Arrays, theirs: Arrays) -> bool:
    return ours.keys() == theirs.keys() and all(np.array_equal(ours[n], theirs[n]) for n in ours)


def describe(results: Sequence[Compared]) -> str:
    """Return at which tolerance some comparisons passed."""
    away = [
        (o.envelopes, each) for each in results for o in each.outputs if o.envelopes is not None
    ]
    if not away:
        standard = results[-1].standard
        return f"at {standard.precision}'s tolerance, {standard.source}"
    most, each = max(away, key=lambda pair: pair[0])
    return (
        f"at most {most:.2g} envelopes away, in {each.standard.precision}, {each.standard.source}"
    )


def compared_with_evidence(
    session: ModelSession,
    comparison: Comparison,
    actual: Arrays,
    subject: str = "",
    *,
    ran: bool = True,
) -> Generator[Event, None, Compared]:
    """Yield a comparison's gaps, and its findings with their evidence.

    `ran` is whether an engine gave `actual`, so that there is one to bisect.
    """
    feed, compared = comparison.feed, comparison.of(actual, subject)
    yield from compared.gaps
    arrays = {"inputs": feed.arrays, "expected": comparison.expected, "actual": actual}
    yield from with_evidence(session, compared.findings, feed.profile if ran else None, **arrays)
    return compared
