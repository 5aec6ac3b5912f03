"""Our ONNX form of `EfficientNMS_TRT`, held to the real plugin."""

import pytest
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
