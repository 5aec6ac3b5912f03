"""What a model asks of a parser, and the verdict of each release on that."""

import importlib.util

import onnx
import pytest
from support.graphs import DETECTORS, constant
from support.machine import needs_rtx
from support.nodes import (
    CAPITALS,
    LAYER_NORM,
    MISREAD,
    MIXED,
    RMS_NORM,
    SCALAR,
    SEQUENCE,
    UINT8_SUM,
    ones,
    same,
    top,
)
from support.zoo import Spec

from pytest_trt.catalog import asked_for
from pytest_trt.graph.features import list_features
from pytest_trt.rules.target.nodes import judge_nodes
from pytest_trt.trtexec import parse_flags

HAS_RTX = importlib.util.find_spec("tensorrt_rtx") is not None


@pytest.fixture
def judge(tmp_path):
    def run(model, release, *, parser=HAS_RTX, strong=False, **keywords):
        path = tmp_path / "m.onnx"
        model.save(path) if isinstance(model, Spec) else onnx.save(model, path)
        options = parse_flags(getattr(model, "flags", ""))
        features = list_features(path, options, with_parser=parser)
        version = release and asked_for(release)
        return judge_nodes(features, version, strongly_typed=strong, **keywords)

    return run


def beside_an_nms(body, signature="", opset=21):
    nms = "n = BatchedNMSDynamic_TRT(x)"
    outputs = "(float[2,4] y, int32[2,1] n)"
    return Spec(f"(float[2,4] x{signature}) => {outputs} {{ {nms} {body} }}", opset=opset)


@pytest.mark.parametrize(
    ("spec", "lacking", "first"),
    [
        (LAYER_NORM, "8.5", "8.6"),
        (RMS_NORM, "10.14", "10.15"),
        (same("y = Gelu(x)"), "8.6", "10.0"),
        (same(f"k = {SCALAR(2)} y = Pow(x, k)"), "10.7", "10.8"),
        (Spec("(int32[2,4] x) => (int64[2,1] y) { y = ArgMax<axis = 1>(x) }"), "8.5", "8.6"),
        (Spec("(bfloat16[2] x) => (bfloat16[2] y) { y = Neg(x) }"), "8.6", "10.0"),
        (Spec("(float[1,1,3,3] x) => (float[1,1,3,3] y) { y = Trilu(x) }"), "8.5", "8.6"),
        (
            same(f"a = {constant(0)} b = Identity(a) u = Unsqueeze(x, b) y = Squeeze(u, a)"),
            "10.1",
            "10.7",
        ),
    ],
)
def test_the_first_release_that_has_it_is_named(judge, spec, lacking, first):
    (finding,) = judge(spec, lacking)
    assert finding.rule == "target-lacks-feature"
    assert f"The first release with it is {first}." in finding.message
    assert judge(spec, first) == []
    assert judge(spec, None) == []


def test_many_nodes_of_one_kind_are_one_finding(judge):
    (finding,) = judge(same("a = Gelu(x) b = Gelu(a) y = Gelu(b)"), "8.6")
    assert finding.message.splitlines() == [
        "TensorRT 8.6 does not take the operator Gelu.",
        "The node a (Gelu) uses that, and so do 2 other nodes. The first release with it is 10.0.",
    ]


@pytest.mark.parametrize("parser", {HAS_RTX, False})
@pytest.mark.parametrize("release", [None, "10.3", "11.1"])
@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (top(5000), "TopK with K above 3840"),
        (SEQUENCE, "the operator SequenceConstruct"),
        (MISREAD["Resize with antialias"], "Resize with antialias"),
        (UINT8_SUM, "computing in UINT8"),
        (Spec("(float[2] x) => (float[K] y) { y = Unique(x) }"), "the operator Unique"),
        (Spec("(int16[2] x) => (int16[2] y) { y = Identity(x) }"), "the type INT16"),
    ],
)
def test_what_no_release_builds(judge, spec, words, release, parser):
    findings = judge(spec, release, parser=parser)
    assert words in findings[0].message
    assert all("No release up to 11.1 has it" in finding.message for finding in findings)


def test_a_form_of_an_operator_that_the_release_lacks_is_one_finding(judge):
    spec = Spec(
        f"""(float[1,4,2] x) => (float[1,4,2] y) {{
            s = {ones(4)} y = GroupNormalization<num_groups = 2>(x, s, s)
        }}"""
    )
    (finding,) = judge(spec, "8.5")
    assert "The first release with it is 10.9." in finding.message


def test_the_largest_k_passes(judge):
    assert judge(top(3840), "8.5") == []


@pytest.mark.parametrize("feature", MISREAD)
def test_what_a_parser_ignores_is_an_error(judge, feature):
    (finding,) = judge(MISREAD[feature], "8.5")
    assert (finding.rule, finding.level) == ("target-computes-wrongly", "error")
    assert feature in finding.message


