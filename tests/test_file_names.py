"""Names of files and folders that are not UTF-8."""

import os

import pytest
from support.replay import stand_in

LATIN = os.fsdecode("café".encode("latin-1"))
REPORTS = ("--trt-report=r.html", "--trt-report=r.md", "--junitxml=junit.xml")


@pytest.mark.parametrize("xdist", [(), ("-n", "2")], ids=["serial", "xdist"])
def test_a_model_in_such_a_folder_fails_alone(pytester, gate, xdist):
    stand_in(pytester.path / LATIN / "a.engine", "relu")
    stand_in(pytester.path / "b.engine", "relu")
    verdict = gate("--trt-engine=.", "--trt-update", *REPORTS, *xdist, replay=True, isolated=True)
    assert (verdict.ids("failed"), len(verdict.ids("passed"))) == (
        [r"caf\udce9/a.engine::file"],
        6,
    )
    assert "its path is not UTF-8" in verdict.finding("file-unreadable")["message"]
    assert "its path is not UTF-8" in (pytester.path / "r.html").read_text()


def test_a_command_names_the_cause(pytester, command):
    engine = stand_in(pytester.path / LATIN / "m.engine", "relu")
    verdict = command("diff", engine, engine)
    assert verdict.status == 2
    assert "its path is not UTF-8" in verdict.finding("file-unreadable")["message"]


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
