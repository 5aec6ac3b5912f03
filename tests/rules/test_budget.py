"""Limits, noise and the mix of precisions, apart from any engine."""

import numpy as np
import pytest
from msgspec.structs import replace
from support.plans import public
from support.replay import reply, stand_in

from pytest_trt.checks import budget
from pytest_trt.facts.costs import Costs, Latency, Measured, Memory, Timing, parse_limits
from pytest_trt.facts.expectations import Budget
from pytest_trt.files.atomic import write_atomically
from pytest_trt.files.records import dump, read_costs
from pytest_trt.gate.evaluator import Evaluator
from pytest_trt.rules.budget import slower_layers
from pytest_trt.runtime.layers import read_precisions
from pytest_trt.runtime.measure import timing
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


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('budget.file-size = "5%"', 'or "+5%" for so much over the baseline'),
        ('budget.latency-p50 = "3MiB"', "models.m.budget.latency-p50: '3MiB' is not a limit"),
        ("budget.latency-p50 = []", "is not a limit"),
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
    session.once("environment", lambda: reply("relu", "start").environment)
    session.once("loaded", lambda: reply("relu", "load"))
    for index, measured in enumerate(loads):
        session.once(("measured", index), lambda measured=measured: measured)
    path = session.baseline_path("budget.json")
    if baseline:
        write_atomically(path, dump(Costs(1, latency=(baseline,))))
    outcome = Evaluator().evaluate(lambda: budget.check(session, case), "m")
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
