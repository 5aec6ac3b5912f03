"""Why a refit has failed."""

from pytest_trt.runtime.refit import explain


def test_why_a_refit_has_failed():
    wanted = ["fc.weight", "fc.bias", "head", "tmp_weight_0"]
    assert explain("w.onnx", wanted, {"model.fc.weight", "fc.bias"}, computes=True).split("\n") == [
        "w.onnx lacks 2 weights of the plan's 4.",
        "fc.weight is missing. Is it model.fc.weight, which the plan does not have?",
        "head is missing.",
    ]
    assert "types or shapes" in explain("w.onnx", wanted, wanted[:3], computes=True)
    assert "tmp_weight_0 is missing" in explain("w.onnx", wanted, wanted[:3], computes=False)
