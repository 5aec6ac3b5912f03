"""What the serving modes decide with no GPU: their settings, and the rules of throughput."""

import msgspec
import pytest
from support.contracts import engine, output, saved, tensor
from support.replay import stand_in

from pytest_trt.consumers.triton.parse import read
from pytest_trt.facts.costs import Limit, Throughput, Timing, parse_share
from pytest_trt.facts.expectations import Budget
from pytest_trt.gate.against.settings import weakenings
from pytest_trt.rules import budget
from pytest_trt.runtime.refit import explain
from pytest_trt.settings.project import ModelSettings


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


@pytest.mark.parametrize(
    ("text", "limit"),
    [(" 50 % ", Limit(50, True)), ("0%", Limit(0, True)), ("2kib", Limit(2048, False))],
)
def test_a_budget_for_weights(text, limit):
    assert parse_share(text) == limit


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ('budget.throughput = "+5%"', 'Write "500/s" (with /s), or "-5%" for so much under'),
        ('budget.latency-p50 = "-5%"', 'or "+5%" for so much over'),
        ('serving.weight-streaming = "150%"', "is neither a share"),
        ('serving.weight-streaming = "+5%"', "is neither a share"),
        ('serving.weight-streaming = ""', "is neither a share"),
        ("serving.contexts = 0", "serving.contexts"),
        ("serving.cuda_graph = true", "Did you mean cuda-graph?"),
    ],
)
def test_a_wrong_setting(pytester, gate, setting, words):
    (pytester.path / "pytest-trt.toml").write_text(f'[models.m]\nengine = "m.engine"\n{setting}')
    verdict = gate("--trt")
    assert (verdict.status, words in verdict.output) == (pytest.ExitCode.USAGE_ERROR, True)


@pytest.mark.parametrize(
    ("setting", "rows", "errors"),
    [
        ('cuda-graph = true, contexts = 2, weight-streaming = "5%"', "2", []),
        ("cuda-graph = true", "-1", ["graph-capture-failed"]),
        ("contexts = true", "2", ["usage-error"]),
        ('refit = "gone.onnx"', "2", ["refit-failed"]),
    ],
)
def test_with_no_gpu(pytester, gate, setting, rows, errors):
    stand_in(pytester.path / "m.engine", "relu")
    saved(engine(tensor("x", "2"), output("y", rows)), pytester.path / "trt-snapshots/m.json")
    (pytester.path / "pytest-trt.toml").write_text(f"models.m.serving = {{ {setting} }}")
    verdict = gate("--trt-engine=m.engine", "--trt-gpu=optional")
    assert verdict.errors == errors
    assert not any("serving" in id for id in verdict.ids("passed"))


@pytest.mark.parametrize(
    ("groups", "count"),
    [
        ("", 1),
        ("{ count: 3 }", 3),
        ("{ count: 2 }, { kind: KIND_GPU }, { count: 5 passive: true }", 3),
        ("{ count: 2 gpus: 0 }, { count: 3 gpus: 1 }, { count: 1 }", 4),
    ],
)
def test_tritons_instances_on_one_gpu(tmp_path, groups, count):
    (tmp_path / "config.pbtxt").write_text(f"instance_group [{groups}]")
    assert read(tmp_path / "config.pbtxt", "").config.instances_on_a_gpu == count


@pytest.mark.parametrize(
    ("old", "new", "weaker"),
    [
        ({"serving": {"cuda-graph": True, "refit": "w.onnx"}}, {}, ["cuda-graph", "refit"]),
        ({"serving": {"contexts": 4}}, {"serving": {"contexts": 2}}, ["contexts"]),
        ({"serving": {"contexts": 4}}, {"serving": {"contexts": True}}, ["contexts"]),
        ({"serving": {"contexts": 2}}, {"serving": {"contexts": 4, "cuda-graph": True}}, []),
        (
            {"serving": {"weight-streaming": "9%"}},
            {"serving": {"weight-streaming": "10%"}},
            ["weight-streaming"],
        ),
        ({"budget": {"throughput": "500/s"}}, {"budget": {"throughput": "400/s"}}, ["throughput"]),
        ({"budget": {"throughput": "-5%"}}, {"budget": {"throughput": "-9%"}}, ["throughput"]),
        ({"budget": {"throughput": "500/s"}}, {"budget": {"throughput": "600/s"}}, []),
        ({"target": {"platform": "linux-aarch64"}}, {}, ["platform"]),
    ],
)
def test_settings_that_ask_for_less(old, new, weaker):
    found = weakenings(*(msgspec.convert(each, ModelSettings) for each in (old, new)))
    assert [each.keys[-1] for each in found] == weaker


def test_why_a_refit_has_failed():
    wanted = ["fc.weight", "fc.bias", "head", "tmp_weight_0"]
    assert explain("w.onnx", wanted, {"model.fc.weight", "fc.bias"}, computes=True).split("\n") == [
        "w.onnx lacks 2 weights of the plan's 4.",
        "fc.weight is missing. Is it model.fc.weight, which the plan does not have?",
        "head is missing.",
    ]
    assert "types or shapes" in explain("w.onnx", wanted, wanted[:3], computes=True)
    assert "tmp_weight_0 is missing" in explain("w.onnx", wanted, wanted[:3], computes=False)
