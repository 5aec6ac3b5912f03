"""Judge one execution of an engine."""

from __future__ import annotations

import math
from collections.abc import Mapping

from pytest_trt.facts.base import UNKNOWN, Unknown
from pytest_trt.facts.captured import OutputFacts, Ran
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import dims, names, nearest, quote
from pytest_trt.rules.load import OUT_OF_MEMORY, sentence
from pytest_trt.rules.table import RULES
from pytest_trt.settings import ModelSettings, OutputSettings


def judge_settings(contract: Snapshot, settings: ModelSettings) -> Finding | None:
    """Return a finding if the settings name a tensor that the engine does not have."""
    sides = (
        ("inputs", settings.inputs, contract.inputs),
        ("outputs", settings.outputs, contract.outputs),
    )
    for key, named, known in sides:
        for name in named:
            if name not in known:
                message = f"`{key}` names {quote(name)}. {nearest(name, known)}"
                return RULES["inputs-invalid"].finding(message, tensor=name)
    return None


def describe_inputs(ran: Ran) -> str:
    return ", ".join(f"{quote(given.name)} {dims(given.sizes)}" for given in ran.inputs)


def judge_run(
    ran: Ran, stripped: bool | Unknown, declared: Mapping[str, OutputSettings]
) -> list[Finding]:
    where = f"Profile {ran.profile}, with {describe_inputs(ran) or 'no inputs'}."
    failure = ran.failure
    if failure is not None and failure.kind == "options":
        return [RULES["inputs-invalid"].finding(failure.summary)]
    if failure is not None:
        message = f"{sentence(failure.summary)}\n{where}"
        if OUT_OF_MEMORY.search("\n".join((failure.summary, *failure.log))):
            return [RULES["gpu-memory-exhausted"].finding(message, log=failure.log)]
        return [RULES["enqueue-failed"].finding(message + _doubt(ran), log=failure.log)]
    if ran.readiness is not None and not ran.readiness.is_ready:
        message = f"{sentence('; '.join(ran.readiness.problems) or 'a shape is invalid')}\n{where}"
        tensor = None if ran.readiness.errors else next(iter(ran.readiness.missing), None)
        return [RULES["not-ready"].finding(message, tensor=tensor, log=ran.readiness.errors)]
    filled = [output for output in ran.outputs if math.prod(output.shape)]
    if stripped is UNKNOWN and filled and all(output.all_zero for output in filled):
        message = "The plan is refittable and every output is zero, as when weights are stripped."
        return [RULES["weights-stripped"].finding(f"{message}\n{where}{_doubt(ran)}")]
    return [
        RULES[rule].finding(f"{message}\n{where}{_doubt(ran)}", tensor=output.name)
        for output in ran.outputs
        for rule, message in _faults(output, declared.get(output.name, OutputSettings()))
    ]


def _faults(output: OutputFacts, by_design: OutputSettings) -> list[tuple[str, str]]:
    subject = f"{quote(output.name)} {dims(output.shape)}"
    total = f"of {math.prod(output.shape):,} elements"
    faults = []
    if output.first_unwritten is not None and not by_design.partly_written:
        first = f"the first at {dims(output.first_unwritten)}"
        faults.append(
            (
                "output-not-written",
                f"{subject}: {output.unwritten:,} {total} were not written, {first}.",
            )
        )
    if output.first_not_finite is not None and not by_design.non_finite:
        counts = f"{output.nan:,} NaN and {output.infinite:,} infinite {total}"
        faults.append(
            (
                "output-not-finite",
                f"{subject}: {counts}, the first at {dims(output.first_not_finite)}.",
            )
        )
    return faults


def _doubt(ran: Ran) -> str:
    """Return a line that says so when the inputs, rather than the engine, may be at fault."""
    if made_up := [given.name for given in ran.inputs if given.origin in ("generated", "range")]:
        return (
            f"\nThe values of {names(made_up)} were generated. If the model needs others, "
            "configure its `inputs` or `samples`."
        )
    if fitted := [given.name for given in ran.inputs if given.origin == "fitted sample"]:
        return (
            f"\nThe sample of {names(fitted)} was repeated or cut to this shape. If that makes it "
            "invalid, add one of this shape to `samples`."
        )
    return ""
