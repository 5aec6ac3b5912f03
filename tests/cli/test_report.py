"""`pytest-trt report`."""

import json

import pytest
from support.plans import ROOT
from support.replay import stand_in
from support.verdicts import validator

LEAN = "trt11.0.0.114-hwcompat-rtx5090"


@pytest.fixture
def job(pytester, gate):
    """Write NAME/report.json as one job of a matrix would, each with snapshots of its own."""

    def run(name, *arguments, gpu=None, **models):
        for model, recording in models.items():
            stand_in(pytester.path / f"{name}/{model}.engine", recording)
        options = (f"--trt-engine={name}", f"--trt-snapshot-dir={name}/snapshots", "--trt-update")
        data = gate(*options, *arguments, replay=True).data
        for model in (model for model in data["models"] if gpu and model["device"]):
            model["device"]["name"] = gpu
        (pytester.path / name / "report.json").write_text(json.dumps(data))
        return f"{name}/report.json"

    return run


def test_a_table_of_model_by_gpu_by_tensorrt(job, command):
    reports = (
        job("x", gpu="L4", a="relu"),
        job("y", gpu="A10", a="relu", b="types"),
        job("z", gpu="L4", c=LEAN),
    )
    verdict = command("report", *reports, text=True)
    rows = [line.split("   ") for line in verdict.output.splitlines()[:5]]
    assert [[cell.strip() for cell in row if cell] for row in rows] == [
        ["A10", "L4", "L4"],
        ["Model", "tensorrt_rtx 1.4.0.76", "tensorrt_lean 11.0.0.114", "tensorrt_rtx 1.4.0.76"],
        ["a", "passed", "not checked", "passed"],
        ["b", "passed", "not checked", "not checked"],
        ["c", "not checked", "passed", "not checked"],
    ]
    assert (verdict.status, len(command("report", *reports).data["matrix"])) == (0, 4)


def test_contracts_that_differ_are_an_error_though_each_job_passed(pytester, job, command):
    reports = job("x", gpu="L4", a="relu"), job("y", gpu="A10", a="static"), job("z", a="static")
    verdict = command("report", *reports, "-o", "all.json", "-o", "all.md", "-o", "all.html")
    assert (verdict.status, verdict.errors) == (1, ["contract-differs"])
    assert "dimension-frozen" in verdict.finding("contract-differs")["message"]
    validator("report").validate(json.loads((pytester.path / "all.json").read_text()))
    for name in ("all.md", "all.html"):
        assert "contracts differ" in (pytester.path / name).read_text()
    assert command("report", "all.json").errors == ["contract-differs"]


def test_what_a_job_failed_or_left_out_carries_over(pytester, job, command):
    good, partial = job("x", a="relu"), job("y", "-k", "not max", a="relu")
    verdict = command("report", good, partial)
    assert (verdict.status, verdict.data["verdict"]) == (0, "incomplete")
    assert list(verdict.gaps) == ["y/a.engine [y/report.json]::run[profile0-max]"]
    verdict = command("report", good, job("z", a="nan"))
    assert (verdict.status, set(verdict.errors)) == (1, {"output-not-finite"})
    assert [cell["verdict"] for cell in verdict.data["matrix"]] == ["failed"]
    pytester.makepyfile("def test_own(): assert False")
    assert command("report", good, job("w", a="relu")).errors == ["run-failed"]


def test_a_file_that_is_no_report_cannot_be_merged_or_overwritten(pytester, job, command):
    good = job("x", a="relu")
    text = (pytester.path / good).read_text()
    (pytester.path / "saved.JSON").write_bytes(text.replace(', "', ',\r\n"').encode("utf-8-sig"))
    assert command("report", "saved.JSON").status == 0
    for content in (
        "",
        text[:-9],
        "[" * 100_000,
        text.replace('"format_version": 1', '"format_version": 2', 1),
    ):
        (pytester.path / "bad.json").write_text(content)
        assert command("report", good, "bad.json").status == 2
    for arguments in (
        ["absent.json"],
        ["x/snapshots/a.json"],
        [good, "-o", good],
        [good, "-o", "x/snapshots/a.json"],
    ):
        assert command("report", *arguments).errors == ["usage-error"]


def test_a_report_of_the_first_release_opens(command):
    verdict = command("report", ROOT / "tests/stored/report-1.json", "-o", "old.html")
    assert (verdict.status, verdict.rules()[0]) == (1, "dimension-frozen")


def test_no_report_says_passed_when_another_cannot_be_written(job, command):
    report = job("x", "--trt-report=x/a.engine/r.html", a="relu")
    assert command("report", report).errors == ["report-not-written"]


def test_an_old_verdict_does_not_outlive_a_run_that_fails_early(pytester, job, command):
    report = job("x", a="relu")
    assert command("report", report, "-o", "merged.json").status == 0
    assert command("report", report, "gone.json", "-o", "merged.json").status == 2
    pytester.makeconftest("import absent_module")
    assert pytester.runpytest("--trt-engine=x", f"--trt-report={report}").ret == 4
    assert [(pytester.path / name).exists() for name in (report, "merged.json")] == [False] * 2


def test_a_report_replaces_no_other_file(pytester, gate):
    stand_in(pytester.path / "m.engine", "relu")
    (pytester.path / "NOTES.md").write_text("mine")
    assert "is not a report" in gate("--trt-engine=m.engine", "--trt-report=NOTES.md").output
    assert (pytester.path / "NOTES.md").read_text() == "mine"
