"""The progress of a build."""

from support.machine import needs_rtx

from pytest_trt.worker import client

pytestmark = needs_rtx


def test_a_long_build_shows_its_progress(pytester, check_onnx, monkeypatch):
    monkeypatch.setattr(client, "QUIET_SECONDS", 0.01)
    pytester.makeconftest("""
        def pytest_trt_prepare_runtime():
            from pytest_trt.runtime import progress
            progress.INTERVAL_SECONDS = 0
    """)
    output = check_onnx().output
    assert ("s: Building engine" in output, "m.onnx: still at work after" in output) == (True, True)
