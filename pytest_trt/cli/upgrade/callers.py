"""The changes to an engine's bindings that another release brings by itself."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import names, quote
from pytest_trt.rules.table import RULES

_RULE = RULES["callers-affected"]


def judge_bindings(old: Snapshot, new: Snapshot, *, floats_stay: bool = False) -> Iterator[Finding]:
    """Yield the changes of type and order. With `floats_stay`, a conversion keeps those types."""
    by_name = new.outputs | new.inputs
    for was in old.tensors:
        now = by_name.get(was.name)
        if now is None or was.dtype == now.dtype or UNKNOWN in (was.dtype, now.dtype):
            continue
        if not (floats_stay and now.dtype == "FLOAT"):
            what = f"The {was.mode.lower()} {quote(was.name)}"
            message, change = (
                f"{what} is {was.dtype}, and becomes {now.dtype}.",
                f"{was.dtype} -> {now.dtype}",
            )
            yield _RULE.finding(message, tensor=was.name, change=change)
    if old.outputs.keys() != new.outputs.keys() or new.output_order == "unknown":
        return
    had, has = (names(each.outputs, len(each.outputs)) for each in (old, new))
    if old.output_order == "unknown":
        yield _RULE.finding(f"TensorRT 8 chooses the order of the outputs. It becomes {has}.")
    elif had != has:
        yield _RULE.finding(f"The order of the outputs is {had}, and becomes {has}.")


def judge_leaving_8(stored: Snapshot) -> Iterator[Finding]:
    """Yield what may change for an engine of TensorRT 8 whose model is not known."""
    if narrow := [tensor.name for tensor in stored.tensors if tensor.dtype == "INT32"]:
        yield _RULE.finding(
            f"These are INT32, and become INT64 if the model has that: {names(narrow)}."
        )
    if len(stored.outputs) > 1:
        yield _RULE.finding("TensorRT 8 chooses the order of the outputs. It becomes the model's.")
