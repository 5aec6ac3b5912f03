"""Torch-TensorRT: TorchScript (.ts), exported programs (.ep, .pt2) and pickled modules.

Each holds an engine as a list of strings, in the order of `SerializedInfoIndex` in that project's
core/runtime/runtime.h. Later releases have only added to its end.
"""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pytest_trt.facts.wrapped import Claims, Wrapped
from pytest_trt.wrappers import archives
from pytest_trt.wrappers.pickles import chunks_of, containers_in

_DEVICE, _PLAN, _INPUTS, _OUTPUTS, _HARDWARE_COMPATIBLE, _PLATFORM = 2, 3, 4, 5, 6, 8
_GPU = re.compile(r"-?\d+%(\d+)%(\d)%\d+%")  # id%major%minor%type%name
# A program that was compiled for Windows has the list in its graph, as this call's arguments.
_PLACEHOLDER = "tensorrt.no_op_placeholder_for_execute_engine"


def read(path: Path) -> Iterator[Wrapped]:
    engines = [
        (entries, gpu)
        for part in archives.parts_of(path)
        for entries in (_calls(part) if part.is_graph else containers_in(part))
        if isinstance(entries, list) and len(entries) > _PLAN
        if (gpu := _GPU.match(_text(entries, _DEVICE)))
    ]
    for index, (entries, gpu) in enumerate(engines):
        inputs, outputs = (_text(entries, side) for side in (_INPUTS, _OUTPUTS))
        named = inputs or outputs  # With neither, the loader asks the plan.
        platform = _text(entries, _PLATFORM)
        claims = Claims(
            inputs=tuple(filter(None, inputs.split("%"))) if named else None,
            outputs=tuple(filter(None, outputs.split("%"))) if named else None,
            compute_capability=f"{gpu[1]}.{gpu[2]}",
            hardware_compatible=_text(entries, _HARDWARE_COMPATIBLE) == "1",
            platform=platform.replace("_", "-", 1) or None,
        )
        extract = partial(_extract, entries[_PLAN])
        yield Wrapped("a Torch-TensorRT archive", extract, claims, index, len(engines))


def _text(entries: list[Any], index: int) -> str:
    return entries[index] if index < len(entries) and isinstance(entries[index], str) else ""


def _extract(encoded: object, target: Path) -> Path:
    return archives.write(map(partial(base64.b64decode, validate=True), chunks_of(encoded)), target)


def _calls(graph: archives.ArchivePart) -> list[list[Any]]:
    with graph.open() as stream:
        text = stream.read()
    if _PLACEHOLDER.encode() not in text:
        return []
    try:
        nodes = json.loads(text)["graph_module"]["graph"]["nodes"]
        calls = (node["inputs"][1:] for node in nodes if _PLACEHOLDER in node["target"])
        return [[given["arg"].get("as_string") for given in call] for call in calls]
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
        raise ValueError("holds a graph that cannot be read") from None
