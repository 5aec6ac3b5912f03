"""Judge a contract against an older one.

A change is an error if it can fail a caller who obeyed the old contract, including one who binds by
position and sizes buffers once.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Literal

from msgspec.structs import replace

from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import POINTS, Point, Range, Snapshot, TensorContract
from pytest_trt.facts.text import dims, names, quote
from pytest_trt.rules.build_settings import compare_builds, keep_settings, uncompared_settings
from pytest_trt.rules.contract.labels import compare_labels
from pytest_trt.rules.contract.points import Answers, OldPoints
from pytest_trt.rules.contract.shapes import judge_shapes
from pytest_trt.rules.table import RULES

Bump = Literal["major", "minor", "patch", "none"]


def compare(old: Snapshot, new: Snapshot, answers: Answers | None = None) -> list[Finding]:
    """Return every change from `old` to `new`. A field that either side lacks is skipped.

    `answers` are what the new model has said at the old points that its contract does not list.
    """
    if old == new:
        return []
    points = OldPoints(old, new, answers)
    pairs = points.pairs
    shared = range(min(old.profile_count, new.profile_count))
    findings = [*_membership(old, new, pairs), *_order(old, new, pairs)]
    for was in old.tensors:
        if was.name in pairs:
            findings += _properties(was, pairs[was.name], pairs, shared)
    findings += judge_shapes(old, new, points)
    findings += compare_labels(old.labels, new.labels)
    findings += compare_builds(old, new)
    return findings


def _change(rule: str, tensor: str | None, message: str, field: str, change: str) -> Finding:
    message = f"{message}\n{RULES[rule].why}"
    return RULES[rule].finding(message, tensor=tensor, field=field, change=change)


def _membership(
    old: Snapshot, new: Snapshot, pairs: Mapping[str, TensorContract]
) -> Iterator[Finding]:
    kept = {tensor.name for tensor in pairs.values()}

    def moves(snapshot: Snapshot, index: int, staying: Container[str]) -> str:
        later = (t.name for t in snapshot.tensors[index + 1 : index + 2] if t.name in staying)
        return "".join(f", which moves the binding index of {quote(n)} onward" for n in later)

    for index, was in enumerate(old.tensors):
        now = pairs.get(was.name)
        if now is None:
            message = f"{was} is gone{moves(old, index, pairs)}"
            change = f"{was.dtype} {dims(was.observed_shape)} -> none"
            yield _change(f"{was.mode.lower()}-removed", was.name, message, "name", change)
        elif now.name != was.name:
            message = f"{was.mode.lower()} {quote(was.name)} is now called {quote(now.name)}"
            change = f"{quote(was.name)} -> {quote(now.name)}"
            yield _change("tensor-renamed", was.name, message, "name", change)
    for index, now in enumerate(new.tensors):
        if now.name not in kept:
            message = f"{now} is new{moves(new, index, kept)}"
            change = f"none -> {now.dtype} {dims(now.observed_shape)}"
            yield _change(f"{now.mode.lower()}-added", now.name, message, "name", change)


def _order(old: Snapshot, new: Snapshot, pairs: Mapping[str, TensorContract]) -> Iterator[Finding]:
    ordered = (
        old.tensors if old.output_order == new.output_order == "known" else old.inputs.values()
    )
    before = [pairs[tensor.name].name for tensor in ordered if tensor.name in pairs]
    kept = set(before)
    after = [tensor.name for tensor in new.tensors if tensor.name in kept]
    # TensorRT 8 chooses the outputs' order, and may choose another once the graph has another.
    from_onnx = new.output_order == "unknown" or new.builder_config is not None
    if old.output_order == "unknown" and from_onnx:
        had, has = graph_orders(old, new, pairs)
        before, after = before + had, after + has
    if moved := [(was, now) for was, now in zip(before, after, strict=True) if was != now]:
        was, now = zip(*moved, strict=True)
        message = f"the order was {names(was)}; it is {names(now)}"
        change = f"{names(was, len(was))} -> {names(now, len(now))}"
        yield _change("tensor-reordered", None, message, "tensors", change)


def graph_orders(
    old: Snapshot, new: Snapshot, pairs: Mapping[str, TensorContract]
) -> tuple[list[str], list[str]]:
    """Return the outputs that both have, by their new names, in the order of each one's graph."""
    before = [pairs[name].name for name in old.graph_order or old.outputs if name in pairs]
    kept = set(before)
    return before, [name for name in new.graph_order or new.outputs if name in kept]


