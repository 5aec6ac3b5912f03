"""Our ONNX form of `EfficientNMS_TRT`, held to the real plugin."""

import numpy as np
import pytest
from support import values
from support.verdicts import note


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


def test_attributes_as_lists_and_a_threshold_so_low_that_the_plugin_fills_its_table(repo):
    repo.engine("detector-with-lists"), repo.onnx("detector-with-lists")
    corners, scores = abs(values.normal((2, 20, 2))) * 9, np.zeros((2, 20, 3, 1), "f")
    scores[0, :3, 1, 0], scores[1, 7, 0] = (0.9, 0.5, 0.002), 0.3
    np.savez(repo.path / "few.npz", boxes=np.dstack((corners, corners + 2)), scores=scores)
    repo.configure('reference = "ref.onnx"\nsamples = "few.npz"')
    verdict = repo.check()
    assert (verdict.rules(), list(verdict.gaps)) == ([], ["m.engine::contract"]), verdict.output
    model = repo.onnx("detector-with-lists")
    model.write_bytes(
        model.read_bytes().replace(np.float32(0.001).tobytes(), np.float32(0.01).tobytes())
    )
    assert "1 more" in repo.check().finding("reference-mismatch")["message"]
