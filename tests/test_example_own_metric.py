"""The example that gates an engine on a metric from scikit-learn."""

import shutil
import sys

import onnx
import pytest
from support.plans import ROOT
from support.shell import shell
from support.verdicts import note

pytestmark = pytest.mark.builder


@pytest.fixture(autouse=True)
def _exported(pytester):
    pytest.importorskip("sklearn")
    shutil.copytree(ROOT / "examples/own-metric", pytester.path, dirs_exist_ok=True)
    shell(f"{sys.executable} export.py", pytester.path)


def swap_two_classes(folder):
    """Keep the model as the reference, and spoil the one that is built."""
    shutil.copy(folder / "digits.onnx", folder / "old.onnx")
    with (folder / "pytest-trt.toml").open("a") as settings:
        settings.write('reference = "old.onnx"\n')
    model = onnx.load(folder / "digits.onnx")
    weights = model.graph.initializer[0]
    weights.raw_data = onnx.numpy_helper.to_array(weights)[[1, 0, *range(2, 10)]].tobytes()
    onnx.save(model, folder / "digits.onnx")


def test_with_no_gpu_it_is_not_verified_and_wrong_weights_fail(pytester, gate):
    verdict = gate("--trt", "--trt-update", "--trt-gpu=optional", isolated=True)
    assert verdict.data["verdict"] == "incomplete"
    assert "digits.onnx::dataset" in verdict.gaps
    swap_two_classes(pytester.path)
    verdict = gate("--trt", "--trt-gpu=optional", "-k", "dataset", isolated=True)
    assert verdict.errors == ["accuracy-dropped"]


@pytest.mark.gpu
def test_it_passes_and_fails_with_wrong_weights(pytester, gate):
    verdict = gate("--trt", "--trt-update", isolated=True)
    assert verdict.data["verdict"] == "passed"
    assert "on 797 samples: a drop of at most" in note(verdict, "dataset")
    swap_two_classes(pytester.path)
    assert gate("--trt", "-k", "dataset", isolated=True).errors == ["accuracy-dropped"]
