"""Timing an engine."""

import numpy as np

from pytest_trt.facts.costs import Timing
from pytest_trt.runtime.measure import timing


def test_one_disturbed_round_is_not_noise():
    rounds = np.ones((10, 100)) + np.linspace(0, 0.09, 10)[:, None]
    rounds[9] = 7
    assert timing(rounds, 50) == Timing(1.045, 0.035)
