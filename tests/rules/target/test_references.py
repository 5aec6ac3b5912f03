"""What the flags name: a calibration cache, and layers."""

import onnx
import pytest
from support.machine import needs_rtx

from pytest_trt import BuildOptions
from pytest_trt.files.onnx_graph import read_graph
from pytest_trt.rules.target.references import judge_attentions, judge_calibration, judge_pins
from pytest_trt.trtexec import parse_flags

HEADER = "TRT-100300-EntropyCalibration2"
MODEL = """
<ir_version: 8, opset_import: ["": 17]>
m (float[N,4] x, bool flag) => (float[N,4] y) <float[4,4] w = {%s}> {
    two = Constant<value = float {2}>()
    ["/enc/LayerNorm/Mul"] scaled = Mul(x, two)
    ["/head/Gemm"] product = Gemm(scaled, w)
    size = Shape(product)
    shaped = Reshape(product, size)
    ["branch"] y = If(flag) <
        then_branch = a () => (float[N,4] up) { ["inner"] up = Softmax(shaped) },
        else_branch = b () => (float[N,4] down) { down = Neg(shaped) }>
}"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("references") / "m.onnx"
    onnx.save(onnx.parser.parse_model(MODEL % ",".join("1" * 16)), path)
    return path


def pinned(path, *keys, version=None):
    pins, obey = dict.fromkeys(keys, "FLOAT"), {"OBEY_PRECISION_CONSTRAINTS": True}
    options = BuildOptions(flags=obey, layer_precisions=pins)
    return list(judge_pins(options, read_graph(path), version))


@needs_rtx
def test_every_layer_that_a_real_parser_makes_can_be_named(path):
    import tensorrt_rtx as trt

    from pytest_trt.facts.requests import Setup
    from pytest_trt.runtime import host

    started, _ = host.start(Setup((trt.__name__,), to_build=True), lambda trt: None)
    builder = started.create_builder()
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, started.log.logger)
    assert parser.parse_from_file(str(path))
    layers = [network.get_layer(index).name for index in range(network.num_layers)]
    assert len(layers) > 12
    assert pinned(path, *layers) == []


@pytest.mark.parametrize(
    "key",
    [
        "*",
        "/enc/*",
        "*/Gemm",
        "/head/Gemm_*",
        "*Gemm_3",
        "*[Shuffle]",
        "inner_AttentionInput",
        "ONNX*",
        "*_castHelper",
    ],
)
def test_a_pattern_that_may_fit_passes(path, key):
    assert pinned(path, key) == []


@pytest.mark.parametrize(
    ("key", "version", "hint"),
    [
        ("/head/gemm", None, "Did you mean /head/Gemm?"),
        ("/head/Gemm2", None, "Did you mean /head/Gemm?"),
        ("product", None, "That is a tensor. Its node is /head/Gemm."),
        ("/decoder/*", None, "No node's name fits"),
        ("*Softmax", None, "No node's name fits"),
        ("*/Reshape", None, "No node's name fits"),
        ("*LayerNorm*", None, "only the first *"),
        ("/enc/*", (8, 6), "trtexec 8.6 takes * only as a whole name"),
    ],
)
def test_a_name_that_fits_no_layer_fails(path, key, version, hint):
    (finding,) = pinned(path, "inner", key, version=version)
    assert key in finding.message
    assert hint in finding.remedy


def test_an_attention_is_named_after_its_node(tmp_path):
    text = '<ir_version: 10, opset_import: ["": 23]> m (float x) => (float y) '
    onnx.save(onnx.parser.parse_model(text + "{ y = Attention(x, x, x) }"), tmp_path / "m.onnx")
    (finding,) = judge_attentions(["node_of_y", "y", "other*"], read_graph(tmp_path / "m.onnx"))
    assert finding.message.endswith("names y. The model's attentions are: node_of_y.")


def test_a_function_may_hold_any_name(tmp_path):
    text = '<ir_version: 8, opset_import: ["": 17, "own": 1]> m (float x) => (float y) '
    onnx.save(onnx.parser.parse_model(text + "{ y = own.Block(x) }"), tmp_path / "m.onnx")
    assert pinned(tmp_path / "m.onnx", "inside") == []


@pytest.mark.parametrize("more", ["", "--precisionConstraints=none", "--useDLACore=0"])
def test_pins_need_constraints(path, more):
    options = parse_flags(f"--layerOutputTypes=inner:fp32 {more}")
    (finding,) = judge_pins(options, read_graph(path), None)
    assert finding.message == "Without --precisionConstraints, trtexec ignores --layerOutputTypes."


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "which is not there"),
        ("", "is not an INT8 calibration cache"),
        ("version https://git-lfs.github.com/spec/v1\n", "is not an INT8 calibration cache"),
        (f"{HEADER}\n", "names none of the model's tensors"),
        (f"{HEADER}\nimages: 3c010204\n", "It has scales for images, and the model takes x, flag."),
    ],
)
def test_a_calibration_cache_that_gives_no_scale_fails(path, tmp_path, content, problem):
    if content is not None:
        (tmp_path / "c").write_text(content)
    (finding,) = judge_calibration(tmp_path / "c", read_graph(path))
    assert problem in finding.message


def test_a_calibration_cache_from_windows_passes(path, tmp_path):
    (tmp_path / "c").write_text(f"{HEADER}\nproduct: 3c010204\n", "utf-8-sig", newline="\r\n")
    assert list(judge_calibration(tmp_path / "c", read_graph(path))) == []
