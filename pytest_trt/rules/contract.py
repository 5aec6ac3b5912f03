"""Judge a contract against an older one.

A change is an error if it can fail a caller who obeyed the old contract, including one who binds by
position and sizes buffers once.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Literal

from msgspec.structs import replace

from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot, TensorContract
from pytest_trt.facts.text import dims, names, quote
from pytest_trt.rules.build import compare_settings
from pytest_trt.rules.pairing import pair_tensors
from pytest_trt.rules.shapes import judge_shapes
from pytest_trt.rules.table import RULES

Bump = Literal["major", "minor", "patch", "none"]


def compare(old: Snapshot, new: Snapshot) -> list[Finding]:
    """Return every change from `old` to `new`. A field that either side lacks is skipped."""
    if old == new:
        return []
    pairs = pair_tensors(old, new)
    shared = range(min(old.profile_count, new.profile_count))
    findings = [*_membership(old, new, pairs), *_order(old, new, pairs)]
    for was in old.tensors:
        if was.name in pairs:
            findings += _properties(was, pairs[was.name], pairs, shared)
    findings += judge_shapes(old, new, pairs)
    if old.builder_config is not None and new.builder_config is not None:
        findings += compare_settings(old.builder_config, new.builder_config)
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
    before = [pairs[tensor.name].name for tensor in old.tensors if tensor.name in pairs]
    kept = set(before)
    after = [tensor.name for tensor in new.tensors if tensor.name in kept]
    if moved := [(was, now) for was, now in zip(before, after, strict=True) if was != now]:
        was, now = zip(*moved, strict=True)
        message = f"the order was {names(was)}; it is {names(now)}"
        change = f"{names(was, len(was))} -> {names(now, len(now))}"
        yield _change("tensor-reordered", None, message, "tensors", change)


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
    for profile in shared if was.format != now.format else ():
        formats = was.format_in(profile), now.format_in(profile)
        if formats[0] != formats[1] and UNKNOWN not in formats:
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


def unverified(*snapshots: Snapshot) -> list[str]:
    """Return the fields that a comparison of these snapshots has to skip."""
    gaps: dict[str, None] = {}
    for tensor in (tensor for snapshot in snapshots for tensor in snapshot.tensors):
        if UNKNOWN in tensor.shape:
            axes = [axis for axis, size in enumerate(tensor.shape) if size is UNKNOWN]
            gaps[f"whether the engine declares axes {dims(axes)} of {quote(tensor.name)} fixed"] = (
                None
            )
        if UNKNOWN in ([tensor.format] if isinstance(tensor.format, str) else tensor.format):
            gaps[f"the format of {quote(tensor.name)} is unknown"] = None
        if tensor.dtype == UNKNOWN:
            gaps[f"the data type of {quote(tensor.name)} is unknown"] = None
    if len({snapshot.builder_config is None for snapshot in snapshots}) > 1:
        gaps["the builder's configuration, which only a build from ONNX tells"] = None
    return list(gaps)


def keep_known(old: Snapshot, new: Snapshot) -> Snapshot:
    """Return `new`, with what `old` knows in place of what `new` does not."""
    before = {(tensor.mode, tensor.name): tensor for tensor in old.tensors}

    def merge(now: TensorContract) -> TensorContract:
        was = before.get((now.mode, now.name))
        if was is None:
            return now
        if len(was.shape) == len(now.shape):
            # What the engine declared still holds as long as the axis has the size that it had.
            sizes = zip(was.shape, now.shape, was.observed_shape, now.observed_shape, strict=True)
            shape = tuple(a if b is UNKNOWN and had == has else b for a, b, had, has in sizes)
            now = replace(now, shape=shape)
            now = now if now.has_ranges else replace(now, profiles=())
        formats = tuple(
            was.format_in(index)
            if now.format_in(index) == UNKNOWN and index < old.profile_count
            else now.format_in(index)
            for index in range(new.profile_count)
        )
        return replace(now, format=formats[0] if len(set(formats)) == 1 else formats)

    settings = old.builder_config if new.builder_config is None else new.builder_config
    return replace(new, tensors=tuple(map(merge, new.tensors)), builder_config=settings)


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
