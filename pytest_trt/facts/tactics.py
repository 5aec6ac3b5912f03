"""Which implementation the builder chose for each layer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from pytest_trt.facts.base import Record
from pytest_trt.facts.text import count

Method = Literal["selector", "timing-cache", "inspector"]


class Tactic(Record, frozen=True, omit_defaults=True):
    """One layer's choice, as far as its source knows. With no `id` or `kernel`, it is unknown."""

    id: str | None = None  # In hexadecimal.
    kernel: str | None = None
    implementation: int | None = None
    formats: tuple[str, ...] = ()  # Of the layer's inputs and outputs.
    key: str | None = None  # In the timing cache.

    @property
    def is_known(self) -> bool:
        return self.id is not None or self.kernel is not None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.kernel, self.id))) or "unknown"


class TacticRecord(Record, frozen=True):
    """One build's choices, by layer. A name that repeats, as across profiles, ends in ` #2`."""

    format_version: Literal[1]
    method: Method
    layers: dict[str, Tactic]

    @classmethod
    def of(cls, method: Method, choices: Iterable[tuple[str, Tactic]]) -> TacticRecord:
        seen: Counter[str] = Counter()
        layers = {}
        for name, tactic in choices:
            seen[name] += 1
            layers[name if seen[name] == 1 else f"{name} #{seen[name]}"] = tactic
        return cls(1, method, layers)

    def __str__(self) -> str:
        return f"tactics of {count(len(self.layers), 'layer')}, from the {self.method}"


def tactic_id(number: int) -> str:
    """Return a tactic's number in one spelling: the selector's are signed, the others' are not."""
    return f"{number % 2**64:#x}"
