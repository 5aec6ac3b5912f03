"""Names of files and folders that are not UTF-8."""

import os

import pytest
from support.replay import stand_in

LATIN = os.fsdecode("café".encode("latin-1"))
REPORTS = ("--trt-report=r.html", "--trt-report=r.md", "--junitxml=junit.xml")


def test_a_model_in_such_a_folder_is_refused(pytester, gate):
    stand_in(pytester.path / LATIN / "a.engine", "relu")
    verdict = gate("--trt-engine=.", "--trt-update", *REPORTS, replay=True, isolated=True)
    assert verdict.status == pytest.ExitCode.USAGE_ERROR
    assert r"caf\udce9/a.engine is not UTF-8" in verdict.output


def test_a_command_names_the_cause(pytester, command):
    engine = stand_in(pytester.path / LATIN / "m.engine", "relu")
    verdict = command("diff", engine, engine)
    assert verdict.status == 2
    assert "is not UTF-8" in verdict.finding("usage-error")["message"]


def test_snapshots_and_reports_can_be_in_such_a_folder(pytester, gate, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    options = ("--trt-engine=m.engine", f"--trt-snapshot-dir={LATIN}", *REPORTS)
    stand_in(pytester.path / "m.engine", "relu")
    assert gate(*options, "--trt-update", replay=True, isolated=True).status == 0
    stand_in(pytester.path / "m.engine", "static")
    unwritable = f"--trt-report={LATIN}/m.json/r.json"
    verdict = gate(*options, unwritable, replay=True, isolated=True)
    assert verdict.errors == ["dimension-frozen", "report-not-written"]
    assert r"::error file=caf\udce9/m.json" in verdict.output
