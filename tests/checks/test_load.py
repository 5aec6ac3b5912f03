"""The `load` check: damaged plans, and plans that this TensorRT cannot use."""

import random
from collections import Counter

import pytest
from support import plans, zoo
from support.replay import stand_in
from support.verdicts import RUNS


@pytest.mark.parametrize("quarter", range(4))
def test_a_damaged_plan_is_refused_or_loads(repo, quarter):
    repo.damaged_engine(quarter)
    verdict = repo.gate("-k", "load", "--trt-timeout=20")  # It must never be run.
    refusals = {"load-failed", "worker-crashed", "worker-timed-out"}
    assert set(verdict.errors) <= refusals
    assert verdict.errors or quarter  # Zeroed weights are as good as any others.


@pytest.mark.parametrize("name", [f"damaged-{quarter}" for quarter in range(4)])
def test_a_damaged_plan_is_one_failure_that_the_rest_point_to(pytester, check_engine, name):
    stand_in(pytester.path / "z.engine", "relu")
    verdict = check_engine(name, "--trt-engine=z.engine", "--trt-update")
    assert verdict.ids("failed") == ["m.engine::load"]
    assert verdict.errors[0] in ("load-failed", "worker-crashed", "worker-timed-out")
    assert all("m.engine::load" in verdict.gaps[id] for id in ("m.engine::contract", *RUNS))
    assert len(verdict.ids("passed")) == 1 + 6
    assert not (pytester.path / "trt-snapshots/m.json").exists()


def test_deselecting_load_does_not_hide_its_failure(check_engine):
    assert check_engine("damaged-0", "-k", "max").ids("failed") == [RUNS[2]]


def test_a_missing_plugin_is_named(repo):
    repo.engine("detector-without-plugin")
    verdict = repo.gate()
    assert (verdict.errors, verdict.ids("failed")) == (["plugin-missing"], ["m.engine::load"])
    assert "the plugin EfficientNMS_TRT," in verdict.finding("plugin-missing")["message"]


def test_an_implicit_batch_plan(repo):
    repo.engine("implicit-batch")
    verdict = repo.gate()
    assert (verdict.errors, verdict.ids("failed")) == (["implicit-batch"], ["m.engine::load"])


@pytest.mark.gpu
@pytest.mark.builder
def test_a_damaged_plan_does_not_stop_the_good_one(pytester, gate):
    whole = zoo.CONVOLUTION.build(pytester.path / "good.engine").read_bytes()
    (pytester.path / "damaged.engine").write_bytes(plans.damaged(whole, 0))
    verdict = gate("--trt-engine=.", "-k", "load", "--trt-timeout=20")  # It must never be run.
    assert verdict.ids("failed") == ["damaged.engine::load"]
    assert verdict.ids("passed") == ["good.engine::load"]


@pytest.mark.gpu
@pytest.mark.builder
@pytest.mark.alone
def test_a_hundred_damaged_plans_fail_no_intact_one(pytester, gate):
    whole, seeded = zoo.CONVOLUTION.build(pytester.path / "m.engine").read_bytes(), random.Random(0)
    for index in range(100):
        flipped = bytearray(whole)
        for _ in range(8):
            flipped[seeded.randrange(64, len(whole))] ^= 1 << seeded.randrange(8)
        cut = whole[: seeded.randrange(len(whole))]
        data = (
            cut if index % 10 == 0 else flipped if index % 2 else plans.damaged(whole, index / 100)
        )
        (pytester.path / f"{index}.plan").write_bytes(data)
        (pytester.path / f"{index}z.plan").write_bytes(whole)  # The next in the same worker.
    # They must never be run.
    verdict = gate(
        "--trt-engine=*.plan", "-k", "load", "--trt-timeout=15", "-n", "8", isolated=True
    )
    failed, passed = verdict.ids("failed"), verdict.ids("passed")
    assert (len(failed + passed), sum("z.plan" in id for id in passed)) == (200, 100)
    assert len(verdict.errors) == len(failed) > 10
    assert set(verdict.errors) <= {
        *("load-failed", "worker-crashed", "worker-timed-out", "file-truncated"),
        *("gpu-memory-exhausted", "version-mismatch", "device-mismatch", "plugin-missing"),
    }
    assert ".py:" not in verdict.output.partition("FAILURES")[2]
    print("verdicts:", len(passed), "loaded;", Counter(verdict.errors))
