"""The line of each setting in a configuration file.

The parser keeps no positions. So each key gets its line number added to it, and is parsed again.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from pytest_trt.facts.base import UsageError
from pytest_trt.settings.project import find_table

_Keys = tuple[str | int, ...]
_MARK = "-at-line-"
# The keys that lead to our table have to keep their names.
_END_OF_KEY = re.compile(rb"""(?<=[^\s="'\\])(?<!\btool)(?<!pytest-trt)(?=["']?\s*=)""")


def line_of(file: Path, *keys: str | int) -> int:
    """Return the line of a setting, such as ("waivers", 2, "reason"), or else 1."""
    with contextlib.suppress(OSError):
        status = file.stat()
        return _lines(file, (status.st_size, status.st_ctime_ns)).get(keys, 1)
    return 1


@lru_cache(maxsize=4)
def _lines(file: Path, version: object) -> dict[_Keys, int]:
    """`version` only tells the file from what it was before an edit."""
    rows = enumerate(file.read_bytes().split(b"\n"), 1)
    marked = b"\n".join(_END_OF_KEY.sub(f"{_MARK}{n}".encode(), row) for n, row in rows)
    lines: dict[_Keys, int] = {}
    with contextlib.suppress(UsageError):
        if found := find_table(file.parent, {file: marked}.get):
            for keys, line in _marks(found[1], ()):
                for length in range(1, len(keys) + 1):  # A table is at its first key.
                    lines.setdefault(keys[:length], line)
    return lines


def _marks(value: object, within: _Keys) -> Iterator[tuple[_Keys, int]]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _marks(item, (*within, index))
    elif isinstance(value, dict):
        for key, item in value.items():
            name, _, line = key.partition(_MARK)
            if line.isdecimal():
                yield (*within, name), int(line)
            yield from _marks(item, (*within, name))
