"""Judge a build, its configuration and its tactics."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.build import BadPoint, Built, Derived, NanWeights
from pytest_trt.facts.captured import Failure
from pytest_trt.facts.expectations import OutputSettings
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import DYNAMIC, POINTS, Snapshot
from pytest_trt.facts.tactics import Tactic, TacticRecord
from pytest_trt.facts.text import count, dims, named_dims, names, quote
from pytest_trt.files.onnx_graph import Graph
from pytest_trt.rules.failures.load import judge_known
from pytest_trt.rules.table import RULES

_FAILURES = {"options": "build-options-invalid", "unsupported": "unsupported"}
_SHOWN = 10
_BATCH = re.compile(r"(?i)batch|^(?:n|b|bs|s\d+)$")  # PyTorch's exporter makes up s0, s1 and so on.
_NO_NAME = re.compile(r"(?i)[\W\d]*|none|unk|unknown|dyn|dynamic")


def judge_failed_build(failure: Failure) -> Finding:
    return judge_known(failure, _FAILURES.get(failure.kind, "build-failed"))


def judge_built(built: Built) -> list[Finding]:
    findings = []
    if built.not_applied:
        message = (
            f"{built.config.line} cannot apply {names(built.not_applied)}.\n"
            "The engine only stands in for TensorRT 10's bindings, and is never run or saved."
        )
        findings.append(RULES["precision-not-applied"].finding(message))
    if built.timing_cache_ignored:
        findings.append(RULES["timing-cache-ignored"].finding(built.timing_cache_ignored))
    return findings + [_bad_point(bad, log=bad.log) for bad in built.bad_points]


def judge_derived(derived: Derived) -> list[Finding]:
    return [_bad_point(bad, f"\n{bad.log[0]}.") for bad in derived.bad_points]


def _bad_point(bad: BadPoint, why: str = "", log: Sequence[str] = ()) -> Finding:
    message = (
        f"The graph cannot take profile {bad.profile} at {bad.point}: {named_dims(bad.shapes)}."
    )
    return RULES["not-ready"].finding(message + why, log=log, profile=bad.profile)


def judge_batch_axes(graph: Graph, engine: Snapshot) -> Iterator[Finding]:
    """Yield each output axis that has the name of an input's batch axis, and stays one size."""
    batches = _batches(graph, engine)
    for name, tensor in engine.outputs.items():
        shape = tensor.observed_shape
        declared = list(zip(graph.axis_names.get(name, ()), shape, strict=False))
        titles = Counter(title for title, _ in declared)
        for axis, (title, size) in enumerate(declared):
            if title not in batches or titles[title] > 1 or size in (DYNAMIC, UNKNOWN):
                continue
            source, sizes = batches[title]
            # With one batch size, a larger axis may be a multiple of it, as with rows of boxes.
            if len(sizes) == 1 and int(size) >= min(sizes):
                continue
            finding = RULES["batch-baked-in"].finding(
                f"Axis {axis} of {quote(name)} is declared as {quote(title)}, like the batch "
                f"of {quote(source)}, and is always {size}: {dims(shape)}.",
                tensor=name,
            )
            # Another first axis, such as that of boxes or samples, may well be cut to a length.
            is_sure = size == 1 or _BATCH.search(title)
            yield finding if is_sure else replace(finding, level="warning")


def _batches(graph: Graph, engine: Snapshot) -> dict[str, tuple[str, set[int]]]:
    """Return an input and its sizes for each name of a first axis.

    Some exporters give one name to every dynamic axis. Such a name says nothing.
    """
    points = [(profile, point) for profile in range(engine.profile_count) for point in POINTS]
    batches: dict[str, tuple[str, set[int]]] = {}
    reused = set[str]()
    for name, tensor in engine.inputs.items():
        if (axes := graph.axis_names.get(name)) and not tensor.shape_tensor:
            sizes = {tensor.range(profile).at(point)[0] for profile, point in points}
            if batches.setdefault(axes[0], (name, sizes))[1] != sizes or axes[0] in axes[1:]:
                reused.add(axes[0])
    return {
        t: batch for t, batch in batches.items() if t not in reused and not _NO_NAME.fullmatch(t)
    }


def judge_static_shapes(graph: Graph, engine: Snapshot) -> Iterator[Finding]:
    """Judge a line that has shape flags. trtexec takes them only if something is dynamic."""
    outputs = (shape for t in engine.outputs.values() for shape in (t.shape, t.observed_shape))
    shapes = (*graph.inputs.values(), *outputs)
    fixed = all(shape is not None and {DYNAMIC, UNKNOWN}.isdisjoint(shape) for shape in shapes)
    if fixed and not any(tensor.shape_tensor for tensor in engine.tensors):
        yield RULES["trtexec-would-refuse"].finding(
            "The line gives shapes, and all the model's inputs are fixed.",
            remedy="Take the shape flags out, or export the model with a dynamic axis.",
        )


def judge_weights(
    weights: Sequence[NanWeights], declared: Mapping[str, OutputSettings]
) -> list[Finding]:
    """Return one finding for all weights with NaN, unless their outputs hold NaN by design."""
    by_design = {name for name, settings in declared.items() if settings.non_finite}
    faulty = [each for each in weights if not by_design.issuperset(each.outputs)]
    if not faulty:
        return []
    first, others = faulty[0], [each.name for each in faulty[1:]]
    spoiled = (name for name in first.outputs if name not in by_design)
    message = (
        f"{quote(first.name)} holds {first.nan:,} NaN in {count(first.size, 'element')}, "
        f"and the model computes {names(spoiled)} from it."
    )
    if others:
        message += f"\nThere is NaN in {names(others)} too."
    return [RULES["weights-not-finite"].finding(message, tensor=None if others else first.name)]


def refuse_stand_in(built: Built) -> Finding:
    return RULES["build-options-invalid"].finding(
        f"{built.config.line} cannot apply {names(built.not_applied)}, so running this engine "
        "would not test the one that you ship.",
        remedy="Check it with TensorRT 10, or select only the contract with -k contract.",
    )


def _differ(was: Tactic, now: Tactic) -> bool:
    pairs = (
        (getattr(was, name), getattr(now, name))
        for name in ("id", "kernel", "implementation", "formats")
    )
    return any(one != other for one, other in pairs if {one, other}.isdisjoint((None, ())))


def compare_tactics(old: TacticRecord, new: TacticRecord) -> list[Finding]:
    """Return one finding for all the layers whose tactic differs, or that only one record has.

    >>> assert compare_tactics(read_tactics("tactics.json"), built.tactics) == []
    """
    if not all(any(t.is_known for t in record.layers.values()) for record in (old, new)):
        remedy = "Build with --profilingVerbosity=detailed."
        return [RULES["unsupported"].finding("One of the records names no tactic.", remedy=remedy)]
    rows = []
    for name in old.layers | new.layers:
        was, now = old.layers.get(name), new.layers.get(name)
        if was is None or now is None:
            rows.append(f"{quote(name)} is {'new' if was is None else 'gone'}")
        elif _differ(was, now):
            change = f"was {was}, is {now}" if str(was) != str(now) else "has other formats"
            rows.append(f"{quote(name)}: {change}")
    if not rows:
        return []
    more = [f"and {len(rows) - _SHOWN:,} more"] if len(rows) > _SHOWN else []
    head = f"The builder chose differently for {count(len(rows), 'layer')}."
    return [RULES["tactic-changed"].finding("\n".join([head, *rows[:_SHOWN], *more]))]
