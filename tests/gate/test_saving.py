"""Saving built engines."""

import hashlib

import pytest
from support import zoo
from support.machine import needs_rtx
from support.plans import plan_bytes

pytestmark = needs_rtx


class TestSaving:
    def test_the_saved_file_is_the_checked_one(self, pytester, check_onnx, cached_engines):
        (saved,) = check_onnx("", "--trt-save=out", "-n", "2", isolated=True).data["saved"]
        data = (pytester.path / "out/m.engine").read_bytes()
        assert (saved["file"], saved["sha256"]) == (
            "out/m.engine",
            hashlib.sha256(data).hexdigest(),
        )
        assert data == cached_engines()[0].read_bytes()

    def test_a_failed_run_saves_nothing(self, pytester, check_onnx):
        zoo.relu("", "float[2,4]").save(pytester.path / "m.onnx")
        assert check_onnx("--saveEngine=m.engine").rules() == [
            "dimension-changed",
            "engine-not-saved",
        ]
        assert not (pytester.path / "m.engine").exists()

    def test_a_place_that_does_not_do(self, check_onnx):
        assert check_onnx("--saveEngine=m.onnx").status == 4
        assert check_onnx("--onnx=other.onnx --saveEngine=other.engine").status == 4
        assert check_onnx("--saveEngine=m.onnx/m.engine").errors == ["save-failed"]
        assert check_onnx("--saveEngine=trt-snapshots").errors == ["save-failed"]

    @pytest.mark.parametrize("content", [b"the model's weights", plan_bytes("10.5.0.18")])
    def test_only_a_plan_of_the_same_product_is_replaced(self, pytester, check_onnx, content):
        (pytester.path / "precious").write_bytes(content)
        assert check_onnx("--saveEngine=precious").errors == ["save-failed"]
        assert (pytester.path / "precious").read_bytes() == content

    def test_both_places_are_written_and_rewritten(self, check_onnx):
        for _ in range(2):
            saved = check_onnx("--onnx=a/m.onnx --saveEngine=b.plan", "--trt-save=out").data[
                "saved"
            ]
            assert [entry["file"] for entry in saved] == ["out/m.engine", "b.plan"]
