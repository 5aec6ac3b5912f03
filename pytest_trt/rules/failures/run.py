"""Judge one execution of an engine."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

from pytest_trt.facts.base import UNKNOWN, Unknown
from pytest_trt.facts.bindings import BITS, BindingReport
from pytest_trt.facts.captured import Device, Failure, InputFacts, OutputFacts, Overrun, Ran
from pytest_trt.facts.expectations import Detections, OutputSettings, Sweep
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import POINTS, Request, Snapshot
from pytest_trt.facts.text import count, dims, named_dims, names, nearest, quote
from pytest_trt.rules.failures.load import judge_known, lacks_memory, sentence
from pytest_trt.rules.table import RULES
from pytest_trt.settings.project import ModelSettings


def judge_settings(contract: Snapshot, settings: ModelSettings) -> Finding | None:
    """Return a finding if the settings name a tensor that the engine does not have."""
    batched, sweep = settings.batch_consistency, settings.sweep
    sets = (o.detections for o in settings.outputs.values() if isinstance(o.detections, Detections))
    sides: tuple[tuple[str, Iterable[str], Iterable[str]], ...] = (
        ("batch-consistency", batched if isinstance(batched, tuple) else (), contract.inputs),
        ("multiple-of", sweep.multiple_of if isinstance(sweep, Sweep) else (), contract.inputs),
        ("inputs", settings.inputs, contract.inputs),
        ("outputs", settings.outputs, contract.outputs),
        ("detections", (name for each in sets for name in each.outputs), contract.outputs),
    )
    for key, named, known in sides:
        for name in named:
            if name not in known:
                message = f"`{key}` names {quote(name)}. {nearest(name, known)}"
                return RULES["inputs-invalid"].finding(message, tensor=name)
    return None


def judge_fit(
    bindings: BindingReport, profile: int, request: Request, device: Device
) -> Finding | None:
    """Return a finding if the inputs and outputs alone need more memory than the GPU has."""
    shapes = {t.name: request[t.name] for t in bindings.inputs if not t.is_shape_tensor}
    for point in POINTS:  # Only there are the outputs' shapes known beforehand.
        if all(t.profiles[profile].at(point) == tuple(request[t.name]) for t in bindings.inputs):
            fresh = (t for t in bindings.outputs if t.profiles and t.aliased_input is None)
            shapes |= {tensor.name: tensor.profiles[profile].at(point) for tensor in fresh}
    types = {tensor.name: tensor.dtype for tensor in bindings.tensors}
    sizes = {
        name: math.prod(max(size, 0) for size in shape) * BITS.get(types[name], 8) // 8
        for name, shape in shapes.items()
    }
    if sum(sizes.values()) <= device.total_memory:
        return None
    largest = max(sizes, key=sizes.__getitem__)
    return RULES["gpu-memory-exhausted"].finding(
        f"{quote(largest)} needs {sizes[largest]:,} bytes, and all tensors "
        f"{sum(sizes.values()):,}; the GPU has {device.total_memory:,}.\n"
        f"Profile {profile}, with {named_dims(request)}. Nothing was allocated.",
        remedy="Rebuild with a smaller --maxShapes, or check it on a larger GPU.",
    )


def judge_failure(failure: Failure, where: str, caveat: str = "") -> Finding:
    message = f"{sentence(failure.summary)}\n{where}"
    inputs_may_matter = failure.rule is None and not lacks_memory(failure)
    return judge_known(
        failure, "enqueue-failed", message + caveat if inputs_may_matter else message
    )


def _overrun(overrun: Overrun, where: str) -> Finding:
    sides = {"before the start": overrun.before, "past the end": overrun.after}
    reach = " and ".join(f"{count(n, 'byte')} {side}" for side, n in sides.items() if n)
    buffer = f"{quote(overrun.name)}, which has {count(overrun.size, 'byte')}"
    message = f"The engine wrote at least {reach} of {buffer}.\n{where}"
    return RULES["buffer-overrun"].finding(message, tensor=overrun.name)


def describe_inputs(ran: Ran) -> str:
    return named_dims({given.name: given.sizes for given in ran.inputs})


def judge_run(
    ran: Ran, stripped: bool | Unknown, declared: Mapping[str, OutputSettings]
) -> list[Finding]:
    where = f"Profile {ran.profile}, with {describe_inputs(ran) or 'no inputs'}."
    failure = ran.failure
    if failure is not None and failure.kind == "options":
        return [RULES["inputs-invalid"].finding(failure.summary)]
    if failure is not None:
        return [judge_failure(failure, where, doubt(ran.inputs))]
    if ran.readiness is not None and not ran.readiness.is_ready:
        message = f"{sentence('; '.join(ran.readiness.problems) or 'a shape is invalid')}\n{where}"
        tensor = None if ran.readiness.errors else next(iter(ran.readiness.missing), None)
        return [RULES["not-ready"].finding(message, tensor=tensor, log=ran.readiness.errors)]
    if ran.overruns:
        return [_overrun(each, where) for each in ran.overruns]
    filled = [output for output in ran.outputs if math.prod(output.shape)]
    if stripped is UNKNOWN and filled and all(output.all_zero for output in filled):
        message = "The plan is refittable and every output is zero, as when weights are stripped."
        return [RULES["weights-stripped"].finding(f"{message}\n{where}{doubt(ran.inputs)}")]
    return [
        RULES[rule].finding(f"{message}\n{where}{doubt(ran.inputs)}", tensor=output.name)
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


def describe_choice(inputs: Sequence[InputFacts]) -> str:
    """Return which values were chosen for which inputs."""
    alike: dict[str, list[str]] = {}
    for given in (given for given in inputs if given.values):
        alike.setdefault(str(given.values), []).append(given.name)
    return "; ".join(f"{names(some, 3)}: {values}" for values, some in alike.items())


def doubt(inputs: Sequence[InputFacts]) -> str:
    """Return a line that says so when the inputs, rather than the engine, may be at fault."""
    if chosen := describe_choice(inputs):
        return (
            f"\nThe values were chosen from the ONNX model ({chosen}). If it needs others, "
            "configure its `inputs` or `samples`."
        )
    if made_up := [given.name for given in inputs if given.origin in ("generated", "range")]:
        return (
            f"\nThe values of {names(made_up)} were generated. If the model needs others, "
            "configure its `inputs` or `samples`."
        )
    if fitted := [given.name for given in inputs if given.origin == "fitted sample"]:
        return (
            f"\nThe sample of {names(fitted)} was repeated or cut to this shape. If that makes it "
            "invalid, add one of this shape to `samples`."
        )
    return ""
