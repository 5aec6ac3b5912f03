"""The budgets `startup` and `host-memory`."""

import json
from pathlib import Path

import pytest
from support.replay import reply

from pytest_trt.checks import startup
from pytest_trt.facts.captured import Failure
from pytest_trt.facts.costs import FirstAnswer
from pytest_trt.facts.requests import Setup
from pytest_trt.worker import protocol
from pytest_trt.worker.connection import WorkerConnection

STEADY = (100, 101, 102, 103, 104)


@pytest.fixture
def starts(check_engine, monkeypatch):
    """Run the gate as if new processes took so many milliseconds, and as many MiB."""

    def run(limits, figures, *arguments):
        run.left = [FirstAnswer(figure, 500, figure << 20) for figure in figures]
        monkeypatch.setattr(startup, "first_answer", lambda *_: run.left.pop(0))
        settings = f"models.m.budget = {{ {limits} }}"
        return check_engine("relu", "-k", "budget", *arguments, settings=settings)

    return run


@pytest.mark.parametrize(
    ("figures", "errors", "processes"),
    [
        (STEADY, [], 1),
        ((300, 250, 105, 105, 105), [], 3),
        ((150, 151, 152, 153, 900), ["budget-exceeded"], 5),
        ((130, 200, 210, 220, 230), ["latency-unsteady"], 5),
    ],
)
def test_a_slow_start_is_tried_again(starts, figures, errors, processes):
    assert starts('startup = "110ms"', figures).errors == errors
    assert len(figures) - len(starts.left) == processes


@pytest.mark.parametrize("key", ["startup", "host-memory"])
def test_a_relative_limit(pytester, starts, key):
    limit = f'{key} = "+10%"'
    starts('file-size = "+0%"', (), "--trt-update")
    missing = starts(limit, STEADY).finding("baseline-missing")
    assert f"holds no {key}" in missing["message"]
    assert "--trt-update" in missing["remedy"]
    assert starts(limit, STEADY, "--trt-update").errors == []
    (path,) = pytester.path.glob("**/budget.json")
    assert list(json.loads(path.read_text()))[1:] == ["file_size", key.replace("-", "_")]
    assert starts(limit, [f + 2 for f in STEADY], "--trt-update").data["updates"] == []
    barely = starts(limit, [114] * 5)
    assert barely.errors == []
    assert "over by less than its noise" in barely.gaps[f"m.engine::budget[{key}]"]
    assert starts(limit, [140] * 5).errors == ["budget-exceeded"]
    path.write_text(path.read_text().replace('"x"', '"other"'))
    assert starts(limit, STEADY).errors == ["baseline-outdated"]


def test_a_noisy_baseline_is_not_recorded(starts):
    verdict = starts('startup = "+10%"', (100, 150, 200, 250, 300), "--trt-update")
    assert verdict.errors == ["latency-unsteady"]
    assert verdict.data["updates"] == []


def test_the_process_says_what_it_lacks():
    connection = WorkerConnection(None, None, print)
    bindings = reply("relu", "load").bindings
    request = protocol.AnswerOnce(Setup(("tensorrt_lean",)), Path("m.engine"), bindings, {}, None)
    answer = connection.ask(request, FirstAnswer, "starting up")
    connection.stop()
    assert isinstance(answer, Failure)
    assert answer.rule == "runner-broken"


@pytest.mark.gpu
@pytest.mark.builder
@pytest.mark.alone
def test_a_real_start_does_not_count_the_memory_of_pytest(pytester, gate, real_relu):
    def figures():
        verdict = gate("--trt-engine=m.engine", "-k", "budget")
        assert verdict.errors == []
        return {figure["metric"]: figure["value"] for figure in verdict.data["measurements"]}

    pytester.makefile(
        ".toml", **{"pytest-trt": 'models.m.budget = { startup = "1000s", host-memory = "1000GB" }'}
    )
    first = figures()
    assert first["startup"] > 0
    assert first["host-memory"] > 20 << 20
    # A child's getrusage would start from the size of this process.
    ballast = b"x" * (int(first["host-memory"]) + (1 << 30))
    second = figures()
    assert second["host-memory"] < len(ballast) - (1 << 29)
