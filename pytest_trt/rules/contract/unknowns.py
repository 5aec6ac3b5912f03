"""Judge what one contract knows and another does not. An unknown value is free to change.

With no GPU, some values are unknown that an engine tells. That alone is no fault. So a snapshot
records what such a value depends on: `allowed_formats`, `graph_order` and `engine_only`. While that
stays as it is, the stored value stands.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.build import BuildOptions
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import DYNAMIC, POINTS, Snapshot, TensorContract
from pytest_trt.facts.text import dims, names, quote
from pytest_trt.rules.contract.changes import graph_orders, keep_known
from pytest_trt.rules.contract.pairing import pair_tensors
from pytest_trt.rules.table import RULES

_RULE = RULES["contract-unverified"]
_REMEDIES = {
    "dtype": "Declare the type that the graph computes, or give one with --outputIOFormats.",
    "shape": "Declare the output's shape in the ONNX model, or restore its layers.",
    "format": "Allow one format in --inputIOFormats and --outputIOFormats.",
    "tensors": "Export the outputs in their old order.",
}


def with_choices(contract: Snapshot, options: BuildOptions, outputs: Sequence[str]) -> Snapshot:
    """Return an ONNX model's contract with what the builder may choose from.

    `outputs` are the graph's, in its order.
    """
    asked = (
        *options.formats_of("INPUT", len(contract.inputs)),
        *options.formats_of("OUTPUT", len(contract.outputs)),
    )
    listed = list(contract.outputs)
    order = list(outputs) if sorted(outputs) == sorted(listed) else listed
    formats = {
        name: tuple(sorted(set(entry.formats)))
        for name, entry in zip((*contract.inputs, *order), asked, strict=True)
        if entry and len(set(entry.formats)) > 1
    }
    tensors = tuple(replace(t, allowed_formats=formats.get(t.name, ())) for t in contract.tensors)
    return replace(contract, tensors=tensors, graph_order=() if order == listed else tuple(order))


def with_engine_only(contract: Snapshot, graph: Snapshot, *, only_fewer: bool) -> Snapshot:
    """Return the contract with those of its values marked that the model's `graph` leaves unknown.

    With `only_fewer`, no engine has shown the values, so no mark is added.
    """
    derived = graph.outputs

    def marked(tensor: TensorContract) -> TensorContract:
        if tensor.name not in derived:
            return tensor
        fields = (f for f in derived[tensor.name].unknown_fields if f not in tensor.unknown_fields)
        kept = (field for field in fields if field in tensor.engine_only or not only_fewer)
        return replace(tensor, engine_only=tuple(kept))

    return replace(contract, tensors=tuple(map(marked, contract.tensors)))


def became_unknown(old: Snapshot, new: Snapshot) -> list[Finding]:
    """Return a finding for each value that `old` knows, and that a change has made unknown."""
    pairs, findings = pair_tensors(old, new), list[Finding]()
    for was in (tensor for tensor in old.tensors if tensor.name in pairs):
        for field, subject, value in _lost_of(was, pairs[was.name], old, new):
            message = f"The {subject} of {quote(was.name)} was {value}, and is no longer known."
            findings.append(_lost(message, was.name, field, f"{value} -> unknown"))
    if old.output_order == "known" != new.output_order:
        before, after = graph_orders(old, new, pairs)
        if before != after:
            message = (
                "The order of the outputs is no longer known, since TensorRT 8 chooses it.\n"
                f"It was {names(before)}, and the graph has {names(after)}."
            )
            change = f"{names(before, len(before))} -> {names(after, len(after))}"
            findings.append(_lost(message, None, "tensors", change))
    return findings


def _lost_of(
    was: TensorContract, now: TensorContract, old: Snapshot, new: Snapshot
) -> Iterator[tuple[str, str, str]]:
    """Yield the field, its name in a message, and its old value."""
    lost = set(now.unknown_fields).difference(was.unknown_fields, was.engine_only)
    if "dtype" in lost:
        yield "dtype", "data type", was.dtype
    axes = zip(was.observed_shape, now.observed_shape, strict=False)
    if "shape" not in was.engine_only and any(b is UNKNOWN is not a for a, b in axes):
        yield "shape", "shape", dims(was.observed_shape)
    if not now.allowed_formats or was.allowed_formats != now.allowed_formats:
        shared = range(min(old.profile_count, new.profile_count))
        had = {was.format_in(p) for p in shared if now.format_in(p) == UNKNOWN} - {UNKNOWN}
        # A format that is not allowed any more has surely changed, and is reported as that.
        if had and had <= set(now.allowed_formats or had):
            yield "format", "format", " or ".join(sorted(had))


def _lost(message: str, tensor: str | None, field: str, change: str) -> Finding:
    remedy = f"{_REMEDIES[field]} {_RULE.remedy}"
    return _RULE.finding(message, tensor=tensor, remedy=remedy, field=field, change=change)


def lost_settings(old: Snapshot, new: Snapshot) -> list[Finding]:
    """Return a finding if a stored snapshot has lost the record of how its model is built."""
    fewer = new.builder_config is None or new.builder_config_version < old.builder_config_version
    if old.builder_config is None or not fewer:
        return []
    message = "The builder's settings were known, and the snapshot no longer has them."
    remedy = "Select the ONNX model that the engine is built from, and run with --trt-update."
    change = "builder settings -> unknown"
    return [_RULE.finding(message, remedy=remedy, field="builder_config", change=change)]


def unrecorded_build(stored: Snapshot) -> list[Finding]:
    """Return a finding if a snapshot has settings that the model's command no longer shows."""
    message = "The builder's settings were known, and this build could not be recorded."
    remedy = "Build in Python or with trtexec again, or accept that with --trt-update on a GPU."
    lost = lost_settings(stored, replace(stored, builder_config=None))
    return [replace(finding, message=message, remedy=remedy) for finding in lost]


def lacking(stored: Snapshot, current: Snapshot) -> list[str]:
    """Return what an update would add to a snapshot that `compare` finds no change to."""
    merged, found = keep_known(stored, current), dict[str, list[str]]()
    updated = {tensor.name: tensor for tensor in merged.tensors}
    for was in (tensor for tensor in stored.tensors if updated.get(tensor.name, tensor) != tensor):
        now = updated[was.name]
        for subject, is_new in (
            ("data type", was.dtype != now.dtype),
            ("format", (was.format, was.allowed_formats) != (now.format, now.allowed_formats)),
            ("shape", _open_sizes(now) < _open_sizes(was)),
        ):
            if is_new:
                found.setdefault(subject, []).append(was.name)
    subjects = [f"the {subject} of {names(tensors)}" for subject, tensors in found.items()]
    if (merged.output_order, merged.graph_order) != (stored.output_order, stored.graph_order):
        subjects.append("the order of the outputs")
    if not _name_lists(current) <= _name_lists(stored):
        subjects.append("the class names")
    return subjects


def _open_sizes(tensor: TensorContract) -> int:
    sizes = (size for each in tensor.profiles for point in POINTS for size in each.at(point))
    return tensor.shape.count(UNKNOWN) + sum(size == DYNAMIC for size in sizes)


def _name_lists(snapshot: Snapshot) -> set[tuple[str, ...]]:
    return {snapshot.labels.names, snapshot.labels.own} - {()} if snapshot.labels else set()
