"""Builds: the fixture, the engine cache, the builder's configuration and saving."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest
from conftest import validator
from support import zoo
from support.plans import ROOT, plan_bytes
from support.replay import stand_in

from pytest_trt.facts.build import BuildOptions, redact
from pytest_trt.runtime import host
from pytest_trt.worker import client

pytestmark = pytest.mark.skipif("tensorrt_rtx" not in host.installed(), reason="needs TensorRT-RTX")


@pytest.fixture
def check(pytester, gate):
    zoo.HEALTHY["static"].save(pytester.path / "m.onnx")

    def run(flags="", *arguments, **keywords):
        return gate(
            "--trt-onnx=m.onnx",
            "--trt-gpu=optional",
            f"--trt-build={flags}",
            *arguments,
            **keywords,
        )

    run("", "--trt-update")
    return run


@pytest.fixture
def engines():
    return lambda: sorted(Path(os.environ["PYTEST_TRT_CACHE_DIR"]).glob("engines/*.plan"))


def cached(verdict):
    return verdict.data["checks"][1]["note"].startswith("found in the cache")


def test_the_builder_fixture(pytester):
    pytester.makepyfile(test_users=(ROOT / "tests/users/builder.py").read_text())
    outcomes = pytester.runpytest_subprocess("--trt-gpu=optional", "-Werror").parseoutcomes()
    assert (outcomes.keys(), outcomes["skipped"]) == ({"passed", "skipped"}, 2)  # Where they load.
    validator("builder-config").validate(
        json.loads((pytester.path / "builder-config.json").read_text())
    )


class TestEngineCache:
    def test_the_key(self, pytester, check):
        assert cached(check("--verbose --saveEngine=elsewhere.engine"))
        assert not cached(check("--noTF32"))
        zoo.relu("", "float[2,4]").save(pytester.path / "m.onnx")
        assert not cached(check())
        pytester.makeconftest("def pytest_trt_prepare_runtime(): pass")
        assert [cached(check()), cached(check())] == [False, True]

    def test_a_damaged_entry_is_built_again(self, check, engines):
        (plan,) = engines()
        plan.write_bytes(plan.read_bytes()[:-1] + b"?")
        assert [cached(check()), cached(check())] == [False, True]

    def test_the_size_is_bounded(self, check, engines, monkeypatch):
        monkeypatch.setenv(
            "PYTEST_TRT_CACHE_GIB", f"{engines()[0].stat().st_size * 2.5 / 2**30:.12f}"
        )
        for level in range(3):
            check(f"--builderOptimizationLevel={level}")
        assert len(engines()) == len(list(engines()[0].parent.glob("*.json"))) == 2
        assert cached(check("--builderOptimizationLevel=2"))

    def test_a_cache_that_cannot_be_written_only_costs_time(self, check, monkeypatch):
        monkeypatch.setenv("PYTEST_TRT_CACHE_DIR", "m.onnx/cache")
        assert check().status == 0

    def test_one_build_across_xdist_workers(self, pytester, check):
        pytester.makeconftest("""
            def pytest_trt_prepare_runtime(trt):
                real = trt.Builder.build_serialized_network
                def counted(*arguments):
                    with open("builds", "a") as file:
                        file.write("x")
                    return real(*arguments)
                trt.Builder.build_serialized_network = counted
        """)
        for name in "ab":
            shutil.copy("m.onnx", f"{name}.onnx")
        assert check("", "--trt-onnx=.", "--trt-update", "-n", "3", isolated=True).status == 0
        assert (pytester.path / "builds").read_text() == "x"


class TestConfiguration:
    def test_drift_is_a_warning_until_the_update(self, pytester, check):
        flags = "--noTF32 --memPoolSize=workspace:64G"  # Which RTX has by default with no GPU.
        verdict = check(flags)
        assert (verdict.status, verdict.rules()) == (
            0,
            ["builder-config-changed", "snapshot-outdated"],
        )
        assert verdict.finding("builder-config-changed")["message"].splitlines() == [
            "flags: was the default, is -TF32",
            "workspace_limit: was the default, is 68719476736",
        ]
        check(flags, "--trt-update")
        assert check(flags).rules() == []
        stored = json.loads((pytester.path / "trt-snapshots/m.json").read_text())
        assert stored["builder_config"] == {"flags": ["-TF32"], "workspace_limit": 64 << 30}

    def test_an_engine_leaves_it_unverified_and_in_place(self, pytester, check, gate):
        stored = (pytester.path / "trt-snapshots/m.json").read_text()
        stand_in(pytester.path / "m.engine", "static")
        assert "builder" in gate("--trt-engine=m.engine", replay=True).gaps["m.engine::contract"]
        gate("--trt-engine=m.engine", "--trt-update", replay=True)
        assert (pytester.path / "trt-snapshots/m.json").read_text() == stored

    def test_secrets(self, pytester, check):
        url = "ssh://root:p@ss/word@board:22?remote_exec_path=/x&token=abc"
        assert redact(f"--flag={url} next") == "--flag=ssh://***@board:22?*** next"
        assert "word" not in repr(BuildOptions(remote_auto_tuning_config=url))
        shutil.rmtree(pytester.path / "trt-snapshots")
        (pytester.path / "pytest-trt.toml").write_text('models.m.target.tensorrt = "1"')
        verdict = check(f"--remoteAutoTuningConfig={url}")
        assert verdict.errors == ["build-options-invalid"]
        assert "ss/word" not in verdict.output + json.dumps(verdict.data)


def test_a_point_that_the_graph_cannot_take_is_named(pytester, check):
    spec = zoo.FAULTY["contradictory-inside"]
    spec.save(pytester.path / "m.onnx")
    verdict = check(spec.flags, "--trt-update")
    assert (verdict.errors, verdict.ids("failed")) == (["not-ready"], ["m.onnx::build"])
    finding = verdict.finding("not-ready")
    assert "profile 0 at max: x [4, 3], z [8, 3]" in finding["message"]
    assert "conformable" in finding["log"][0]


def test_a_timing_cache_on_rtx_is_not_pretended(pytester, check):
    assert check("", "--trt-timing-cache=t.cache").rules() == ["timing-cache-ignored"]
    assert list(pytester.path.glob("t.cache*")) == []
    (pytester.path / "pytest-trt.toml").write_text('models.m.target.tensorrt = "1"')
    assert check("--timingCacheFile=t --errorOnTimingCacheMiss").errors == ["build-options-invalid"]


class TestStandIn:
    @pytest.fixture(autouse=True)
    def _target(self, pytester):
        (pytester.path / "pytest-trt.toml").write_text('models.m.target.tensorrt = "10.x"')

    def test_precision_flags_pass_with_a_finding_and_nothing_is_saved(self, pytester, check):
        verdict = check("--fp16 --int8 --calib=absent.cache --saveEngine=m.engine", "--trt-update")
        assert (verdict.status, verdict.rules()) == (
            0,
            ["precision-not-applied", "engine-not-saved"],
        )
        assert not (pytester.path / "m.engine").exists()
        stored = json.loads((pytester.path / "trt-snapshots/m.json").read_text())
        assert stored["builder_config"] == {"flags": ["+FP16", "+INT8"]}

    def test_what_it_does_not_cover(self, check):
        assert check("--fp16 --inputIOFormats=fp16:chw").errors == ["dtype-changed"]
        assert check("--fp16 --stronglyTyped").errors == ["build-options-invalid"]

    def test_tensorrt_11_has_no_such_flags(self, pytester, check):
        (pytester.path / "pytest-trt.toml").write_text('models.m.target.tensorrt = "11"')
        assert check("--fp16").errors == ["build-options-invalid"]


class TestSaving:
    def test_the_saved_file_is_the_checked_one(self, pytester, check, engines):
        (saved,) = check("", "--trt-save=out", "-n", "2", isolated=True).data["saved"]
        data = (pytester.path / "out/m.engine").read_bytes()
        assert (saved["file"], saved["sha256"]) == (
            "out/m.engine",
            hashlib.sha256(data).hexdigest(),
        )
        assert data == engines()[0].read_bytes()

    def test_a_failed_run_saves_nothing(self, pytester, check):
        zoo.relu("", "float[2,4]").save(pytester.path / "m.onnx")
        assert check("--saveEngine=m.engine").rules() == ["dimension-changed", "engine-not-saved"]
        assert not (pytester.path / "m.engine").exists()

    def test_a_place_that_does_not_do(self, check):
        assert check("--saveEngine=m.onnx").status == 4
        assert check("--onnx=other.onnx --saveEngine=other.engine").status == 4
        assert check("--saveEngine=m.onnx/m.engine").errors == ["save-failed"]
        assert check("--saveEngine=trt-snapshots").errors == ["save-failed"]

    @pytest.mark.parametrize("content", [b"the model's weights", plan_bytes("10.5.0.18")])
    def test_only_a_plan_of_the_same_product_is_replaced(self, pytester, check, content):
        (pytester.path / "precious").write_bytes(content)
        assert check("--saveEngine=precious").errors == ["save-failed"]
        assert (pytester.path / "precious").read_bytes() == content

    def test_both_places_are_written_and_rewritten(self, check):
        for _ in range(2):
            saved = check("--onnx=a/m.onnx --saveEngine=b.plan", "--trt-save=out").data["saved"]
            assert [entry["file"] for entry in saved] == ["out/m.engine", "b.plan"]


def test_a_long_build_shows_its_progress(pytester, check, monkeypatch):
    monkeypatch.setattr(client, "QUIET_SECONDS", 0.01)
    pytester.makeconftest("""
        def pytest_trt_prepare_runtime():
            from pytest_trt.runtime import progress
            progress.INTERVAL_SECONDS = 0
    """)
    output = check().output
    assert ("s: Building engine" in output, "m.onnx: still at work after" in output) == (True, True)
