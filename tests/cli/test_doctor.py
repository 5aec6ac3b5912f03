"""`pytest-trt doctor`."""

import pytest


@pytest.mark.gpu
@pytest.mark.builder
def test_doctor_runs_a_model(command):
    verdict = command("doctor", text=True)
    assert verdict.status == 0
    assert "builds, loads, runs" in verdict.output
