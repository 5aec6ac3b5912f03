"""Comparing an engine's outputs: at which tolerance, and on which kinds of kernel."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from pytest_trt.engine.executor import Executor, WrongResult
from pytest_trt.engine.inputs import Feed
from pytest_trt.engine.session import Session
from pytest_trt.facts.events import Events, Note, Skipped
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.precision import Precision, coarsest, precision_of
from pytest_trt.facts.text import quote
from pytest_trt.files.arrays import Arrays
from pytest_trt.rules.closeness import Standard, mismatches
from pytest_trt.rules.run import doubt
from pytest_trt.rules.table import RULES


def _precision(session: Session) -> tuple[Precision | None, str]:
    """Return the engine's precision, if anything tells it, and what does."""
    if session.settings.precision is not None:
        return session.settings.precision, "as declared"
    # A fused layer does not show the types inside it, which the network does.
    layers, built = Executor(session).precisions().coarsest, session.built()
    network = built.precision if built else None
    if layers is not None and coarsest((layers, network)) == layers:
        return layers, "from the engine's layers"
    flags = built.config.flags if built and layers is None else ()
    return coarsest((network, *map(precision_of, flags))), "from the network and its flags"


def standard(session: Session, other: Precision | None = None) -> Standard:
    """Return the tolerances for a comparison with something that computes in `other`."""
    floats = (precision_of(t.dtype) for t in session.bindings().tensors if "INT" not in t.dtype)
    sources = {coarsest(floats) or "FP32": "from the types of the engine's inputs and outputs"}
    if other is not None:
        sources.setdefault(other, "from the reference")
    own, source = _precision(session)
    if own is not None:
        sources[own] = source
    chosen = session.settings.precision or coarsest(sources) or "FP32"
    return Standard(chosen, session.settings.outputs, sources[chosen])


def differences(
    session: Session,
    rule: str,
    outputs: Arrays,
    expected: Arrays,
    tolerance: Standard,
    *,
    feed: Feed,
    against: str,
    subject: str = "",
) -> list[Finding]:
    """Return a finding for each output that differs. Its message starts with `subject`."""
    found, remarks = list(mismatches(outputs, expected, tolerance)), []
    guessed = found and tolerance.precision == "FP32" and _precision(session)[0] is None
    if guessed and not any(
        mismatches(outputs, expected, Standard("FP16", session.settings.outputs))
    ):
        rule, remarks = "precision-unknown", ["It is within FP16's."]
    remarks.append(f"In {feed}.{doubt(feed.facts)}")
    findings = []
    for each in found:
        headline = f"{subject}{quote(each.name)} differs from {against}{each.summary}."
        message = "\n".join((headline, *each.details, *remarks))
        findings.append(RULES[rule].finding(message, tensor=each.name, profile=feed.profile))
    return findings


def require_none(findings: list[Finding]) -> None:
    if findings:
        raise WrongResult(*findings)


def on_all_kernels(session: Session, check: Callable[[Executor], Events]) -> Events:
    """Run a check on each kind of kernel, and say so if only the specialized ones fail."""
    first, *second = Executor.for_all_kernels(session)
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
