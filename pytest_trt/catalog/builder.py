"""The settings that each release's builder has, however they are asked for.

`tools/catalog/builder.py` derives `builder.json`, which names the revisions that it was read from.
"""

from __future__ import annotations

from pytest_trt.catalog import Version
from pytest_trt.catalog.spans import table


def releases_with(name: str) -> tuple[Version, ...]:
    """Return the releases that have `BuilderFlag.FP16`, or a setting such as `max_tactics`."""
    return table("builder").get(name, ())
