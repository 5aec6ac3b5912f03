"""Our own JSON files that hold one record: budget baselines and reports."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import TypeVar

import msgspec

from pytest_trt.facts.base import Record, UsageError
from pytest_trt.facts.costs import Costs
from pytest_trt.facts.findings import Report
from pytest_trt.facts.text import escaped
from pytest_trt.files.reading import read_bounded

_R = TypeVar("_R", bound=Record)


def read_costs(path: Path, label: str) -> Costs:
    """Return what a baseline holds, which is nothing if there is no file."""
    return (
        _read(path, Costs, f"{label} cannot be read as a baseline", 64)
        if path.exists()
        else Costs(1)
    )


def read_report(path: Path) -> Report:
    return _read(path, Report, f"{path} cannot be read as a report of --trt-report=FILE.json", 256)


def encode(value: object) -> bytes:
    """Return JSON. A file's name that is not UTF-8 gets escapes, as on the terminal."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False)
        return re.sub("[\ud800-\udfff]", lambda lone: "\\" + escaped(lone[0]), text).encode()


def dump(record: Record) -> bytes:
    return msgspec.json.format(encode(record)) + b"\n"


def _read(path: Path, kind: type[_R], refusal: str, mebibytes: int) -> _R:
    try:
        document = json.loads(read_bounded(path, mebibytes))
        version = document.get("format_version") if isinstance(document, dict) else None
        if isinstance(version, int) and version > 1:
            raise ValueError("its format is newer than this pytest-trt reads; upgrade pytest-trt")
        return msgspec.convert(document, kind)
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"{refusal}: {getattr(error, 'strerror', error)}.") from None
