import pytest
from support import zoo

from pytest_trt.cli.upgrade.precisions import Typing, asked_in, lost_precision, types_in
from pytest_trt.cli.upgrade.proof import precision_rows
from pytest_trt.facts.build_settings import settings_of
from pytest_trt.trtexec import parse_flags

HALF = Typing(False, ["FP16"], {"FP32": 20})
QUANTIZED = Typing(False, ["FP16"], {"INT8": 20})


def strong(nodes, layers=None, has_half=False):
    return Typing(True, (), nodes, layers, has_half)


@pytest.mark.parametrize(
    ("today", "new", "lost"),
    [
        (HALF, strong({"FP32": 20}), "FP16"),
        (HALF, strong({"FP16": 17, "FP32": 3}), None),
        (HALF, strong({"FP16": 1, "FP32": 19}), "FP16"),
        (HALF, strong({"BF16": 20}), None),
        (HALF, strong({"FP16": 20}, layers={"FP32": 1}), None),  # One fused layer.
        (HALF, strong({"FP32": 20}, layers={"FP16": 1}), "FP16"),  # Only a cast at its edge.
        (HALF, Typing(False, ["FP16"], {"FP32": 20}, {"FP32": 2}), None),
        (HALF, Typing(False, [], {"FP32": 20}), "FP16"),
        (Typing(False, ["INT8", "FP16"], {"FP32": 20}), strong({"FP16": 20}), "INT8"),
        (QUANTIZED, strong({"INT8": 20}), "FP16"),
        (QUANTIZED, strong({"INT8": 20}, has_half=True), None),
        (Typing(False, layers={"FP16": 5, "FP32": 1}), strong({"FP32": 4}), "FP16"),
        (strong({"FP16": 1, "FP32": 19}), strong({"FP16": 1, "FP32": 19}), None),
        (Typing(False, [], {"FP32": 20}), strong({"FP32": 20}), None),
    ],
)
def test_which_precision_is_lost(today, new, lost):
    assert (lost_precision(today, new) or [None])[0] == lost


@pytest.mark.parametrize(
    ("line", "asked"),
    [
        ("--best", ["FP16", "BF16"]),
        ("--int8 --fp16 --calib=c", ["INT8", "FP16"]),
        ("--int8", ["INT8"]),
        ("--noTF32", []),
    ],
)
def test_what_flags_ask_for(line, asked):
    assert asked_in(settings_of(parse_flags(line))) == asked


def test_products_count_by_the_type_that_they_read(tmp_path):
    graph = """(float[2,8] x) => (float[2,8] y) {
        a = MatMul(x, w) h = Cast<to = 10>(a) v = Cast<to = 10>(w) b = MatMul(h, v)
        f = Cast<to = 1>(b) s = Constant<value = float {0.1}>() z = Constant<value = int8 {0}>()
        q = QuantizeLinear(f, s, z) d = DequantizeLinear(q, s, z) c = MatMul(d, w) y = Relu(c) }"""
    path = zoo.Spec(graph, weights=(8, 8)).save(tmp_path / "m.onnx")
    assert types_in(path) == {"FP32": 1, "FP16": 1, "INT8": 1}


def test_each_share_says_how_many_it_is_of():
    today = Typing(False, ["FP16"], {"FP32": 21}, {"FP32": 1, "FP16": 24})
    rows = precision_rows(today, strong({"FP16": 21}, {"FP32": 1}))
    assert [(row.subject, row.today, row.new) for row in rows] == [
        ("precision", "FP16", "FP16"),
        ("FP32 layers", "4% of 25 layers", "100% of 1 layer"),
        ("FP16 layers", "96% of 25 layers", "0% of 1 layer"),
        ("FP16 nodes", "", "100% of 21 nodes"),
    ]