def _properties(
    was: TensorContract, now: TensorContract, pairs: Mapping[str, TensorContract], shared: range
) -> Iterator[Finding]:
    def changed(rule: str, field: str, before: object, after: object, where: str = "") -> Finding:
        message = f"{quote(was.name)}{where}: was {before}, is {after}"
        return _change(rule, was.name, message, field, f"{before} -> {after}")

    if was.dtype != now.dtype and UNKNOWN not in (was.dtype, now.dtype):
        yield changed("dtype-changed", "dtype", was.dtype, now.dtype)
    if was.shape_tensor != now.shape_tensor:  # Which moves it, too.
        kinds = [f"{'a shape' if t.shape_tensor else 'an ordinary'} tensor" for t in (was, now)]
        yield changed("shape-tensor-changed", "shape_tensor", *kinds)
    elif was.location != now.location:
        yield changed("location-changed", "location", was.location, now.location)
    same_formats = (was.format, was.allowed_formats) == (now.format, now.allowed_formats)
    for profile in () if same_formats else shared:
        if formats := _changed_formats(was, now, profile):
            everywhere = isinstance(was.format, str) and isinstance(now.format, str)
            where = "" if everywhere else f", profile {profile}"
            finding = changed("format-changed", "format", *formats, where)
            each = (", ".join(map(tensor.format_in, shared)) for tensor in (was, now))
            yield finding if everywhere else replace(finding, change=" -> ".join(each))
            break
    renamed = pairs.get(was.aliases or "")
    if (renamed.name if renamed else was.aliases) != now.aliases:
        homes = [
            "on its own" if t.aliases is None else f"in {quote(t.aliases)}" for t in (was, now)
        ]
        yield changed("alias-changed", "aliases", *homes)


def _changed_formats(
    was: TensorContract, now: TensorContract, profile: int
) -> tuple[str, str] | None:
    """Return the old and the new format, or the builder's choices, unless the format can stay."""
    formats = [tensor.format_in(profile) for tensor in (was, now)]
    before, after = (
        set(tensor.allowed_formats) if format == UNKNOWN else {format}
        for tensor, format in zip((was, now), formats, strict=True)
    )
    same = before == after if formats == [UNKNOWN, UNKNOWN] else before & after
    if same or not before or not after:
        return None
    return " or ".join(sorted(before)), " or ".join(sorted(after))


def unverified(*snapshots: Snapshot) -> list[str]:
    """Return what cannot be compared from these snapshots alone. The oldest comes first."""
    unlisted = (gap for pair in pairwise(snapshots) for gap in OldPoints(*pair).uncompared())
    return [*unknown_fields(*snapshots), *unlisted]


def unknown_fields(*snapshots: Snapshot) -> list[str]:
    """Return the fields that a comparison of these snapshots has to skip."""
    gaps: dict[str, None] = {}
    for tensor in (tensor for snapshot in snapshots for tensor in snapshot.tensors):
        name = quote(tensor.name)
        observed = tensor.observed_shape if UNKNOWN in tensor.shape else ()
        sizes = list(zip(tensor.shape, observed, strict=False))
        if axes := [i for i, (a, b) in enumerate(sizes) if a is UNKNOWN and b is not UNKNOWN]:
            gaps[f"whether axes {dims(axes)} of {name} are fixed or dynamic in the engine"] = None
        if axes := [axis for axis, (_, seen) in enumerate(sizes) if seen is UNKNOWN]:
            gaps[f"the sizes of axes {dims(axes)} of {name} are unknown"] = None
        if UNKNOWN in ([tensor.format] if isinstance(tensor.format, str) else tensor.format):
            gaps[f"the format of {name} is unknown"] = None
        if tensor.dtype == UNKNOWN:
            gaps[f"the data type of {name} is unknown"] = None
    if any(snapshot.output_order == "unknown" for snapshot in snapshots):
        gaps["the order of the outputs, which TensorRT 8 chooses itself"] = None
    return [*gaps, *uncompared_settings(*snapshots)]


