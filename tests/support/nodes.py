"""Models that releases of TensorRT differ on."""

from support.graphs import constant
from support.zoo import Spec

SCALAR = "Constant<value = int64 {{{}}}>()".format
SQUARE = "(float[1,1,4,4] x)"
HALVED = "s = Constant<value = float[4] {1, 1, 0.5, 0.5}>()"


def ones(size):
    return f"Constant<value = float[{size}] {{{', '.join('1' * size)}}}>()"


def top(k):
    outputs = f"(float[1,{k}] y, int64[1,{k}] i)"
    return Spec(f"(float[1,6000] x) => {outputs} {{ k = {constant(k)} y, i = TopK(x, k) }}")


def same(body, opset=21):
    return Spec(f"(float[2,4] x) => (float[2,4] y) {{ {body} }}", opset=opset)


LAYER_NORM = same(f"s = {ones(4)} y = LayerNormalization(x, s)", 17)
RMS_NORM = same(f"s = {ones(4)} y = RMSNormalization(x, s)", 23)
MIXED = Spec("(float[2,4] x, float16[2,4] h) => (float[2,4] y) { y = Add(x, h) }", opset=17)
SEQUENCE = same(f"s = SequenceConstruct(x, x) i = {SCALAR(0)} y = SequenceAt(s, i)")
UINT8_SUM = Spec("(uint8[2,4] x) => (float[2,4] y) { a = Add(x, x) y = Cast<to = 1>(a) }")
CAPITALS = same('y = Einsum<equation = "IJ->IJ">(x)')

# Each is parsed by TensorRT 8.5, and computed as something else.
MISREAD = {
    "reductions with their axes as an input": same(
        f"a = {constant(1)} m = ReduceMean(x, a) y = Sub(x, m)", 18
    ),
    "Resize with antialias": Spec(
        f"""{SQUARE} => (float[1,1,2,2] y) {{
            {HALVED} y = Resize<mode = "linear", antialias = 1>(x, , s)
        }}""",
        opset=18,
    ),
    "GridSample with the modes of opset 20": Spec(
        f"""{SQUARE} => (float[1,1,1,2] y) {{
            g = Constant<value = float[1,1,2,2] {{0.1, -0.1, 0.45, 0.55}}>()
            y = GridSample<mode = "linear">(x, g)
        }}""",
        opset=20,
    ),
    "ScatterElements with a reduction": same(
        """i = Constant<value = int64[1,2] {1, 0}>() u = Constant<value = float[1,2] {3, 4}>()
        y = ScatterElements<reduction = "mul">(x, i, u)""",
        17,
    ),
    "Shape with start or end": same(
        f"""s = Shape<start = 1>(x) z = {SCALAR(0)} n = Gather(s, z) f = Cast<to = 1>(n)
        y = Mul(x, f)""",
        17,
    ),
}
