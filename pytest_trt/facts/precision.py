"""The precision that an engine computes in."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from pytest_trt.facts.base import Record

Precision = Literal["FP32", "FP16", "BF16", "FP8", "INT8", "FP4", "INT4"]
PRECISIONS: tuple[Precision, ...] = ("FP32", "FP16", "BF16", "FP8", "INT8", "FP4", "INT4")
# TensorRT's other names for them: in DataType, and in the inspector's descriptions.
_ALIASES: dict[str, Precision] = {
    "FLOAT": "FP32",
    "HALF": "FP16",
    "BFLOAT16": "BF16",
    "FP4E2M1": "FP4",
    "FP8E4M3": "FP8",
}


def precision_of(name: str) -> Precision | None:
    """Return the precision that a type's name stands for. An index or a mask has none."""
    word = name.upper()
    return _ALIASES.get(word) or next((known for known in PRECISIONS if known == word), None)


def coarsest(precisions: Iterable[Precision | None]) -> Precision | None:
    return max(filter(None, precisions), key=PRECISIONS.index, default=None)


class Rounding(Record, frozen=True):
    """How an engine rounds. `scales` are those of its INT8 tensors, by name, where known."""

    precision: Precision
    truncating: bool = False  # Whether its TF32 kernels may truncate.
    scales: dict[str, float] = {}  # noqa: RUF012
    bfloat: bool = False  # Whether it has BF16 tensors, beside any coarser ones.
    quick: bool = False  # Whether narrow envelopes from few runs will do.


class LayerPrecisions(Record, frozen=True, tag=True):
    """How many layers compute in each precision. Empty without DETAILED profiling verbosity."""

    layers: dict[Precision, int]
    coarsest: Precision | None  # Of any tensor between the layers.