def keep_known(old: Snapshot, new: Snapshot) -> Snapshot:
    """Return `new`, with what `old` knows in place of what `new` does not."""
    before = {(tensor.mode, tensor.name): tensor for tensor in old.tensors}
    same_inputs = [(t.name, t.shape, t.profiles) for t in old.inputs.values()] == [
        (t.name, t.shape, t.profiles) for t in new.inputs.values()
    ]
    bare = new.builder_config is None  # A plan does not tell what its builder could choose from.

    def merge(now: TensorContract) -> TensorContract:
        was = before.get((now.mode, now.name))
        if was is None:
            return now
        if len(was.shape) == len(now.shape):
            now = _with_old_sizes(was, now) if same_inputs else now
            # What the engine declared still holds as long as the axis has the size that it had.
            sizes = zip(was.shape, now.shape, was.observed_shape, now.observed_shape, strict=True)
            shape = tuple(a if b is UNKNOWN and had == has else b for a, b, had, has in sizes)
            now = replace(now, shape=shape)
            now = now if now.has_ranges else replace(now, profiles=())
        now = replace(now, dtype=was.dtype if now.dtype == UNKNOWN else now.dtype)
        marks = {*was.engine_only, *was.unknown_fields}.difference(now.unknown_fields)
        now = replace(now, engine_only=tuple(sorted(marks)))
        return _with_old_formats(was, now, old.profile_count, new.profile_count, bare=bare)

    merged = keep_settings(old, replace(new, tensors=tuple(map(merge, new.tensors))))
    if old.outputs.keys() != new.outputs.keys():
        return merged
    if new.output_order == "unknown" != old.output_order:
        outputs = map(merged.outputs.__getitem__, old.outputs)
        tensors = (*merged.inputs.values(), *outputs)
        return replace(merged, tensors=tensors, output_order="known", graph_order=old.graph_order)
    order = old.graph_order or (tuple(old.outputs) if old.output_order == "unknown" else ())
    if bare and new.output_order == "known" and order != tuple(new.outputs):
        return replace(merged, graph_order=new.graph_order or order)
    return merged


def _with_old_formats(
    was: TensorContract, now: TensorContract, had: int, has: int, *, bare: bool
) -> TensorContract:
    """Fill in unknown formats, unless the flags rule the old ones out. Profiles are counted."""
    formats, allowed = [now.format_in(index) for index in range(has)], now.allowed_formats
    if bare and not allowed:
        allowed = was.allowed_formats if set(formats) <= set(was.allowed_formats) else ()
    for index in range(min(had, has)):
        known = was.format_in(index)
        if formats[index] == UNKNOWN != known and known in (now.allowed_formats or (known,)):
            # No engine has shown that the format stays with other choices, so the old ones stay.
            formats[index], allowed = known, was.allowed_formats
    format = formats[0] if len(set(formats)) == 1 else tuple(formats)
    return replace(now, format=format, allowed_formats=allowed)


def _with_old_sizes(was: TensorContract, now: TensorContract) -> TensorContract:
    """Fill in an output's sizes that are unknown at every point. The inputs are as they were."""
    unknown = [size is UNKNOWN for size in now.observed_shape]
    if not any(unknown) or len(was.profiles) not in (0, len(now.profiles)):
        return now

    def at(profile: int, point: Point) -> tuple[int, ...]:
        sizes = zip(
            was.range(profile).at(point), now.range(profile).at(point), unknown, strict=True
        )
        return tuple(had if lost else has for had, has, lost in sizes)

    ranges = (Range(*(at(index, point) for point in POINTS)) for index in range(len(now.profiles)))
    shape = (a if lost else b for a, b, lost in zip(was.shape, now.shape, unknown, strict=True))
    return replace(now, shape=tuple(shape), profiles=tuple(ranges))


def bump(findings: Iterable[Finding]) -> Bump:
    """Return the semantic-version step that these changes call for. A waived break is a break."""
    steps: list[Bump] = [
        "major"
        if finding.level == "error" or finding.waived
        else "patch"
        if finding.rule in ("profile-opt-changed", "builder-config-changed")
        else "minor"
        for finding in findings
    ]
    order: list[Bump] = ["major", "minor", "patch"]
    return next((step for step in order if step in steps), "none")
