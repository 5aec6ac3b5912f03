"""Judge class names."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Sequence

from msgspec.structs import replace

from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Labels, Snapshot
from pytest_trt.facts.text import count, quote
from pytest_trt.rules.table import RULES

_SHOWN = 6


def differences(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, str, str]]:
    """Return each index at which two lists differ, with both names as messages give them."""
    pairs = enumerate(itertools.zip_longest(old, new))
    return [(index, _shown(was), _shown(now)) for index, (was, now) in pairs if was != now]


def _shown(name: str | None) -> str:
    return "(none)" if name is None else quote(name)


def compare_labels(old: Labels | None, new: Labels | None) -> list[Finding]:
    rule = RULES["labels-changed"]
    if old is None:
        return []
    if new is None:
        had = count(len(old.names), "class name")
        remedy = "Export the model with its names, or name a file of them in its `labels`."
        message, change = f"the model had {had}, and has none", f"{had} -> none"
        return [rule.finding(message, remedy=remedy, field="labels", change=change)]
    # A file is compared with a file, and the model's own names with its own.
    changed = differences(old.names, new.names if old.source == "file" else new.own or new.names)
    if not changed and old.own:
        changed = differences(old.own, new.own if new.source == "file" else new.names)
    if not changed:
        return []
    lines = [f"class {index}: was {was}, is {now}" for index, was, now in changed[:_SHOWN]]
    change = ", ".join(f"{index}: {was} -> {now}" for index, was, now in changed[:_SHOWN])
    if more := changed[_SHOWN:]:
        lines.append(f"and {len(more):,} more")
        change += f" and {len(more)} more ({hashlib.sha256(repr(more).encode()).hexdigest()[:12]})"
    return [rule.finding("\n".join((*lines, rule.why)), field="labels", change=change)]


def judge_label_file(given: Labels, own: Labels | None, label: str) -> Finding | None:
    """A file may word the names otherwise than the model does, but not move one."""
    theirs = own.names if own else ()
    places = {name: index for index, name in enumerate(theirs) if name}
    for index, name in enumerate(given.names):
        if name in places and theirs[index : index + 1] != (name,):
            return RULES["labels-invalid"].finding(
                f"{quote(name)} is class {index} in {label}, and {places[name]} in the model.",
                remedy="Put the file, or the model's classes, back in the other's order.",
            )
    return None


def for_bare_plan(contract: Snapshot, known: Snapshot | None) -> Snapshot:
    """Return a plan's contract with the names of its ONNX model, which TensorRT does not keep."""
    now, was = contract.labels, known.labels if known else None
    if now is None and was and was.source == "onnx":
        return replace(contract, labels=was)
    if now and was and was.own and now.source == "file" and not now.own:
        return replace(contract, labels=replace(now, own=was.own))
    return contract
