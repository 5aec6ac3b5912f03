"""Reading and comparing tactics, on other people's real files."""

import json

import pytest
from msgspec.structs import replace
from support.plans import public
from support.verdicts import validator

from pytest_trt import Tactic, TacticRecord, TacticsError, compare_tactics, read_tactics
from pytest_trt.files.tactics import write_tactics

GEMM = "sm80_xmma_gemm_f32f32_tf32f32_f32_nn_n_tilesize32x32x64_stage3_warpsize2x1x2_tensor16x8x8"


@pytest.mark.parametrize(
    ("name", "method", "layer", "fields"),
    [
        (
            "layer-info/trt10.16-h100-mnist.json",
            "inspector",
            "node_conv2d + node_relu",
            {"id": "0x5b8bf1b8028629d9"},
        ),
        (
            "layer-info/trt8-a100-resnet-fp16.json",
            "inspector",
            "Reformatting CopyNode for Input Tensor 0 to Conv_0 + Relu_1",
            {"id": "0x0"},
        ),
        ("layer-info/trt8.6-names-only.json", "inspector", "MatMul-12", {"is_known": False}),
        (
            "tactics/polygraphy-replay-trt8.6.json",
            "selector",
            "A-N-0-Conv + A-N-1-Relu",
            {
                "id": hex(2**64 - 7428355835493435592),
                "implementation": 2147483657,
                "formats": ("HALF 784x1x28x1", "HALF 12544x1x448x16"),
            },
        ),
        (
            "tactics/editable-cache-sample-excerpt.log",
            "timing-cache",
            "matMul1",
            {"id": "0x665ded9abbf88", "kernel": GEMM, "key": "0x1814870c44ff0f8574df6e3dda04cbd7"},
        ),
    ],
)
def test_real_files(tmp_path, name, method, layer, fields):
    record, path = read_tactics(public(name)), tmp_path / "t"
    assert record.method == method
    assert {field: getattr(record.layers[layer], field) for field in fields} == fields
    path.write_bytes(public(name).read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_tactics(path) == record
    write_tactics(path, record)
    assert read_tactics(path) == record
    validator("tactics").validate(json.loads(path.read_text()))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[1]",
        '{"Layers": 3}',
        '{"format_version": 2}',
        '{"format_version": 1, "method": "selector", "layers": {"a": {"id": "x"}}}',
    ],
)
def test_nonsense(tmp_path, text):
    (tmp_path / "t.json").write_text(text)
    with pytest.raises(TacticsError, match=r"t\.json is not a record of tactics"):
        read_tactics(tmp_path / "t.json")


def test_comparison():
    old = TacticRecord.of(
        "selector", [("a", Tactic("0x1")), ("a", Tactic("0x2")), ("b", Tactic("0x3"))]
    )
    vague = replace(old, layers=old.layers | {"b": Tactic(), "a": Tactic("0x1", "named")})
    assert compare_tactics(old, vague) == []
    nameless = TacticRecord.of("inspector", [("a", Tactic())])
    assert [finding.rule for finding in compare_tactics(nameless, nameless)] == ["unsupported"]
    new = TacticRecord.of(
        "selector", [("a", Tactic("0x1")), ("a", Tactic("0x9")), ("c", Tactic("0x3"))]
    )
    (finding,) = compare_tactics(old, new)
    assert finding.message.splitlines()[1:] == ["'a #2': was 0x2, is 0x9", "b is gone", "c is new"]


def test_a_log_without_keys(tmp_path):
    for text in ("Autotuning op matMul1:\n", "[V] [TRT] Tactic: 0x1 Time: 0.01\n"):
        (tmp_path / "build.log").write_text(text)
        with pytest.raises(TacticsError, match="EDITABLE_TIMING_CACHE"):
            read_tactics(tmp_path / "build.log")
