"""What a metric makes of wrong answers. That tells its direction and its scale."""

from __future__ import annotations

import contextlib
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import RandomState  # Its numbers are the same in every release of NumPy.

from pytest_trt.files.arrays import Arrays
from pytest_trt.rules.accuracy.samples import Column, Metric, NoScore, size_of, taken

FEWEST_TRIES, MOST_TRIES = 5, 20
PROBES = 24
_SAME = 1e-5  # Adding float32 numbers in another order moves their sum by less than this share.


@dataclass(frozen=True)
class WrongAnswers:
    score: float  # The metric when all answers are wrong,
    spread: float  # and its standard deviation.
    cost: float  # What the metric loses for each share of wrong answers: 1 for an accuracy.


def _of_other_samples(outputs: Arrays, samples: Column, random: RandomState) -> Arrays:
    order = random.permutation(size_of(outputs))
    sources, others = np.arange(len(order)), np.empty_like(order)
    others[order] = np.roll(order, 1)
    sources[samples] = others[samples]
    return taken(outputs, sources)


def _scrambled(outputs: Arrays, samples: Column, random: RandomState) -> Arrays:
    return _changed(outputs, samples, lambda own: random.permutation(own.ravel()))


def _zeroed(outputs: Arrays, samples: Column, random: RandomState) -> Arrays:
    return _changed(outputs, samples, np.zeros_like)


def _changed(outputs: Arrays, samples: Column, change: Callable[[Column], Column]) -> Arrays:
    changed = taken(outputs)
    for array in changed.values():
        for sample in samples:
            own = np.asarray(array[sample])
            array[sample] = change(own).reshape(own.shape)
    return changed


def try_wrong_answers(
    metric: Metric, outputs: Arrays, labels: Arrays, right: float
) -> WrongAnswers | None:
    """Return None if no wrong answer changes the metric, which is `right` for these outputs.

    The best wrong answer is another sample's, since it is well formed. It will not do where
    shapes differ, where all labels are the same, or for a metric that needs no labels.
    """
    size, random = size_of(outputs), RandomState(0)

    def scores(spoil: Callable[..., Arrays], wrong: int, tries: int) -> list[float]:
        found = []
        for _ in range(tries):
            spoilt = spoil(outputs, random.permutation(size)[:wrong], random)
            with contextlib.suppress(NoScore):
                found.append(metric(spoilt, taken(labels)))
            del spoilt  # Before the next copy is made.
        return found

    for spoil in (_of_other_samples, _scrambled, _zeroed):
        found = scores(spoil, size, FEWEST_TRIES)
        if len(found) < 2:
            continue
        if all(math.isclose(each, right, rel_tol=_SAME) for each in found):
            if spoil is _of_other_samples and _differ(labels):
                break  # It does not pair them, as when labels of [n, 1] are broadcast.
            continue
        if abs(right - statistics.fmean(found)) < 10 * statistics.stdev(found):
            found += scores(spoil, size, MOST_TRIES - FEWEST_TRIES)
        score = statistics.fmean(found)
        cost = max(size * _loss_of_one(partial(scores, spoil), size, right), right - score)
        return WrongAnswers(score, statistics.stdev(found), float(f"{cost:.3g}"))
    return None


def _differ(labels: Arrays) -> bool:
    return any(not np.array_equal(array[0], each) for array in labels.values() for each in array)


def _loss_of_one(scores: Callable[[int, int], list[float]], size: int, right: float) -> float:
    """Return the mean loss from one wrong answer, among those that lose anything.

    Where one class is rare, another sample's answer is mostly right. Then more are tried at once.
    """
    wrong = 1
    while wrong <= size:
        if losses := [right - score for score in scores(wrong, PROBES) if score < right]:
            return statistics.fmean(losses)
        wrong *= 8
    return 0
