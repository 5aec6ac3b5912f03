"""The example that gates an engine on a metric from scikit-learn."""

import shutil
import sys

import onnx
import pytest
from support.plans import ROOT
from support.shell import shell

pytestmark = pytest.mark.builder


@pytest.fixture(autouse=True)
def _exported(pytester):
    pytest.importorskip("sklearn")
    shutil.copytree(ROOT / "examples/own-metric", pytester.path, dirs_exist_ok=True)
    shell(f"{sys.executable} export.py", pytester.path)


def test_with_no_gpu_its_tests_are_not_verified(gate):
    verdict = gate("--trt", "--trt-update", "--trt-gpu=optional", isolated=True)
    assert (verdict.status, verdict.data["verdict"]) == (0, "incomplete")
    assert sum("test_top_1" in check for check in verdict.gaps) == 2


@pytest.mark.gpu
def test_it_passes_and_fails_with_wrong_weights(pytester, gate):
    assert gate("--trt", "--trt-update", isolated=True).data["verdict"] == "passed"
    model = onnx.load(pytester.path / "digits.onnx")
    weights = model.graph.initializer[0]
    weights.raw_data = onnx.numpy_helper.to_array(weights)[[1, 0, *range(2, 10)]].tobytes()
    onnx.save(model, pytester.path / "digits.onnx")
    verdict = gate("--trt", isolated=True)
    assert "FAILED test_accuracy.py::test_top_1_accuracy" in verdict.output
