"""Read the layers' precisions from the inspector's JSON."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from pytest_trt.facts.precision import (
    PRECISIONS,
    LayerPrecisions,
    Precision,
    coarsest,
    precision_of,
)


def _coarsest(tensors: Iterable[dict[str, Any]]) -> Precision | None:
    # A type is "Half", or part of a sentence such as "Row major linear FP16 format".
    texts = (f"{t.get('Datatype', '')} {t.get('Format/Datatype', '')}" for t in tensors)
    return coarsest(precision_of(word) for text in texts for word in re.findall(r"\w+", text))


def read_precisions(*documents: str) -> LayerPrecisions:
    """A layer computes in the coarsest type of its inputs or, if they have none, its outputs."""
    counts: Counter[Precision | None] = Counter()
    seen: list[Precision | None] = []
    for layer in (each for text in documents for each in json.loads(text, strict=False)["Layers"]):
        if isinstance(layer, dict):  # Without DETAILED profiling verbosity, it is only a name.
            read, written = (_coarsest(layer.get(side, ())) for side in ("Inputs", "Outputs"))
            counts[read or written] += 1
            seen += (read, written)
    return LayerPrecisions(
        {name: counts[name] for name in PRECISIONS if counts[name]}, coarsest(seen)
    )
