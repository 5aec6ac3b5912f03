"""The `contract` check: the first snapshot, and files that share one."""

import json

import pytest
from support import replay
from support.recordings import FULL, RTX
from support.replay import requests, stand_in
from support.verdicts import RUNS

from pytest_trt.worker import protocol


def test_first_use(pytester, check_engine):
    verdict = check_engine("relu", "--trt-require-all")
    assert verdict.errors == ["snapshot-missing"]
    assert "--trt-require-all" not in verdict.finding("snapshot-missing")["remedy"]
    assert "--trt-engine=m.engine" in verdict.finding("snapshot-missing")["remedy"]
    assert "Wrote trt-snapshots/m.json" in check_engine("relu", "--trt-update").output
    verdict = check_engine("relu")
    assert verdict.data["verdict"] == "passed"
    assert list(verdict.outcomes) == [
        "m.engine::file",
        "m.engine::load",
        "m.engine::contract",
        *RUNS,
    ]
    assert (len(requests(protocol.Start)), len(requests(protocol.Load))) == (1, 1)


@pytest.mark.parametrize("name", ["two-profiles", "fixed-profiles", "shape-tensor-32", "hwc8"])
def test_a_snapshot_is_the_same_on_every_tensorrt(name):
    rtx, full = (replay.reply(name, "load", each).bindings.contract for each in (RTX, FULL))
    assert rtx == full


def test_files_of_one_model_have_to_agree(pytester, gate):
    rules = 'rules = { triton-rtx-plan = "info", triton-requests-fail = "info" }'
    pytester.makefile(".toml", **{"pytest-trt": rules})
    stand_in(pytester.path / "repository/detector/1/model.plan", "relu")
    second = stand_in(pytester.path / "repository/detector/2/model.plan", "relu")
    assert gate("--trt-engine=repository", "--trt-update", replay=True).status == 0
    stand_in(second, "static")
    verdict = gate("--trt-engine=repository", "--trt-update", replay=True)
    assert verdict.ids("failed") == ["repository/detector/2/model.plan::contract"]
    stored = json.loads((pytester.path / "trt-snapshots/detector.json").read_text())
    assert stored["tensors"][0]["shape"] == [-1, 3]