@pytest.mark.parametrize("axes", [(0, 1), ()])
def test_a_reduction_of_every_axis_is_right_on_tensorrt_8(judge, axes):
    assert judge(same(f"a = {constant(*axes)} m = ReduceMean(x, a) y = Sub(x, m)"), "8.5") == []


@pytest.mark.parametrize(
    ("release", "strong", "passes"),
    [
        ("8.5", False, True),
        ("10.16", False, True),
        (None, False, True),
        ("10.16", True, False),
        (None, True, False),
        ("11.0", False, False),
    ],
)
def test_only_weak_typing_mixes_float_types(judge, release, strong, passes):
    assert len(judge(MIXED, release, strong=strong)) == (not passes)


def test_only_tensorrt_8_mixes_integer_types(judge):
    spec = Spec("(int32[2] x, int64[2] z) => (int64[2] y) { y = Add(z, x) }")
    assert judge(spec, "8.6") == []
    assert "mix INT32 and INT64" in judge(spec, "10.3")[0].message


def test_all_blockers_are_listed_at_once(judge):
    spec = beside_an_nms("y = Add(x, h)", ", float16[2,4] h")
    mixed, plugin = judge(spec, "11.1")
    assert "nodes that mix float types" in mixed.message
    assert "does not come with the plugin BatchedNMSDynamic_TRT" in plugin.message
    assert "The last release with it is 10.16." in plugin.message
    assert judge(spec, "10.16") == []


def test_the_users_own_plugin_stands_for_an_operator_or_a_stock_plugin(judge):
    spec = beside_an_nms("y = Expm1(x)")
    assert len(judge(spec, "11.1")) == 2
    assert judge(spec, "11.1", is_supplied=lambda name: True) == []


def test_a_release_after_the_tables_has_what_its_notes_add(judge):
    spec = Spec("(float[1,8,1] x) => (float[1,8,2] y) { y = DFT(x) }", opset=17)
    assert "The first release with it is 11.2." in judge(spec, "11.1")[0].message
    assert judge(spec, "11.4") == []


@pytest.mark.parametrize("name", DETECTORS)
def test_the_layers_that_rtx_lacks_pass(judge, name):
    assert judge(DETECTORS[name], "10.3") == []


BRANCHES = """y = If(c) <
    then_branch = a () => (float[2,4] t) { t = Relu(x) },
    else_branch = b () => (float[2,4] e) { e = Gelu(x) }
>"""


def test_both_branches_count_unless_the_condition_is_stored(judge):
    (finding,) = judge(Spec(f"(float[2,4] x, bool c) => (float[2,4] y) {{ {BRANCHES} }}"), "8.6")
    assert "The node e (Gelu) uses that. " in finding.message
    assert judge(same(f"c = Constant<value = bool {{1}}>() {BRANCHES}"), "8.6") == []


def test_a_local_function_needs_tensorrt_10_and_is_looked_into(judge):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 23, "own": 1]>
        g (float[2,4] x, float[4] s) => (float[2,4] y) { y = own.Block(x, s) }
        <domain: "own", opset_import: ["": 23]>
        Block (a, b) => (c) { c = RMSNormalization(a, b) }
    """)
    assert "local functions" in judge(model, "8.6")[-1].message
    assert "RMSNormalization" in judge(model, "10.3")[0].message
    assert judge(model, "10.15") == []


@needs_rtx
class TestTheParser:
    def test_it_judges_what_the_tables_lack(self, judge):
        assert judge(CAPITALS, "10.3", parser=False) == []
        (finding,) = judge(CAPITALS, "10.3")
        assert finding.message.startswith("The node y (Einsum) is refused")
        assert "Invalid character" in finding.log[0]

    def test_it_goes_on_after_a_plugin_a_mix_of_types_and_a_refusal(self, judge):
        body = 'a = Add(x, h) b = Einsum<equation = "IJ->IJ">(a) y = MatMul(b, b)'
        findings = judge(beside_an_nms(body, ", float16[2,4] h"), "10.3")
        nodes = [finding.message.partition(" is refused")[0] for finding in findings]
        assert nodes == ["The node b (Einsum)", "The node y (MatMul)"]

    def test_a_uint8_output_stays_one_when_a_node_is_cut_out(self, judge):
        graph = (
            "(float[2,4] x) => (uint8[2,4] y, int64[2,K] n) { n = NonZero(x) y = Cast<to = 2>(x) }"
        )
        assert judge(Spec(graph), "10.3") == []

    def test_it_reads_external_weights_after_a_cut(self, tmp_path):
        body = 'n = NonZero(x) m = MatMul(x, w) y = Einsum<equation = "IJ->IJ">(m)'
        spec = Spec(
            f"(float[2,64] x) => (float[2,64] y, int64[2,K] n) {{ {body} }}", weights=(64, 64)
        )
        path = spec.save(tmp_path / "m.onnx")
        onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
        (refusal,) = list_features(path, parse_flags(""), with_parser=True).refusals
        assert refusal.node == "The node y (Einsum)"
