"""The names that each release of TensorRT's Python API has.

`tools/generate.py` derives `api.json` from the listings of NVIDIA's wheels in `tests/api/`. Its
keys are the versions of those wheels.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

_USUAL_MAJOR = "10"


def _listings() -> dict[str, dict[str, Any]]:
    """Return each release's names, with an enum member's number, "method" or "property"."""
    listings: dict[str, dict[str, Any]] = {}
    names: dict[str, Any] = {}
    changes = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    for version, changed in changes.items():
        merged = {**names, **changed}
        listings[version] = names = {n: value for n, value in merged.items() if value is not None}
    return listings


def _number(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part != "x"]


def full_version(target: str | None) -> str:
    """Return the version that stands for a model's `target`, such as 10.3.0 for "10.3"."""
    wanted = _number(target if target and _number(target)[0] >= 8 else _USUAL_MAJOR)
    listed = [each for each in _listings() if _number(each)[: len(wanted)] == wanted]
    return listed[-1] if listed else ".".join(map(str, [*wanted, 0, 0][: max(len(wanted), 3)]))


def names_in(version: str) -> dict[str, Any]:
    """A release that is not listed has the names of both its listed neighbours."""
    listings, wanted = _listings(), _number(version)[:2]
    line = [each for each in listings if _number(each)[0] == wanted[0]] or list(listings)
    before = [each for each in line if _number(each)[:2] <= wanted] or line[:1]
    after = [each for each in line if _number(each)[:2] >= wanted] or line[-1:]
    return {**listings[after[0]], **listings[before[-1]]}
