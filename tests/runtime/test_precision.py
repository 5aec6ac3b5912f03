"""Weakly typed builds in FP16 and INT8, which only full TensorRT has."""

import json

import numpy as np
import pytest
from support.full_models import SCALES
from support.verdicts import note

EVERY_CHECK = "batch-consistency = true\nrepeatability = true\nguard-bytes = true\nsweep = 3\n"
ANY_INT8 = 'budget.precisions = { INT8 = "100%" }'


def snapshot(repo):
    return json.loads((repo.path / "trt-snapshots/m.json").read_text())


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
        repo.configure(f'{EVERY_CHECK}reference = "m.onnx"')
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
        assert verdict.rules() == ["precision-changed", "budget-exceeded"]
        assert share(verdict, "FP32") == 100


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
