"""What only full TensorRT has: weak typing, INT8, plugins, data-dependent outputs and tactics."""

import json

import numpy as np
import pytest
from support.full_models import SCALES

EVERYTHING = "batch-consistency = true\nrepeatability = true\nguard-bytes = true\nsweep = 3\n"
ANY_INT8 = 'budget.precisions = { INT8 = "100%" }'


def snapshot(repo):
    return json.loads((repo.path / "trt-snapshots/m.json").read_text())


def note(verdict, check):
    return next(c["note"] for c in verdict.data["checks"] if c["id"].endswith(f"::{check}"))


def share(verdict, precision):
    figures = verdict.data["measurements"]
    return next(figure["value"] for figure in figures if figure["metric"] == f"{precision} layers")


@pytest.fixture
def calibrated(repo):
    """Write calibration caches. One is as an editor on Windows saves it."""
    release = "".join(repo.library.version.split(".")[:2]) + "00"
    entropy, min_max = (f"TRT-{release}-{n}" for n in ("EntropyCalibration2", "MinMaxCalibration"))
    (repo.path / "entropy.cache").write_text(f"{entropy}\n{SCALES}")
    (repo.path / "min-max.cache").write_text(f"{min_max}\n{SCALES}", "utf-8-sig", newline="\r\n")
    (repo.path / "other.cache").write_text(f"{entropy}\nimages: 3c010204\n")


class TestFp16:
    def test_it_passes_every_check_at_its_own_tolerance(self, repo):
        repo.configure(f'{EVERYTHING}reference = "m.onnx"')
        verdict = repo.build("filter-fp16", "--trt-update")
        assert (verdict.data["verdict"], verdict.rules()) == ("passed", []), verdict.output
        assert "envelopes away, in FP16, from the engine's layers" in note(verdict, "reference")

    def test_dropping_the_flag_shows_in_the_snapshot_and_in_the_budget(self, repo):
        repo.configure('budget.precisions = { FP32 = "70%" }')
        verdict = repo.build("filter-fp16", "--trt-update")
        assert verdict.errors == [], verdict.output
        flags = snapshot(repo)["builder_config"]["flags"]
        assert flags == ["+FP16", "+OBEY_PRECISION_CONSTRAINTS"]
        verdict = repo.build("filter")
        assert verdict.rules() == ["builder-config-changed", "snapshot-outdated", "budget-exceeded"]
        assert share(verdict, "FP32") == 100


def test_the_inspector_covers_every_profile_of_a_dynamic_engine(repo):
    repo.require("full TensorRT")
    repo.engine("detailed-profiles")
    repo.configure('budget.precisions = { FP32 = "100%" }')
    (figure,) = repo.check("-k", "budget").data["measurements"]
    assert (figure["value"], "(2 FP32)" in figure["method"]) == (100, True)


@pytest.mark.usefixtures("calibrated")
class TestInt8:
    @pytest.mark.parametrize("model", ["filter-calibrated", "filter-min-max"])
    def test_each_kind_of_calibration_cache_is_accepted(self, repo, model):
        """Between FP32 inputs and outputs, the builder may still keep the layer in FP32."""
        repo.configure('reference = "m.onnx"')
        verdict = repo.build(model, "--trt-update")
        assert (verdict.data["verdict"], verdict.rules()) == ("passed", []), verdict.output
        assert "+INT8" in snapshot(repo)["builder_config"]["flags"]

    def test_scales_from_the_model(self, repo):
        repo.configure(f'reference = "m.onnx"\n{ANY_INT8}')
        verdict = repo.build("filter-quantized", "--trt-update")
        assert (verdict.data["verdict"], verdict.rules()) == ("passed", []), verdict.output
        assert "INT8" in note(verdict, "reference")
        assert share(verdict, "INT8") > 0

    def test_scales_from_a_cache_with_int8_inputs_and_outputs(self, repo):
        repo.configure(
            f'repeatability = true\nguard-bytes = true\nreference = "golden"\n{ANY_INT8}'
        )
        verdict = repo.build("filter-int8-io", "--trt-update")
        assert verdict.data["verdict"] == "passed", verdict.output
        assert share(verdict, "INT8") > 0
        assert [tensor["dtype"] for tensor in snapshot(repo)["tensors"]] == ["INT8", "INT8"]
        golden = np.load(repo.path / "golden/m-profile0-max.npz")["y"]
        assert (golden.dtype, golden.any()) == (np.int8, True)

    def test_best_leaves_out_what_the_release_lacks(self, repo):
        verdict = repo.build("filter-best", "--trt-update", "-k", "build or contract")
        assert snapshot(repo)["builder_config"]["flags"] == ["+BF16", "+FP16", "+INT8"]
        applied = verdict.data["models"][0]["builder_config"]["flags"]
        assert ("BF16" in applied, "INT8" in applied) == (repo.has("TensorRT 10"), True)

    @pytest.mark.parametrize(
        ("model", "remedy"),
        [("filter-without-scales", "Add --calib=FILE"), ("filter-miscalibrated", "Calibrate this")],
    )
    def test_no_scales(self, repo, model, remedy):
        verdict = repo.build(model)
        assert verdict.errors == ["build-options-invalid"]
        assert verdict.finding("build-options-invalid")["remedy"].startswith(remedy)


