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
    """Return the mix of precisions. Documents of several profiles may list the same layers.

    A layer computes in the coarsest type of its inputs or, if they have none, of its outputs.
    """
    layers: Counter[tuple[str, Precision | None, Precision | None]] = Counter()
    for document in documents:
        layers |= Counter(
            (layer["Name"], _coarsest(layer.get("Inputs", ())), _coarsest(layer.get("Outputs", ())))
            for layer in json.loads(document, strict=False)["Layers"]
            if isinstance(layer, dict)  # Without DETAILED profiling verbosity, it is only a name.
        )
    counts = Counter(read or written for _, read, written in layers.elements())
    return LayerPrecisions(
        {name: counts[name] for name in PRECISIONS if counts[name]},
        coarsest(precision for _, *precisions in layers for precision in precisions),
    )
