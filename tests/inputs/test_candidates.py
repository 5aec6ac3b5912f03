"""What an input is follows from the graph. The inputs here have names that say nothing."""

import pytest
from support.choosing import choose, constants
from support.zoo import shapes

SCORES = "float[3,12] x"
FLOAT = "f = Cast<to = 1>(a)"
STEPS = (
    f"{constants(zero=0, one=1, last=2)} s = Shape(x) n = Gather(s, last) r = Range(zero, n, one)"
)
FRAMES = shapes("x:3x80x8", "x:3x80x20", "x:3x80x40")
NOISE, PIXELS = "noise from -2 to 2", "noise from 0 to 255"
CASES = {
    "ids": ("int64[3,12] a", "y = Gather(w, a)", "whole numbers from 0 to 499"),
    "ids with an offset": (
        "int32[3,12] a",
        f"c = Cast<to = 7>(a) {constants(k=2)} b = Add(c, k) y = Gather(w, b)",
        "whole numbers from 0 to 497",
    ),
    "ids in columns": ("int64[3] a", "y = Gather<axis = 1>(w, a)", "whole numbers from 0 to 7"),
    "ids as floats": ("float[3] a", "i = Cast<to = 7>(a) y = Gather(w, i)", "from 0 to 499"),
    "ids for two tables": (
        "int64[3] a",
        "t = Transpose(w) p = Gather(w, a) q = Gather(t, a) y = Concat<axis = 1>(p, q)",
        "whole numbers from 0 to 7",
    ),
    "a table for each column": (
        "int64[4,2] a",
        f"{constants(i=0, j=1)} t = Transpose(w) c = Gather<axis = 1>(a, i)"
        " d = Gather<axis = 1>(a, j)"
        " p = Gather(w, c) q = Gather(t, d) y = Concat<axis = 1>(p, q)",
        "columns up to [499, 7]",
    ),
    "a part of one table for each column": (
        "int64[4,3] a",
        f"{constants(k=[0, 400, 490])} b = Add(a, k) y = Gather(w, b)",
        "columns up to [399, 89, 9]",
    ),
    "labels as floats": (
        f"{SCORES}, float[3,12] a",
        f"{constants(m=-1.0, t=3.0)} e = Equal(a, m) g = Equal(a, t) s = Where(e, m, x)"
        " y = Where(g, t, s)",
        "whole numbers from -1 to 3",
    ),
    "the edges of a graph": (
        "float[N,8] x, int64[2,E] a",
        "h = Relu(x) y = Gather(h, a)",
        "indices into axis 0 of x",
        shapes("x:4x8,a:2x3", "x:9x8,a:2x30", "x:20x8,a:2x90"),
    ),
    "where to write in a cache": (
        "float[12] x, int64[3] a, float[3] v",
        "y = ScatterElements(x, a, v)",
        "distinct indices from 0 to 11",
    ),
    "lengths that pick the last element": (
        "float[3,80,T] x, int64[3] a",
        f"{constants(k=1)} i = Sub(a, k) y = Gather<axis = 2>(x, i)",
        "lengths along axis 2 of x",
        FRAMES,
    ),
    "lengths as shares": (
        "float[3,80,T] x, float[3,1,1] a",
        f"{STEPS} t = Cast<to = 1>(n) u = Cast<to = 1>(r) l = Mul(a, t) v = Less(u, l)"
        " f = Cast<to = 1>(v) y = Mul(x, f)",
        "noise from 0.25 to 1",
        FRAMES,
    ),
    "pixels less their mean": (
        "float[3,500] a",
        f"{constants(k=120.0)} s = Sub(a, k) y = MatMul(s, w)",
        "noise from 0 to 240",
    ),
    "classes": (
        "int64[3] a",
        f"{constants(d=40, v=[0.0, 1.0])} y = OneHot(a, d, v)",
        "whole numbers from 0 to 39",
    ),
    "an additive mask": (
        f"{SCORES}, int64[3,12] a",
        f"{FLOAT} {constants(one=1.0, k=-1e4)} g = Sub(one, f) h = Mul(g, k) s = Add(x, h)"
        " y = Softmax(s)",
        "a mask, with 0 for padding",
    ),
    "a mask of floats": (
        f"{SCORES}, float[3,12] a",
        f"{constants(one=1.0, k=-1e4)} g = Sub(one, a) h = Mul(g, k) s = Add(x, h) y = Softmax(s)",
        "a mask, with 0 for padding",
    ),
    "a mask that is true at padding": (
        f"{SCORES}, bool[3,12] a",
        f"{constants(k=-1e9)} s = Where(a, k, x) y = Softmax(s)",
        "a mask, with 1 for padding",
    ),
    "a mask that is compared with 0": (
        f"{SCORES}, int64[3,12] a",
        f"{constants(z=0, k=-1e9)} e = Equal(a, z) s = Where(e, k, x) y = Softmax(s)",
        "a mask, with 0 for padding",
    ),
    "a mask that multiplies": (f"{SCORES}, int64[3,12] a", f"{FLOAT} y = Mul(x, f)", "a mask"),
    "rotary positions": (
        "int64[3,12] a",
        f"{FLOAT} {constants(k=[2], q=[1.0, 0.1])} u = Unsqueeze(f, k) m = Mul(u, q) y = Sin(m)",
        "positions",
    ),
    "lengths": (
        "float[3,80,T] x, int64[3,1,1] a",
        f"{STEPS} v = Less(r, a) f = Cast<to = 1>(v) y = Mul(x, f)",
        "lengths along axis 2 of x",
        FRAMES,
    ),
    "lengths of a fixed, subsampled axis": (
        "float[3,80,8] x, int64[3,1,1] a",
        f"{constants(r=[0, 1, 2, 3], k=2, z=[0], e=[4], t=[2])} h = Div(a, k) v = Less(r, h)"
        " f = Cast<to = 1>(v) c = Slice(x, z, e, t) y = Mul(c, f)",
        "lengths along axis 2 of x",
    ),
    "a place in a sequence": (
        "float[3,80,T] x, int64[2] a",
        "y = Gather<axis = 2>(x, a)",
        "indices into axis 2 of x",
        FRAMES,
    ),
    "image sizes": (
        "float[3,3,80,2] x, int64[3,2] a",
        f"{FLOAT} {constants(k=[1, 2])} m = ReduceMean<keepdims = 0>(x, k) y = Mul(m, f)",
        "whole numbers from 40 to 70",
    ),
    "timesteps": (
        "int64[3,1] a",
        f"{FLOAT} {constants(q=[1.0, 0.1])} m = Mul(f, q) y = Cos(m)",
        "whole numbers from 1 to 999",
    ),
    "timesteps that the model scales": (
        "float[3,1] a",
        f"{constants(k=1000.0, q=[1.0, 0.1])} t = Mul(a, k) m = Mul(t, q) y = Cos(m)",
        "noise from 0 to 0.999",
    ),
    "features": ("float[3,500] a", "y = MatMul(a, w)", NOISE),
    "pixels": ("float[3,500] a", f"{constants(k=255.0)} d = Div(a, k) y = MatMul(d, w)", PIXELS),
    "pixels as bytes": ("uint8[3,500] a", f"{FLOAT} y = MatMul(f, w)", PIXELS),
    "pixels around a mean": (
        "float[3,500] a",
        f"{constants(k=127.5, one=1.0)} d = Div(a, k) s = Sub(d, one) y = MatMul(s, w)",
        PIXELS,
    ),
    "an image from 0 to 1": (
        "float[3,500] a",
        f"{constants(m=0.45, k=0.2)} s = Sub(a, m) d = Div(s, k) y = MatMul(d, w)",
        "noise from 0.05 to 0.85",
    ),
    "a quantized input": (
        "float[3,500] a",
        f"{constants(s=0.005)} z = Constant<value = int8 {{0}}>() q = QuantizeLinear(a, s, z)"
        " d = DequantizeLinear(q, s, z) y = MatMul(d, w)",
        "noise from -0.635 to 0.635",
    ),
    "a divisor": (f"{SCORES}, float[1] a", "y = Div(x, a)", "noise from 0.5 to 2"),
}


@pytest.mark.parametrize("case", CASES)
def test_what_is_chosen(tmp_path, case):
    inputs, body, words, *flags = CASES[case]
    choice = choose(tmp_path, inputs, body, *flags, weights=(500, 8))
    assert words in str(choice.values["a"])
    assert (choice.idle, choice.ignored) == ((), ())


def test_the_graph_wins_over_a_name(tmp_path):
    choice = choose(
        tmp_path, "int64[3,12] attention_mask", "y = Gather(w, attention_mask)", "", (9, 8)
    )
    assert str(choice.values["attention_mask"]) == "whole numbers from 0 to 8"


def test_ids_end_in_the_id_that_the_model_takes_for_padding(tmp_path):
    body = (
        f"{constants(pad=1, k=[2])} e = Gather(w, a) p = Equal(a, pad) u = Unsqueeze(p, k)"
        " f = Cast<to = 1>(u) y = Add(e, f)"
    )
    assert choose(tmp_path, "int64[3,12] a", body, "", (500, 8)).values["a"].padding == 1
