"""A new report format takes one registration."""

from support.replay import stand_in

from pytest_trt.reports import formats


def test_a_new_report_format(pytester, gate, monkeypatch):
    monkeypatch.setitem(formats.FORMATS, ".txt", formats.Format(b"passed|failed", str))
    stand_in(pytester.path / "m.engine", "relu")
    gate("--trt-engine=m.engine", "--trt-update", "--trt-report=r.txt", replay=True)
    assert (pytester.path / "r.txt").read_text() == "passed: 6 of 6 checks passed"
