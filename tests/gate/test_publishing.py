"""The end of a run: its reports, and a write that fails."""

import json
from functools import partial

import pytest
from support import zoo
from support.replay import stand_in

ENGINE = "--trt-engine=m.engine"


def test_a_report_that_cannot_be_written_fails_the_run(pytester):
    stand_in(pytester.path / "m.engine", "relu")
    options = ("--trt-engine=m.engine", "--trt-update", "--trt-report=m.engine/report.json")
    result = pytester.runpytest("-p", "support.replay", *options)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*A report cannot be written*report.json*"])


def test_a_report_is_written_through_a_link(pytester, gate, broken_project):
    link, target = pytester.path / "r.json", pytester.path / "public/latest.json"
    link.symlink_to("public/latest.json")
    for options, verdict in ((["-k", "load"], "incomplete"), ([], "failed")):
        gate(ENGINE, "--trt-report=r.json", *options, replay=True)
        assert (link.is_symlink(), json.loads(target.read_text())["verdict"]) == (True, verdict)
    assert gate("--trt-engine=absent", "--trt-report=r.json").status == 4
    assert (link.is_symlink(), target.exists()) == (True, False)


def test_a_link_to_itself_is_a_report_that_cannot_be_written(pytester, gate, broken_project):
    (pytester.path / "r.json").symlink_to("r.json")
    verdict = gate(ENGINE, "-k", "load", "--trt-report=r.json", replay=True)
    assert verdict.errors == ["report-not-written"]


@pytest.mark.builder
def test_no_engine_is_saved_by_a_run_that_fails_at_its_end(pytester, gate, monkeypatch):
    save = partial(gate, "--trt-onnx=.", "--trt-gpu=optional", "--trt-update", "--trt-save=out")

    def saved():
        return {path.name: path.read_bytes() for path in pytester.path.glob("out/*")}

    def assert_nothing_saved(verdict, rule):
        assert (verdict.errors, verdict.data["saved"], saved()) == ([rule], [], before)
        assert "out/a.engine was not written: the run failed. An older file" in verdict.output

    zoo.relu("", "float[1]").save(pytester.path / "a.onnx")
    assert (save().status, sorted(before := saved())) == (0, ["a.engine", "a.manifest.json"])
    for name in "ab":
        zoo.relu("", "float[2]").save(pytester.path / f"{name}.onnx")

    assert_nothing_saved(save("--trt-report=a.onnx/r.html"), "report-not-written")

    with monkeypatch.context() as patch:
        patch.setenv("GITHUB_ACTIONS", "true")
        patch.setenv("GITHUB_STEP_SUMMARY", "a.onnx/summary")
        assert_nothing_saved(save(), "report-not-written")

    pytester.makeconftest("def pytest_trt_report(): 1 / 0")
    assert_nothing_saved(save(), "hook-failed")

    pytester.makeconftest("import os\ndef pytest_trt_report(): os.kill(os.getpid(), 15)")
    stopped = save(isolated=True)
    assert (stopped.status != 0, stopped.data, saved()) == (True, {}, before)

    pytester.makeconftest("")
    (pytester.path / "out/b.engine").write_text("not an engine")
    before = saved()
    assert_nothing_saved(save(), "save-failed")

    (pytester.path / "out/b.engine").unlink()
    assert (save().status, len(saved())) == (0, 4)
    assert saved()["a.engine"] != before["a.engine"]
