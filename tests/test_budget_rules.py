"""Limits, noise and the mix of precisions, apart from any engine."""

import numpy as np
import pytest
from msgspec.structs import replace
from support.plans import public
from support.replay import stand_in

from pytest_trt.facts.costs import Costs, Latency, Measured, Memory, Timing, parse_limits
from pytest_trt.facts.demands import Budget
from pytest_trt.facts.findings import Blocked
from pytest_trt.files.layers import read_precisions
from pytest_trt.rules.budget import slower_layers
from pytest_trt.runtime.measure import timing
from pytest_trt.trials.budgets import Meter


@pytest.mark.parametrize(
    ("text", "unit", "amount", "relative"),
    [
        ("120MiB", "bytes", 120 << 20, False),
        (" 1.5 gb ", "bytes", 1.5e9, False),
        ("250µs", "ms", 0.25, False),
        ("+ 5 %", "ms", 5, True),
    ],
)
def test_limits(text, unit, amount, relative):
    (limit,) = parse_limits(text, unit)
    assert (limit.amount, limit.relative) == (amount, relative)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('budget.file-size = "5%"', 'or "+5%" for so much over the baseline'),
        ('budget.latency-p50 = "3MiB"', "models.m.budget.latency-p50: '3MiB' is no limit"),
        ("budget.latency-p50 = []", "is no limit"),
        ("budget.file-size = 120", "with its unit"),
        ('budget.latency = "3ms"', "Did you mean latency-p"),
        ('budget.precisions.FP23 = "1%"', "Did you mean FP32?"),
        ("sweep.sead = 1", "Did you mean seed?"),
        ("sweep = 0", "sweep"),
        ('precision = "fp16"', "Did you mean FP16?"),
        ("outputs.y.cosine = 99", "cosine"),
        ("outputs.y.absolute = nan", "absolute"),
    ],
)
def test_wrong_settings(pytester, gate, settings, words):
    stand_in(pytester.path / "m.engine", "relu")
    (pytester.path / "pytest-trt.toml").write_text(f"[models.m]\n{settings}")
    verdict = gate("--trt-engine=m.engine")
    assert verdict.status == pytest.ExitCode.USAGE_ERROR
    assert words in verdict.output


def test_only_an_absolute_file_size_does_without_a_gpu(pytester, gate):
    stand_in(pytester.path / "m.engine", "relu")
    limits = 'file-size = "100B", latency-p50 = "1s"'
    (pytester.path / "pytest-trt.toml").write_text(f"models.m.budget = {{ {limits} }}")
    verdict = gate("--trt-engine=m.engine", "--trt-gpu=optional", "-k", "budget")
    assert verdict.errors == ["budget-exceeded"]
    assert "m.engine::budget[latency]" in verdict.gaps


def latency(p50, noise):
    return Latency({"x": (1,)}, Timing(p50, noise), Timing(p50 * 2, noise), 1000, {})


def meter(*loads):
    series = iter(Measured(Memory(0, 0, 0), (latency(*load),)) for load in loads)
    return Meter("m", Budget(latency_p50="+5%"), None, None, lambda: next(series))


@pytest.mark.parametrize(
    ("loads", "rules"),
    [
        ([(1.04, 0.001)], []),
        ([(1.06, 0.005)] * 3, []),
        ([(1.07, 0.005)] * 3, ["budget-exceeded"]),
        ([(1.5, 0.005), (1.0, 0.005)], []),
        ([(1.3, 0.4)] * 3, ["latency-unsteady"]),
        ([(3.0, 0.4)] * 3, ["budget-exceeded"]),
    ],
)
def test_a_regression_has_to_last_and_to_exceed_the_noise(loads, rules):
    verdict = meter(*loads).check("latency", Costs(1, latency=(latency(1, 0.01),)))
    assert [finding.rule for finding in verdict.findings] == rules


def test_a_baseline_is_the_median_and_moves_only_beyond_its_noise():
    loads = (1.02, 0.001), (1.0, 0.001), (2.0, 0.001)
    (recorded,) = meter(*loads).check("latency", Costs(1), record=True).record
    assert recorded.p50 == Timing(1.02, 0.02)
    stored = Costs(1, latency=(latency(1.03, 0.001),))
    assert meter(*loads).check("latency", stored, record=True).record is None
    noisy = meter(*[(1, 0.3)] * 3).check("latency", Costs(1), record=True)
    assert (noisy.record, noisy.findings[0].rule) == (None, "latency-unsteady")


def test_a_baseline_of_other_kernels_is_outdated():
    stored = Costs(1, latency=(replace(latency(3, 0.01), generic=True),))
    with pytest.raises(Blocked, match=r"baseline-outdated.*on generic kernels"):
        meter((1.4, 0.001)).check("latency", stored)
    assert meter(*[(3, 0.001)] * 3).check("latency", stored, record=True).record


def test_one_disturbed_round_is_not_noise():
    rounds = np.ones((10, 100)) + np.linspace(0, 0.09, 10)[:, None]
    rounds[9] = 7
    assert timing(rounds, 50) == Timing(1.045, 0.035)


def test_the_layers_that_slowed_come_first():
    lines = slower_layers({"a": 1, "b": 0.1, "c": 0.1}, {"a": 1, "b": 0.2, "c": 0.5, "d": 0.3})
    assert lines[1:] == ["  c: 0.5 ms, was 0.1 ms", "  d: 0.3 ms, new", "  b: 0.2 ms, was 0.1 ms"]


@pytest.mark.parametrize(
    ("name", "most", "coarsest"),
    [
        ("trt10.16-h100-mnist", "FP32", "FP32"),
        ("trt8-a100-resnet-fp16", "FP16", "FP16"),
        ("trt8.6-names-only", None, None),
    ],
)
def test_precisions_in_real_dumps(name, most, coarsest):
    found = read_precisions(public(f"layer-info/{name}.json").read_text())
    assert (max(found.layers, key=found.layers.get, default=None), found.coarsest) == (
        most,
        coarsest,
    )
