"""Find the best candidates that a model runs on, and prove that each of them matters."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from pytest_trt.facts.values import Choice, Use, Values
from pytest_trt.files.arrays import Arrays
from pytest_trt.inputs.candidates import Candidates

METHOD = 1  # Part of the cache's key. Raise it when a model would get other values.
_NOTICEABLE = 1e-4  # The least change that counts, as a share of an output's usual size.

Picks = Mapping[str, Values | None]
# Runs one request on the CPU. It returns the outputs, or None if the model refuses the values.
Trial = Callable[[Picks], Arrays | None]


def search(
    candidates: Mapping[str, Candidates],
    uses: Mapping[str, Use],
    trials: Sequence[Trial],
    non_finite: Sequence[str] = (),
) -> Choice:
    """Return the values to use. `trials` are smallest first, and `non_finite` names outputs."""
    found = _Search(candidates, non_finite)
    usable = [trial for trial in trials if found.settle(trial)]
    if not usable:
        return Choice()
    ignored = [name for name in candidates if uses[name].reaches == "nothing"]
    idle = [
        name
        for name in candidates
        if uses[name].reaches == "values" and not _has_one_value(uses[name])
        if found.picks[name] and not found.prove(name, usable)
    ]
    values = {name: values for name, values in found.picks.items() if values}
    return Choice(values, tuple(ignored), tuple(idle), tuple(sorted(found.masked)))


def _has_one_value(use: Use) -> bool:
    return use.indices is not None and use.indices[0] == use.indices[1]


class _Search:
    def __init__(self, candidates: Mapping[str, Candidates], non_finite: Sequence[str]) -> None:
        self._candidates, self._non_finite = candidates, non_finite
        self._settled: list[Trial] = []
        self.picks = self._at(0)
        self.masked: set[str] = set()

    def _at(self, rank: int) -> dict[str, Values | None]:
        return {name: each[min(rank, len(each) - 1)] for name, each in self._candidates.items()}

    def settle(self, trial: Trial) -> bool:
        """Change the picks until they suit this request too. Return whether any do."""
        trials = [trial, *self._settled]
        if not self._suits(self.picks, [trial]):
            most = max(map(len, self._candidates.values()))
            starts = (dict.fromkeys(self._candidates), *map(self._at, range(1, most)))
            start = next((picks for picks in starts if self._suits(picks, trials)), None)
            if start is None:
                return False
            self.picks = self._improved(start, trials)
        self._settled.append(trial)
        return True

    def _improved(
        self, picks: dict[str, Values | None], trials: Sequence[Trial]
    ) -> dict[str, Values | None]:
        """Give one input after another its best candidate. A cache's layers go together."""
        alike = defaultdict(list)
        for name, each in self._candidates.items():
            alike[re.sub(r"\d+", "", name), each].append(name)
        for (_, each), names in alike.items():
            better = (picks | dict.fromkeys(names, v) for v in each[: each.index(picks[names[0]])])
            picks = next((other for other in better if self._suits(other, trials)), picks)
        return picks

    def _suits(self, picks: Picks, trials: Sequence[Trial]) -> bool:
        for trial in trials:
            if (outputs := trial(picks)) is None:
                return False
            if odd := self._not_finite(outputs):
                # A model may set what is padding to -inf. Then it does not with no padding.
                if any(not (outputs[name] < np.inf).all() for name in odd):
                    return False
                unpadded = {name: _unpadded(values) for name, values in picks.items()}
                if (plain := trial(unpadded)) is None or self._not_finite(plain):
                    return False
                self.masked.update(odd)
        return True

    def _not_finite(self, outputs: Arrays) -> list[str]:
        judged = (name for name in outputs if name not in self._non_finite)
        return [name for name in judged if not np.isfinite(outputs[name]).all()]

    def prove(self, name: str, trials: Sequence[Trial]) -> bool:
        """Return whether the input changes an output. If need be, it gets a later candidate."""
        each = self._candidates[name]
        for values in filter(None, each[each.index(self.picks[name]) :]):
            picks = self.picks | {name: values}
            # A later candidate is tried on one request, since this may be a large model.
            tried = trials if picks == self.picks else trials[len(trials) // 2 :][:1]
            other = picks | {name: replace(values, other=True)}
            matters = any(_differ(trial(picks), trial(other)) for trial in tried)
            if matters and (picks == self.picks or self._suits(picks, trials)):
                self.picks = picks
                return True
        return False


def _unpadded(values: Values | None) -> Values | None:
    if values and values.kind == "mask":
        return Values("whole", values.high, values.high)
    return values and replace(values, padding=None)


def _differ(outputs: Arrays | None, others: Arrays | None) -> bool:
    if outputs is None or others is None:
        return outputs is not None
    return any(_moved(outputs[name], others[name]) for name in outputs)


def _moved(values: NDArray[Any], others: NDArray[Any]) -> bool:
    if values.shape != others.shape or values.dtype.kind != "f":
        return not np.array_equal(values, others)
    usual = np.median(abs(values[np.isfinite(values)])) if np.isfinite(values).any() else 0
    return not np.allclose(others, values, _NOTICEABLE, _NOTICEABLE * usual, equal_nan=True)
