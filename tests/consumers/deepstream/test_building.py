"""What an nvinfer config asks of the builder."""

import pytest
from support import zoo

from pytest_trt.consumers.deepstream.consumer import DeepStream
from pytest_trt.facts.build import BuildOptions, IOFormat
from pytest_trt.facts.build_settings import settings_of
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.snapshot import Range
from pytest_trt.files.onnx_graph import read_graph

INT8 = "network-mode=1 int8-calib-file=c.table"
CUSTOM = "custom-lib-path=l.so engine-create-func-name=Make"


@pytest.fixture
def build(tmp_path):
    (tmp_path / "c.table").write_bytes(b"TRT-8503-EntropyCalibration2\r\nx: 3c010a14\r\n")
    (tmp_path / "minmax.table").write_text("TRT-8503-MinMaxCalibration\nx: 3c010a14\n")

    def of(settings, x="N,3,8,6", more=""):
        text = f"(float[{x}] x{more}) => (float[{x}] y, float[{x}] v) {{ y = Relu(x) v = Neg(x) }}"
        graph = read_graph(zoo.Spec(text).save(tmp_path / "m.onnx"))
        lines = ("[property]", "onnx-file=m.onnx", *settings.split())
        (tmp_path / "pgie.txt").write_text("\n".join(lines))
        return DeepStream(tmp_path / "pgie.txt", lambda path: path.name).build(graph)

    return of


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ("", ""),
        ("int8-calib-file=minmax.table", ""),
        ("network-mode=2", "+FP16"),
        (INT8, "+INT8"),
        ("network-mode=3 int8-calib-file=c.table", "+FP16 +INT8"),
        ("network-mode=1", "+FP16"),
        ("network-mode=3 int8-calib-file=absent", "+FP16"),
        ("enable-dla=1", "+FP16 +GPU_FALLBACK"),
        (f"enable-dla=1 {INT8}", "+GPU_FALLBACK +INT8"),
        ("enable-dla=1 use-dla-core=-1", ""),
        ("network-mode=2 strongly-typed=1", ""),
        (f"network-mode=2 strongly-typed=1 {CUSTOM}", "+FP16"),
    ],
)
def test_flags(build, settings, flags):
    stored = settings_of(build(settings).options)
    assert " ".join(stored.get("flags", ())) == flags
    assert ("int8_scales" in stored) == ("INT8" in flags)


@pytest.mark.parametrize(
    ("settings", "x", "low", "high"),
    [
        ("", "N,3,8,6", (1, 3, 8, 6), (1, 3, 8, 6)),
        ("batch-size=4", "N,3,8,6", (1, 3, 8, 6), (4, 3, 8, 6)),
        ("batch-size=4 enable-dla=1", "N,3,8,6", (4, 3, 8, 6), (4, 3, 8, 6)),
        ("batch-size=4 infer-dims=3;8;6", "N,3,H,W", (1, 3, 8, 6), (4, 3, 8, 6)),
        ("infer-dims=3;8;6 network-input-order=1", "N,H,W,3", (1, 8, 6, 3), (1, 8, 6, 3)),
        ("batch-size=2 infer-dims=3;8;6", "2,3,H,W", (2, 3, 8, 6), (2, 3, 8, 6)),
    ],
)
def test_the_profile(build, settings, x, low, high):
    assert build(settings, x).options.profiles == ({"x": Range(low, high, high)},)


def test_every_input_gets_the_batch(build):
    (profile,) = build("batch-size=4", more=", float[M,2] z").options.profiles
    assert profile["z"] == Range((1, 2), (4, 2), (4, 2))


def test_keys_that_nvinfer_does_not_pass_on(build):
    idle = "workspace-size=64 dynamic-properties=optimization_level=5"
    assert build(idle, "1,3,8,6").options == BuildOptions()
    assert build("force-implicit-batch-dim=1 network-mode=2", "1,3,8,6").options == BuildOptions()


def test_outputs_and_layers(build):
    options = build(
        "output-io-formats=v:fp16:chw2;v:fp32:chw; layer-device-precision=a:b:fp16:gpu;*:int8:gpu"
    ).options
    assert options.output_formats == (IOFormat(None, ("LINEAR",)), IOFormat("HALF", ("CHW2",)))
    assert settings_of(options) == {"layer_precisions": ("a:b:HALF",)}


def test_a_tao_model_is_built_in_its_place(build):
    assert build("tlt-encoded-model=m.etlt") is None


@pytest.mark.parametrize(
    ("settings", "x", "more", "remedy"),
    [
        ("", "N,3,H,W", "", "Write infer-dims=3;H;W"),
        ("infer-dims=3;8;6", "N,3,9,W", "", "Write infer-dims=3;9;W"),
        ("infer-dims=3;8;6", "N,H,W,3", "", "Write network-input-order=1"),
        ("", "N,3,8,6", ", float[N,K] z", "only a dynamic batch"),
        ("force-implicit-batch-dim=1", "N,3,8,6", "", "Write force-implicit-batch-dim=0"),
        ("output-io-formats=w:fp16:chw", "N,3,8,6", "", "Correct output-io-formats"),
        (f"{INT8} strongly-typed=1", "N,3,8,6", "", "Write strongly-typed=0"),
        ("network-mode=1 int8-calib-file=minmax.table", "N,3,8,6", "", "EntropyCalibration2"),
    ],
)
def test_what_nvinfer_cannot_build(build, settings, x, more, remedy):
    with pytest.raises(Blocked) as raised:
        build(settings, x, more)
    assert raised.value.finding.rule == "deepstream-cannot-build"
    assert remedy in raised.value.finding.remedy


@pytest.mark.parametrize(
    "setting",
    ["network-mode=4", "network-mode=fp16", "output-io-formats=y", "layer-device-precision=a:b:c"],
)
def test_values_that_nvinfer_refuses(build, setting):
    with pytest.raises(Blocked) as raised:
        build(setting)
    assert raised.value.finding.rule == "consumer-config-invalid"
    assert raised.value.finding.line == 3


def test_what_is_left_open(build):
    (device,) = build("enable-dla=1 layer-device-precision=a:fp16:gpu;b:fp16:dla").judge()
    assert device.reason.endswith("gives to a")
    (smaller,) = build("batch-size=4", "4,3,8,6").judge()
    assert smaller.reason.startswith("batches below 4")
    (ignored,) = build("force-implicit-batch-dim=1 network-mode=2", "1,3,8,6").judge()
    assert ignored.level == "warning"
