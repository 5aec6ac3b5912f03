"""Comparing an engine's outputs: at which tolerance, and on which kinds of kernel."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from pytest_trt.facts.events import Event, Events, Note, NotVerified, Skipped
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.precision import Precision, coarsest, precision_of
from pytest_trt.facts.text import names, quote
from pytest_trt.files.arrays import Arrays, Envelopes
from pytest_trt.rules.failures.run import doubt
from pytest_trt.rules.table import RULES
from pytest_trt.rules.tolerance.closeness import Standard, compare
from pytest_trt.rules.tolerance.elements import Closeness
from pytest_trt.session import ModelSession
from pytest_trt.session.evidence import with_evidence
from pytest_trt.session.executor import ModelExecutor, WrongResult
from pytest_trt.session.feeds import Feed

_UNTOLD = (
    "FP32's envelope, which the outputs leave. They are within FP16's, and the engine does not "
    "tell which it computes in; declare its `precision`"
)
# Returns the envelopes of the expected outputs in a precision, if there is a model to measure.
Measuring = Callable[[Precision], Envelopes | None]


def _precision(session: ModelSession) -> tuple[Precision | None, str]:
    """Return the engine's precision, if anything tells it, and what does."""
    if session.settings.precision is not None:
        return session.settings.precision, "as declared"
    # A fused layer does not show the types inside it, which the network does.
    layers, built = ModelExecutor(session).precisions().coarsest, session.built()
    network = built.precision if built else None
    if layers is not None and coarsest((layers, network)) == layers:
        return layers, "from the engine's layers"
    flags = built.config.flags if built and layers is None else ()
    return coarsest((network, *map(precision_of, flags))), "from the network and its flags"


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


@dataclass(frozen=True)
class Compared:
    """The outcome of one comparison. `standard` is the one that decided it."""

    findings: list[Finding]
    gaps: list[NotVerified]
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
    measure: Measuring = lambda precision: None
    remedy: str | None = None  # In place of the rule's.

    def of(self, actual: Arrays, subject: str = "") -> Compared:
        """Compare outputs. Each finding's message starts with `subject`."""
        rule, gaps, remarks = self.rule, list[NotVerified](), []
        standard, outputs = self._at(self.standard, actual, gaps)
        if standard.guessed and any(each.fault for each in outputs):
            source = "since the engine's precision is not known"
            coarse = dataclasses.replace(standard, precision="FP16", source=source)
            coarse, second = self._at(coarse, actual, gaps)
            if any(each.fault for each in second):
                standard, outputs = coarse, second
                remarks = ["If the engine is coarser than FP16, declare its `precision`."]
            elif coarse.envelopes and all(
                o.name in coarse.envelopes.widths for o in outputs if o.fault
            ):
                standard, outputs = coarse, second
                gaps.append(NotVerified(_UNTOLD))
            else:  # An estimate for FP16 is too wide to pass on a guess.
                rule, remarks = "precision-unknown", ["It is within FP16's."]
        if vague := dict.fromkeys(each.name for each in outputs if each.vague):
            wide = f"{standard.precision}'s rounding moves the values too far to prove anything"
            gaps.append(NotVerified(f"{names(vague)} in {self.feed}: {wide}"))
        remarks.append(f"In {self.feed}.{doubt(self.feed.facts)}")
        findings = []
        for each in (each for each in outputs if each.fault):
            headline = f"{subject}{quote(each.name)} differs from {self.against}{each.fault}."
            message = "\n".join((headline, *each.details, *remarks))
            finding = RULES[rule].finding(message, tensor=each.name, profile=self.feed.profile)
            remedy = self.remedy if self.remedy and rule == self.rule else finding.remedy
            findings.append(replace(finding, excerpt=each.excerpt, remedy=remedy))
        return Compared(findings, gaps, standard, outputs)

    def _at(
        self, standard: Standard, actual: Arrays, gaps: list[NotVerified]
    ) -> tuple[Standard, list[Closeness]]:
        """Compare at one precision. Envelopes are measured only if an output needs them."""
        judged = [n for n in actual if standard.of(n).compare and not standard.of(n).has_tolerance]
        sides = ({n: side[n] for n in judged if n in side} for side in (actual, self.expected))
        if standard.precision and not _equal(*sides):
            try:
                standard = dataclasses.replace(standard, envelopes=self.measure(standard.precision))
            except Blocked as blocked:
                reason = blocked.finding.message.rpartition("\n")[2].removesuffix(".")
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


def require_none(findings: list[Finding]) -> None:
    if findings:
        raise WrongResult(*findings)


def require_match(
    session: ModelSession,
    comparison: Comparison,
    actual: Arrays,
    subject: str = "",
    *,
    ran: bool = True,
) -> Generator[Event, None, Compared]:
    """Yield a comparison's gaps, and raise its findings with their evidence.

    `ran` is whether an engine gave `actual`, so that there is one to bisect.
    """
    feed, compared = comparison.feed, comparison.of(actual, subject)
    yield from compared.gaps
    arrays = {"inputs": feed.arrays, "expected": comparison.expected, "actual": actual}
    require_none(with_evidence(session, compared.findings, feed.profile if ran else None, **arrays))
    return compared


def on_all_kernels(session: ModelSession, check: Callable[[ModelExecutor], Events]) -> Events:
    """Run a check on each kind of kernel, and say so if only the specialized ones fail."""
    first, *second = ModelExecutor.for_all_kernels(session)
    note = ""
    for event in check(first):
        if isinstance(event, Note):
            note = event.text
            continue
        yield event
        if isinstance(event, Skipped):
            return
    for executor in second:
        try:
            yield from (event for event in check(executor) if not isinstance(event, Note))
        except WrongResult as wrong:
            raise WrongResult(*map(_blame_specialized, wrong.findings)) from None
        note += ", on generic and on specialized kernels"
    yield Note(note)


def _blame_specialized(finding: Finding) -> Finding:
    if finding.rule in ("precision-unknown", "gpu-memory-exhausted"):
        return finding
    message = (
        f"{finding.message}\nIt passed on TensorRT-RTX's generic kernels, and failed on the "
        "specialized ones that replace them after a shape's first requests."
    )
    remedies = [
        "Try another release of TensorRT-RTX. Or set the kernel specialization strategy to NONE "
        'in your application, and kernels = "generic" here.'
    ]
    if finding.rule in ("reference-mismatch", "batch-inconsistent"):
        remedies.append("If that much error is fine, set a tolerance in the model's `outputs`.")
    remedies += finding.remedy.split("\n")[1:]  # The sweep says there how to replay a shape.
    return replace(finding, message=message, remedy="\n".join(remedies))
