"""Narrow down where a fault starts, though looking at some places makes it vanish."""

from __future__ import annotations

import math
from dataclasses import dataclass, field


@dataclass
class Search:
    """All is well after the position `good`, and something is wrong after `bad`."""

    bad: int
    good: int = -1
    hidden: set[int] = field(default_factory=set)  # Where looking made the fault vanish.

    def next(self) -> int | None:
        """Return the position to look at, or None once no look could tell more."""
        inside = sorted(at for at in self.hidden if self.good < at < self.bad)
        ends = (
            [(self.good, inside[0]), (inside[-1], self.bad)] if inside else [(self.good, self.bad)]
        )
        low, high = max(ends, key=lambda pair: pair[1] - pair[0])
        return (low + high) // 2 if high - low > 1 else None

    def found_at(self, position: int) -> None:
        self.bad = position
        self.good = min(self.good, position - 1)

    @property
    def steps_left(self) -> int:
        """About how many more looks it takes."""
        return math.ceil(math.log2(self.bad - self.good))
