"""The `build` check, and the builder's configuration in the snapshot."""

import json
import shutil

import pytest
from support import zoo
from support.branch import waiver
from support.graphs import constant
from support.machine import needs_rtx
from support.replay import stand_in

from pytest_trt.facts.build import BuildOptions, redact_value

pytestmark = needs_rtx


class TestConfiguration:
    def test_other_settings_are_reported_until_the_update(self, pytester, check_onnx):
        flags = "--noTF32 --memPoolSize=workspace:64G"  # Which RTX has by default with no GPU.
        verdict = check_onnx(flags)
        assert [(f["rule"], f["level"], f["message"]) for f in verdict.data["findings"]] == [
            ("precision-changed", "error", "flags: was the default, is -TF32"),
            (
                "builder-config-changed",
                "warning",
                f"workspace_limit: was the default, is {64 << 30}",
            ),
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
        assert redact_value(url) == "ssh://***@board:22?***"
        assert "word" not in repr(BuildOptions(remote_auto_tuning_config=url))
        shutil.rmtree(pytester.path / "trt-snapshots")
        (pytester.path / "pytest-trt.toml").write_text('models.m.target.tensorrt = "1"')
        verdict = check_onnx(f"--remoteAutoTuningConfig={url}")
        assert verdict.errors == ["trtexec-would-refuse", "build-options-invalid"]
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


class TestAFailedBuild:
    REFUSED = "--noTF32 --weightStreamingBudget=5"

    @pytest.mark.parametrize("selection", [(), ("-k", "contract")])
    def test_it_updates_no_snapshot(self, pytester, check_onnx, selection):
        before = (pytester.path / "trt-snapshots/m.json").read_bytes()
        verdict = check_onnx(self.REFUSED, "--trt-update", *selection)
        assert verdict.errors == ["trtexec-would-refuse"]
        assert verdict.data["updates"] == []
        assert (pytester.path / "trt-snapshots/m.json").read_bytes() == before

    def test_a_waived_fault_does_not_stop_the_update(self, pytester, check_onnx):
        (pytester.path / "pytest-trt.toml").write_text(waiver("trtexec-would-refuse"))
        verdict = check_onnx(self.REFUSED, "--trt-update")
        assert verdict.errors == []
        assert [update["file"] for update in verdict.data["updates"]] == ["trt-snapshots/m.json"]

    def test_the_command_writes_none_either(self, pytester, check_onnx, command):
        assert command("snapshot", "m.onnx", f"--build={self.REFUSED}", "-o", "m.json").status == 1
        assert not (pytester.path / "m.json").exists()


def reshaped(inputs, output, *shape):
    return f"({inputs}) => (float[{output}] y) {{ s = {constant(*shape)} y = Reshape(x, s) }}"


def first_rows(name, rows):
    bounds = f"a = {constant(0)} b = {constant(rows)} axis = {constant(0)}"
    typed = f'float["{name}",4]'
    return f"({typed} x) => ({typed} y) {{ {bounds} y = Slice(x, a, b, axis) }}"


@pytest.mark.parametrize("flag", ["", "--fp16"])
@pytest.mark.parametrize(
    ("graph", "shapes", "levels"),
    [
        (reshaped("float[N,4] x", "N,K", 1, -1), ["x:4x4"] * 3, ["error"]),
        (first_rows("batch_size", 2), ["x:2x4", "x:4x4", "x:8x4"], ["error"]),
        (first_rows("boxes", 2), ["x:2x4", "x:4x4", "x:8x4"], ["warning"]),
        (first_rows("?", 1), ["x:2x4", "x:4x4", "x:8x4"], []),
        (reshaped("float[N,4] x", "N,2", -1, 2), ["x:4x4"] * 3, []),
        (reshaped("float[D,D] x", "D,K", 1, -1), ["x:2x2", "x:4x4", "x:8x8"], []),
        (reshaped("float[N,4] x", "N,N", -1, 4), ["x:2x4", "x:4x4", "x:8x4"], []),
    ],
)
def test_only_a_name_that_means_the_batch_is_held_to_it(
    pytester, check_onnx, graph, shapes, levels, flag
):
    zoo.Spec(graph).save(pytester.path / "m.onnx")
    found = check_onnx(f"{zoo.shapes(*shapes)} {flag}", "-k", "build").data["findings"]
    assert [(f["rule"], f["level"]) for f in found] == [("batch-baked-in", n) for n in levels]
