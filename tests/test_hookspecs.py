"""The hooks, through examples/hooks/conftest.py."""

import shutil

import numpy as np
import pytest
from support import zoo
from support.machine import needs_rtx
from support.plans import ROOT
from support.replay import stand_in
from support.repo import rtx_or_real

from pytest_trt.worker import client, protocol

UPDATE = ("--trt-engine=m.engine", "--trt-update")
CONTRACT = (*UPDATE, "-k", "contract")  # The example's inputs are INT32, so this engine cannot run.


@pytest.fixture
def example(pytester):
    shutil.copy(ROOT / "examples/hooks/conftest.py", pytester.path)
    stand_in(pytester.path / "m.engine", "embedding")


@pytest.mark.usefixtures("example")
class TestExample:
    def test_a_rule_has_levels_and_waivers_like_any_other(self, pytester, gate, command):
        finding = gate(*CONTRACT, replay=True).finding("no-int64")
        assert (finding["level"], finding["tensor"], finding["line"]) == ("error", "ids", 8)
        (pytester.path / "pytest-trt.toml").write_text('rules.no-int64 = "warning"')
        assert gate(*CONTRACT, replay=True).rules("warning") == ["no-int64"]
        assert command("diff", *["trt-snapshots/m.json"] * 2).status == 0

    def test_the_report_is_received(self, pytester, gate):
        stand_in(pytester.path / "m.engine", "relu")  # It fails for lack of a snapshot.
        gate("--trt-engine=m.engine", "-n", "2", replay=True, isolated=True)
        assert (pytester.path / "verdict.txt").read_text() == "failed: 5 of 6 checks passed\n"

    @needs_rtx
    def test_the_runtime_is_prepared_in_the_worker(self, pytester, gate):
        zoo.HEALTHY["static"].save(pytester.path / "m.onnx")
        options = ("--trt-onnx=m.onnx", "--trt-update", "--trt-gpu=optional")
        assert gate(*options).status == 0
        (pytester.mkdir("plugins") / "broken.so").write_text("no library")
        verdict = gate(*options)
        assert verdict.errors == ["hook-failed"]
        assert "TensorRT refused broken.so" in verdict.output


@rtx_or_real
def test_the_examples_inputs_reach_the_worker(repo, monkeypatch):
    repo.engine("embedding-int32")
    shutil.copy(ROOT / "examples/hooks/conftest.py", repo.path)
    asked, ask = [], client.Worker.ask

    def noting(self, request, *rest):
        asked.append(request)
        return ask(self, request, *rest)

    monkeypatch.setattr(client.Worker, "ask", noting)
    assert repo.gate("--trt-update").status == 0
    runs = [request.inputs for request in asked if isinstance(request, protocol.Execute)]
    assert [run.supplied["ids"].shape for run in runs] == [(1,), (2,), (4,)]
    assert set(np.frombuffer(runs[2].supplied["ids"].data, np.int32)) == {0, 1}


@pytest.mark.parametrize(
    ("hook", "words"),
    [
        ("def pytest_trt_check(): 1 / 0", "conftest.py:1"),
        ("def pytest_trt_report(): 1 / 0", "conftest.py:1"),
        ("def pytest_trt_check(): return ['bad']", "is not a Finding"),
        ("def pytest_trt_inputs(): return {'x': [1]}", "pytest_trt_inputs"),
    ],
)
def test_a_faulty_hook_fails_its_check(pytester, gate, hook, words):
    stand_in(pytester.path / "m.engine", "relu")
    pytester.makeconftest(hook)
    verdict = gate(*UPDATE, replay=True)
    assert verdict.errors == ["hook-failed"]
    assert words in verdict.output


def test_a_rule_cannot_take_a_built_in_id(pytester, gate):
    stand_in(pytester.path / "m.engine", "relu")
    pytester.makeconftest("""
        from pytest_trt import Rule
        def pytest_trt_rules():
            return [Rule("input-added", "info", "", "", "")]
    """)
    assert "There already is a rule input-added" in gate(*UPDATE).output
