"""Read a table that gives, for each name, the first and the last release that has it."""

from __future__ import annotations

import functools
import json
from pathlib import Path

from pytest_trt.catalog import RELEASES, Version, asked_for


@functools.cache
def table(name: str) -> dict[str, tuple[Version, ...]]:
    """Return the releases that have each name in `NAME.json`, oldest first."""
    stored = json.loads(Path(__file__).with_name(f"{name}.json").read_bytes())["releases"]
    releases = {spans: _releases(spans) for spans in set(stored.values())}
    return {word: releases[spans] for word, spans in stored.items()}


def _releases(spans: str) -> tuple[Version, ...]:
    ends = [[asked_for(end) for end in span.split("-")] for span in spans.split()]
    return tuple(each for each in RELEASES if any(first <= each <= last for first, last in ends))