def test_a_detectors_unused_slots_are_no_alarm(repo):
    repo.engine("detector")
    repo.configure(f'{EVERYTHING}reference = "golden"')
    for verdict in (repo.gate("--trt-update"), repo.gate()):
        assert (verdict.data["verdict"], verdict.rules()) == ("passed", []), verdict.output
    counts = np.load(repo.path / "golden/m-profile0-max.npz")["count"]
    assert 0 < counts.max() < 8


def test_onnx_runtime_gives_what_the_nms_plugin_does(repo):
    repo.engine("detector"), repo.onnx("detector")
    repo.configure('reference = "ref.onnx"\nbatch-consistency = true')
    verdict = repo.check()
    assert (verdict.rules(), "matched in 3 cases" in note(verdict, "reference")) == ([], True)
    repo.onnx("detector-lenient")
    assert "it lacks" in repo.check().finding("reference-mismatch")["message"]


@pytest.mark.parametrize("model", ["decoder-of-centres", "decoder-of-corners"])
def test_the_nms_plugins_other_modes(repo, model):
    repo.engine(model), repo.onnx(model)
    repo.configure('reference = "ref.onnx"')
    verdict = repo.check()
    assert (verdict.rules(), list(verdict.gaps)) == ([], ["m.engine::contract"]), verdict.output


def test_non_max_suppression_may_list_its_boxes_in_another_order(repo):
    repo.engine("nms"), repo.onnx("nms")
    repo.configure('reference = "ref.onnx"')
    verdict = repo.check()
    assert (verdict.rules(), "matched in 3 cases" in note(verdict, "reference")) == ([], True)


def test_a_missing_plugin_is_named(repo):
    repo.engine("detector-without-plugin")
    verdict = repo.gate()
    assert (verdict.errors, verdict.ids("failed")) == (["plugin-missing"], ["m.engine::load"])
    assert "the plugin EfficientNMS_TRT," in verdict.finding("plugin-missing")["message"]


def test_nonzero_of_none_some_and_all_elements(repo):
    for name, values in {"0-none": [0] * 6, "1-some": [0, 1, 0, 2, 0, 0], "2-all": [1] * 6}.items():
        np.savez(repo.path / f"{name}.npz", x=np.array(values, np.float32))
    repo.configure(
        'samples = "*.npz"\nreference = "m.onnx"\nguard-bytes = true\nrepeatability = true'
    )
    verdict = repo.build("nonzero", "--trt-update")
    assert (verdict.data["verdict"], verdict.rules()) == ("passed", []), verdict.output
    assert "matched in 4 cases" in note(verdict, "reference")
    assert snapshot(repo)["tensors"][1]["shape"] == [1, -1]


def test_an_implicit_batch_plan(repo):
    repo.engine("implicit-batch")
    verdict = repo.gate()
    assert (verdict.errors, verdict.ids("failed")) == (["implicit-batch"], ["m.engine::load"])


def test_tactics_are_recorded_compared_and_replayed(repo):
    def check(mode, *arguments):
        repo.configure(f'tactics = "{mode}"')
        return repo.build("filter-tuned", "-k", "tactics", *arguments)

    assert check("compare").errors == ["baseline-missing"]
    (update,) = check("compare", "--trt-update").data["updates"]
    assert check("compare").rules() == check("replay").rules() == []

    path = repo.path / update["file"]
    record = json.loads(path.read_text())
    for tactic in record["layers"].values():
        tactic["id"] = "0xbad"  # Which the builder cannot choose.
    path.write_text(json.dumps(record))
    verdict = check("compare")
    assert (verdict.status, verdict.rules()) == (0, ["tactic-changed"])
    assert check("replay").errors == ["tactic-changed"]
