"""What the consumers share: reading a config, and findings that point into it."""

from __future__ import annotations

import codecs
import difflib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.events import NotVerified
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import quote
from pytest_trt.files.reading import read_bounded
from pytest_trt.rules.table import RULES

MAX_MIB = 4
MAX_DEPTH = 32
MAX_HINTS = 10  # Each "Did you mean" compares a name with all the others.
CHANGED = "served-contract-changed"

# The way to a setting, such as ("input", 2, "dims").
Place = tuple[str | int, ...]


class Consumer(Protocol):
    """A program that serves an engine. Both methods raise ConfigError for an unusable config."""

    @property
    def name(self) -> str: ...

    def judge_alone(self) -> Iterator[Finding | NotVerified]: ...

    def judge(self, engine: Snapshot) -> Iterator[Finding | NotVerified]: ...


def unknown_fields(engine: Snapshot) -> list[str]:
    """Return what a consumer looks at, and the contract does not tell."""
    return [
        f"the {what} of {quote(tensor.name)} is unknown"
        for tensor in engine.tensors
        for what, values in (
            ("data type", [tensor.dtype]),
            ("format", [tensor.format_in(0)]),
            ("shape", tensor.observed_shape),
        )
        if UNKNOWN in values
    ]


def canonical(place: Place) -> Place:
    """Return the place without its zeros, so that a single field is its own first entry."""
    return tuple(step for step in place if step != 0)


@dataclass(frozen=True)
class Source:
    """A config file's name, and the line of each of its settings."""

    label: str
    lines: Mapping[Place, int] = field(default_factory=dict)

    def line(self, place: Place) -> int | None:
        """Return the line of `place` or, where that is not written, of what would hold it."""
        holders = (canonical(place[:length]) for length in range(len(place), 0, -1))
        return next((self.lines[holder] for holder in holders if holder in self.lines), None)

    def finding(
        self,
        rule: str,
        at: Place | int,
        message: str,
        remedy: str | None = None,
        tensor: str | None = None,
    ) -> Finding:
        line = at if isinstance(at, int) else self.line(at)
        where = self.label if line is None else f"{self.label}, line {line}"
        finding = RULES[rule].finding(f"{where}: {message}", remedy=remedy, tensor=tensor)
        return replace(finding, file=self.label, line=line)


class ConfigError(Blocked):
    """A config cannot be used."""

    def __init__(
        self, label: str, line: int | None, problem: str, remedy: str | None = None
    ) -> None:
        super().__init__(
            Source(label).finding("consumer-config-invalid", line or (), problem, remedy)
        )

    def __str__(self) -> str:
        return self.finding.message


def read_text(path: Path, label: str, refuser: str | None) -> tuple[str, list[Finding]]:
    """Return a config's text, and a finding if it has a byte-order mark that `refuser` refuses."""
    try:
        data = read_bounded(path, MAX_MIB)
    except OSError as error:
        raise ConfigError(label, None, f"it cannot be read: {error.strerror}.") from None
    if b"\0" in data:
        raise ConfigError(
            label, None, "it is binary or UTF-16.", "Name the config, and save it as UTF-8."
        )
    notes = []
    if refuser and data.startswith(codecs.BOM_UTF8):
        message = f"it starts with a byte-order mark, which {refuser}'s parser refuses."
        notes.append(Source(label).finding("consumer-config-has-bom", 1, message))
    # Both consumers skip any bytes in a comment.
    return data.decode("utf-8-sig", "replace"), notes


def misspelt(word: str, known: Iterable[str]) -> str | None:
    """Return the known name that `word` is surely a typo for."""
    alike = [name for name in known if abs(len(name) - len(word)) <= 2]
    return next(iter(difflib.get_close_matches(word.lower(), alike, 1, 0.85)), None)


def span(low: int, high: int) -> str:
    """Return `4` or `4..8`."""
    return str(low) if low == high else f"{low}..{high}"
