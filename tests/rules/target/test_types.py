import pytest
from support import machine
from support.zoo import Spec

from pytest_trt.facts.features import FeatureUse
from pytest_trt.rules.target.types import judge_types
from pytest_trt.settings.project import Target
from pytest_trt.trtexec import parse_flags

QUANTIZE, FP8, BF16 = "the operator QuantizeLinear", "the type FLOAT8E4M3FN", "the type BFLOAT16"
PIN = "--precisionConstraints=obey --layerPrecisions=*:fp16"


@pytest.mark.parametrize(
    ("feature", "flags", "target", "words"),
    [
        (QUANTIZE, "", Target("8.5"), "only if INT8 is allowed"),
        (QUANTIZE, "--best", Target("8.5"), None),
        (QUANTIZE, "", Target("10.3"), None),
        (FP8, "", Target("11.1", "8.6"), "computes in FP8"),
        (FP8, "", Target(None, "8.6"), "computes in FP8"),
        (FP8, "", Target("11.1", "8.9"), None),
        (BF16, "", Target("11.1", "7.5"), "computes in BF16"),
        (BF16, "--stronglyTyped", Target("10.3", "7.5"), "computes in BF16"),
        (BF16, "", Target("10.3", "7.5"), None),
        ("", PIN, Target("10.3"), "does not allow FP16"),
        ("", f"{PIN} --fp16", Target("10.3"), None),
        ("", f"{PIN} --useDLACore=0", Target("8.5"), None),
        ("", "--allowWeightStreaming", Target("10.3"), "only in a strongly typed"),
        ("", "--allowWeightStreaming --stronglyTyped", Target("10.3"), None),
        ("", "--allowWeightStreaming", Target("11.1"), None),
    ],
)
def test_the_builder_allows_a_type_and_the_gpu_has_it(feature, flags, target, words):
    findings = list(judge_types({feature: FeatureUse("The node n")}, parse_flags(flags), target))
    assert len(findings) == bool(words)
    assert all(words in finding.message for finding in findings)


QUANTIZED = """s = Constant<value = float {0.1}>() z = Constant<value = int8 {0}>()
    q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)"""


@pytest.mark.gpu
@pytest.mark.parametrize(("body", "flags"), [(QUANTIZED, ""), ("y = Relu(x)", PIN)])
def test_tensorrt_8_does_refuse_a_type_that_is_not_allowed(pytester, gate, body, flags):
    machine.require("TensorRT 8")
    spec = Spec(f"(float[1,4,2,2] x) => (float[1,4,2,2] y) {{ {body} }}", opset=17)
    spec.save(pytester.path / "m.onnx")
    verdict = gate("--trt-onnx=m.onnx", f"--trt-build={flags}", "-k", "build")
    assert "is not configured in the builder" in verdict.output
