"""The `build` check, and the builder's configuration in the snapshot."""

import json
import shutil

from support import zoo
from support.machine import needs_rtx
from support.replay import stand_in

from pytest_trt.facts.build import BuildOptions, redact

pytestmark = needs_rtx


class TestConfiguration:
    def test_drift_fails_until_the_update(self, pytester, check_onnx):
        flags = "--noTF32 --memPoolSize=workspace:64G"  # Which RTX has by default with no GPU.
        verdict = check_onnx(flags)
        assert (verdict.status, verdict.rules()) == (
            1,
            ["builder-config-changed", "snapshot-outdated"],
        )
        assert verdict.finding("builder-config-changed")["message"].splitlines() == [
            "flags: was the default, is -TF32",
            "workspace_limit: was the default, is 68719476736",
        ]
        check_onnx(flags, "--trt-update")
        assert check_onnx(flags).rules() == []
        stored = json.loads((pytester.path / "trt-snapshots/m.json").read_text())
        assert stored["builder_config"] == {"flags": ["-TF32"], "workspace_limit": 64 << 30}

    def test_an_engine_leaves_it_unverified_and_in_place(self, pytester, check_onnx, gate):
        stored = (pytester.path / "trt-snapshots/m.json").read_text()
        stand_in(pytester.path / "m.engine", "static")
        assert "builder" in gate("--trt-engine=m.engine", replay=True).gaps["m.engine::contract"]
        gate("--trt-engine=m.engine", "--trt-update", replay=True)
        assert (pytester.path / "trt-snapshots/m.json").read_text() == stored

    def test_secrets(self, pytester, check_onnx):
        url = "ssh://root:p@ss/word@board:22?remote_exec_path=/x&token=abc"
        assert redact(f"--flag={url} next") == "--flag=ssh://***@board:22?*** next"
        assert "word" not in repr(BuildOptions(remote_auto_tuning_config=url))
        shutil.rmtree(pytester.path / "trt-snapshots")
        (pytester.path / "pytest-trt.toml").write_text('models.m.target.tensorrt = "1"')
        verdict = check_onnx(f"--remoteAutoTuningConfig={url}")
        assert verdict.errors == ["build-options-invalid"]
        assert "ss/word" not in verdict.output + json.dumps(verdict.data)


def test_a_point_that_the_graph_cannot_take_is_named(pytester, check_onnx):
    spec = zoo.FAULTY["contradictory-inside"]
    spec.save(pytester.path / "m.onnx")
    verdict = check_onnx(spec.flags, "--trt-update")
    assert (verdict.errors, verdict.ids("failed")) == (["not-ready"], ["m.onnx::build"])
    finding = verdict.finding("not-ready")
    assert "profile 0 at max: x [4, 3], z [8, 3]" in finding["message"]
    assert "conformable" in finding["log"][0]


def test_a_timing_cache_on_rtx_is_not_pretended(pytester, check_onnx):
    assert check_onnx("", "--trt-timing-cache=t.cache").rules() == ["timing-cache-ignored"]
    assert list(pytester.path.glob("t.cache*")) == []
    (pytester.path / "pytest-trt.toml").write_text('models.m.target.tensorrt = "1"')
    assert check_onnx("--timingCacheFile=t --errorOnTimingCacheMiss").errors == [
        "build-options-invalid"
    ]
