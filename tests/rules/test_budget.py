"""Limits, baselines and noise, apart from any engine."""

import pytest
from msgspec.structs import replace
from support.replay import reply, stand_in

from pytest_trt.checks.budget import check
from pytest_trt.facts.costs import (
    Costs,
    Latency,
    Measured,
    Memory,
    Throughput,
    Timing,
    parse_limits,
)
from pytest_trt.facts.expectations import Budget
from pytest_trt.files.atomic import write_atomically
from pytest_trt.files.records import dump, read_costs
from pytest_trt.gate.evaluator import Evaluator
from pytest_trt.rules import budget
from pytest_trt.rules.budget import slower_layers
from pytest_trt.selection.models import Model
from pytest_trt.session import ModelSession
from pytest_trt.settings.options import Options
from pytest_trt.settings.project import ModelSettings, Project, Settings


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


def latency(p50, noise):
    return Latency({"x": (1,)}, Timing(p50, noise), Timing(p50 * 2, noise), 1000, {})


def evaluate(folder, limits, case, loads, baseline=None, update=False):
    """Run a budget check on an engine whose loads cost what `loads` say."""
    settings = ModelSettings(budget=Budget(**limits))
    model = Model(
        "m",
        stand_in(folder / "m.engine", "relu"),
        "engine",
        settings=settings,
        project=Project(folder, None, Settings()),
    )
    session = ModelSession(model, Options(update=update))
    session.environment = lambda: reply("relu", "start").environment
    session.loaded = lambda: reply("relu", "load")
    for index, measured in enumerate(loads):
        session.once(("measured", index), lambda measured=measured: measured)
    path = session.baseline_path("budget.json")
    if baseline:
        write_atomically(path, dump(Costs(1, latency=(baseline,))))
    outcome = Evaluator().evaluate(lambda: check(session, case), "m")
    return outcome, read_costs(path, "")


def timed(folder, loads, baseline=None, update=False):
    measured = [Measured(Memory(0, 0, 0), (latency(*load),)) for load in loads]
    return evaluate(folder, {"latency_p50": "+5%"}, "latency", measured, baseline, update)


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
def test_a_regression_has_to_last_and_to_exceed_the_noise(tmp_path, loads, rules):
    outcome, _ = timed(tmp_path, loads, latency(1, 0.01))
    assert [finding.rule for finding in outcome.findings] == rules


def test_a_baseline_is_the_median_and_moves_only_beyond_its_noise(tmp_path):
    noisy, stored = timed(tmp_path, [(1, 0.3)] * 3, update=True)
    assert (stored.latency, noisy.findings[0].rule) == (None, "latency-unsteady")
    loads = (1.02, 0.001), (1.0, 0.001), (2.0, 0.001)
    assert timed(tmp_path, loads, update=True)[1].latency[0].p50 == Timing(1.02, 0.02)
    assert timed(tmp_path, loads, latency(1.03, 0.001), update=True)[0].updates == []


def test_a_noisy_update_still_judges_an_absolute_limit(tmp_path):
    loads = [Measured(Memory(0, 0, 0), (latency(3, 0.9),))] * 3
    outcome, _ = evaluate(tmp_path, {"latency_p50": ("+5%", "1ms")}, "latency", loads, update=True)
    assert [f.rule for f in outcome.findings] == ["latency-unsteady", "budget-exceeded"]


def test_a_baseline_of_other_kernels_is_outdated(tmp_path):
    generic = replace(latency(3, 0.01), generic=True)
    (finding,) = timed(tmp_path, [(1.4, 0.001)], generic)[0].findings
    assert (finding.rule, "on generic kernels" in finding.message) == ("baseline-outdated", True)
    assert not timed(tmp_path, [(3, 0.001)] * 3, generic, update=True)[1].latency[0].generic


def test_free_memory_is_no_measure_where_the_host_shares_it(tmp_path):
    jetson = Measured(Memory(3 << 20, None, 2 << 20), ())
    outcome, _ = evaluate(tmp_path, {"device_memory": "2MiB"}, "device-memory", [jetson])
    assert [figure.metric for figure in outcome.measurements] == ["device-memory, reported"]
    assert [finding.rule for finding in outcome.findings] == ["budget-exceeded"]
    assert "shares the host's" in outcome.gaps[0]


def test_the_layers_that_slowed_come_first():
    lines = slower_layers({"a": 1, "b": 0.1, "c": 0.1}, {"a": 1, "b": 0.2, "c": 0.5, "d": 0.3})
    assert lines[1:] == ["  c: 0.5 ms, was 0.1 ms", "  d: 0.3 ms, new", "  b: 0.2 ms, was 0.1 ms"]


def rate(value, noise=1.0, contexts=2):
    return Throughput({"x": (2, 3)}, contexts, Timing(value, noise), False)


@pytest.mark.parametrize(
    ("limit", "now", "rule", "undecided"),
    [
        ("900/s", rate(900), None, 0),
        ("900/s", rate(2000, 500), None, 0),
        ("900/s", rate(897), "budget-exceeded", 0),
        ("900/s", rate(895, 10), None, 1),
        ("900/s", rate(850, 200), "latency-unsteady", 0),
        ("-5%", rate(951), None, 0),
        ("-5%", rate(940), "budget-exceeded", 0),
        (("-5%", "980/s"), rate(970), "budget-exceeded", 0),
    ],
)
def test_a_least_throughput(limit, now, rule, undecided):
    figures, findings = budget.judge_throughput(
        "m", Budget(throughput=limit), [now], [rate(1000)], 1
    )
    assert [finding.rule for finding in findings] == ([rule] if rule else [])
    assert rule or len(budget.undecided(figures)) == undecided


def test_what_a_lower_throughput_says():
    (finding,) = budget.judge_throughput(
        "m", Budget(throughput="-5%"), [rate(800)], [rate(1000)], 1
    )[1]
    assert finding.headline == "throughput of profile 0 is 800/s, under its limit of 950/s."
    assert "The baseline is 1,000/s: -20.0%." in finding.message


def test_a_baseline_of_throughput():
    loads = [rate(1000), rate(400), rate(1010)]
    assert (budget.typical_throughput(loads), budget.best_throughput(loads)) == (
        rate(1000, 10),
        loads[2],
    )
    assert "in 4 contexts" in budget.other_work([rate(1000)], [rate(1000, contexts=4)])
    moved = [
        budget.has_moved((rate(1000),), (rate(n),), Budget(throughput="-5%")) for n in (1001, 1003)
    ]
    assert moved == [False, True]
