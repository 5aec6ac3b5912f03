"""A paired test of the drop in any metric, from two models' answers to the same samples."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import RandomState  # Its numbers are the same in every release of NumPy.

from pytest_trt.files.arrays import Arrays
from pytest_trt.rules.accuracy.samples import Metric, NoScore, size_of, taken

FEWEST_SAMPLES = 10
FEWEST_HALVES, MOST_HALVES = 10, 200
_HALVES_TO_ADVISE = 40  # With fewer, the number of samples that is asked for is too rough.
# Each bound is wrong at most about 5 times in 100. With 1.645 that would hold only for many
# disagreements. With none at all, this gives the exact bound of 3 in n.
_Z = math.sqrt(3)
_POWER = 0.84  # The number of samples that is asked for is enough 4 times in 5.


@dataclass(frozen=True)
class Drop:
    samples: int
    observed: float
    error: float  # The standard error of that.
    cost: float  # As in WrongAnswers.

    @property
    def low(self) -> float:
        return self.observed - _Z * self.error

    @property
    def high(self) -> float:
        """The bound of a score test, as Wilson's is.

        A drop that is larger by d has wrong answers that these samples have missed. Those add
        d * cost / samples to the variance. So the bound has a width though all answers agree.
        """
        half = _Z**2 * self.cost / self.samples / 2
        return self.observed + half + math.hypot(half, _Z * self.error)

    def is_over(self, limit: float) -> bool:
        return self.samples >= FEWEST_SAMPLES and self.low > limit

    def is_within(self, limit: float) -> bool:
        return self.samples >= FEWEST_SAMPLES and self.high <= limit * (1 + 1e-9)

    def samples_needed(self, limit: float) -> int | None:
        """Return how many samples like these would decide, or None if no number would."""
        deviation = self.error * math.sqrt(self.samples)
        gap = limit - max(self.observed, 0)  # An engine that is ahead is most likely lucky.
        if abs(gap) <= limit * 1e-6:  # The true drop is hardly ever the very limit.
            gap = min(self.error, limit)
        if gap == 0:
            return None
        unseen = max(gap, 0) * self.cost
        needed = ((_Z * math.sqrt(deviation**2 + unseen) + _POWER * deviation) / gap) ** 2
        whole = max(math.ceil(needed - 1e-6), self.samples + 1, FEWEST_SAMPLES)
        step: int = 10 ** (len(str(whole)) - 2)
        return -(-whole // step) * step


def with_error(
    drop: Drop, metric: Metric, reference: Arrays, engine: Arrays, labels: Arrays, limit: float
) -> Drop:
    """Return the drop with its standard error, from how it varies among halves of the samples.

    Unlike a bootstrap's draws, a half holds no sample twice, which would mislead a metric that
    goes by ids or ranks. A metric can be slow, so this stops as soon as the verdict is clear.
    """
    size, random = size_of(reference), RandomState(0)
    if size < 4:
        return drop
    half, squares, failed = size // 2, list[float](), 0
    # The second factor stands for Student's t.
    scale = half / (size - half) * (size - 1) / (size - 3)
    while len(squares) < MOST_HALVES:
        chosen = np.sort(random.permutation(size)[:half])
        try:
            old, new = (
                metric(taken(o, chosen), taken(labels, chosen)) for o in (reference, engine)
            )
        except NoScore:  # A half may lack a rare class.
            if (failed := failed + 1) > len(squares) + 2 * FEWEST_HALVES:
                raise
            continue
        squares.append((old - new - drop.observed) ** 2)
        drop = replace(drop, error=math.sqrt(scale * sum(squares) / len(squares)))
        if _is_clear(drop, len(squares), limit):
            break
    return drop


def _is_clear(drop: Drop, halves: int, limit: float) -> bool:
    """Return whether more halves could hardly change the verdict."""

    def decides(factor: float) -> bool:
        other = replace(drop, error=drop.error * factor)
        return other.is_within(limit) or other.is_over(limit)

    doubt = 1 + 3 / math.sqrt(halves)
    if decides(doubt):
        return halves >= FEWEST_HALVES
    return halves >= _HALVES_TO_ADVISE and not decides(1 / doubt)
