"""Small real models, as ONNX text and trtexec flags."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import onnx

from support import machine, values

# The variable that names the folder of the engines, and the timing cache, that all tests share.
ENGINES = "PYTEST_TRT_TEST_ENGINES"


@dataclass(frozen=True)
class Spec:
    graph: str
    flags: str = ""
    opset: int = 21
    weights: tuple[int, ...] | None = None  # The shape of a random initializer called w.
    seed: int = 0
    needs: str = ""  # A feature that machine.provides knows.
    weak_flags: str = ""  # What a weakly typed build needs besides.

    def save(self, path, name=""):
        text = f'<ir_version: 10, opset_import: ["": {self.opset}]> g {self.graph}'
        model = onnx.parser.parse_model(text)
        model.doc_string = name
        if self.weights:
            array = values.weights(self.weights, self.seed)
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, "w"))
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(model, str(path), format="protobuf")
        return path

    def flags_for(self, library, quick=True):
        """Return the whole line. A `quick` build does not time what another test's has timed."""
        words = [self.flags]
        if machine.provides(library, "weak typing"):
            words.append(self.weak_flags)
        if quick and machine.provides(library, "full TensorRT"):
            words.append(f"--avgTiming=1 --timingCacheFile={os.environ[ENGINES]}/timing.cache")
        return " ".join(words)

    @property
    def shared_plan(self):
        name = hashlib.sha256(repr((self, machine.installed())).encode()).hexdigest()[:16]
        return Path(os.environ[ENGINES], f"{name}.plan")

    def build(self, path):
        """Write a real plan. Another process builds it, once for all tests."""
        plan = self.shared_plan
        with plan.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not plan.exists():
                source, flags = (
                    self.save(plan.with_suffix(".onnx")),
                    self.flags_for(machine.installed()),
                )
                command = [sys.executable, "-m", "support.build_engine", source, flags, plan]
                subprocess.run(command, check=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(plan, path))


def shapes(low, opt, high):
    return f"--minShapes={low} --optShapes={opt} --maxShapes={high}"


def profiles(*flags):
    return " ".join(f"--profile={index} {text}" for index, text in enumerate(flags))


def relu(flags=None, x="float[N,3]"):
    flags = BATCH if flags is None else flags
    return Spec(f"({x} x) => ({x} y) {{ y = Relu(x) }}", flags)


def formatted(name, dtype):
    flags = f"{shapes('x:1x5x4x3', 'x:2x5x4x3', 'x:3x5x4x3')} --inputIOFormats={name}"
    graph = f"({dtype}[N,5,4,3] x, {dtype}[1,5,4,3] z) => ({dtype}[N,5,4,3] y, {dtype}[N,5,4,3] v)"
    # Each of the two outputs crosses formats, so that packing and unpacking cannot cancel out.
    return Spec(
        f"{graph} {{ y = Neg(x) v = Add(x, z) }}",
        f"{flags},chw --outputIOFormats=chw,{name}",
        weak_flags="--fp16" if dtype == "float16" else "",
    )


BATCH = shapes("x:1x3", "x:2x3", "x:4x3")
LARGE_BATCH = shapes("x:5x3", "x:8x3", "x:16x3")
SUM = "(float[N,3] x, float[N,3] z) => (float[N,3] y) { y = Add(x, z) }"
INT = "Constant<value = int64[1] {%d}>()"
FORMATS = {
    "chw2": "float16",
    "chw4": "float16",
    "hwc8": "float16",
    "chw32": "float",
    "hwc": "float",
}

HEALTHY = {
    "relu": relu(),
    "static": relu("", "float[2,3]"),
    "two-profiles": relu(profiles(BATCH, LARGE_BATCH)),
    "fixed-by-profile": relu(BATCH, "float[N,C]"),
    "fixed-profiles": relu(profiles("--optShapes=x:2x3", "--optShapes=x:4x3")),
    "empty-batch": relu(shapes("x:0x3", "x:2x3", "x:4x3")),
    "scalar": Spec("(float x, float[2] unused) => (float y) { y = Sqrt(x) }"),
    "shared-dimension": Spec(SUM, shapes("x:1x3,z:1x3", "x:3x3,z:3x3", "x:4x3,z:4x3")),
    "fixed-by-name": Spec(SUM, shapes("x:2x3,z:1x3", "x:2x3,z:2x3", "x:2x3,z:4x3")),
    "fixed-by-name-twice": Spec(
        SUM,
        profiles(
            shapes("x:2x3,z:1x3", "x:2x3,z:2x3", "x:2x3,z:4x3"),
            shapes("x:3x3,z:1x3", "x:3x3,z:3x3", "x:3x3,z:4x3"),
        ),
    ),
    "types": Spec(
        """(float16[4] h, int32[4] i, int64[4] l, bool[4] m, uint8[4] u)
        => (float16[4] oh, int32[4] oi, int64[4] ol, bool[4] om, uint8[4] ou) {
            oh = Neg(h) oi = Neg(i) ol = Neg(l) om = Not(m)
            f = Cast<to = 1>(u) d = Add(f, f) ou = Cast<to = 2>(d)
        }"""
    ),
    "bfloat16": Spec(
        "(bfloat16[4] x) => (bfloat16[4] y) { y = Add(x, x) }",
        needs="TensorRT 10",
        weak_flags="--bf16",
    ),
    "shape-tensor": Spec(
        "(float[1] x, int64[2] size) => (float[A,B] y) { y = Expand(x, size) }",
        shapes("size:1x1", "size:2x3", "size:4x5"),
    ),
    "shape-tensor-32": Spec(
        "(float[1] x, int32[2] size) => (float[A,B] y) { s = Cast<to = 7>(size) y = Expand(x, s) }",
        profiles(
            shapes("size:1x1", "size:2x3", "size:4x5"), shapes("size:5x1", "size:6x3", "size:8x5")
        ),
    ),
    "clamped": Spec(
        f"(float[N,S] x) => (float[A,B] y) {{ a = {INT % 0} e = {INT % 2} k = {INT % 1}"
        " y = Slice(x, a, e, k) }",
        shapes("x:1x4", "x:2x8", "x:4x16"),
    ),
    "detailed": Spec(
        "(float[2,256] x) => (float[2,256] y) { m = MatMul(x, w) y = Softmax(m) }",
        "--profilingVerbosity=detailed",
        weights=(256, 256),
    ),
    "embedding": Spec(
        "(int64[N] ids) => (float[N,8] y) { y = Gather(w, ids) }",
        shapes("ids:1", "ids:2", "ids:4"),
        weights=(2, 8),
    ),
    "aliased": Spec(
        "(float[2,2,8,4] cache, float[2,2,1,4] update, int32[2] at) => (float[2,2,8,4] new)"
        " { new = TensorScatter(cache, update, at) }",
        opset=24,
        needs="TensorRT-RTX",
    ),
    **{name: formatted(name, dtype) for name, dtype in FORMATS.items()},
}
DENSE = "(float[2,256] x) => (float[2,256] y) { y = MatMul(x, w) }"
FAULTY = {
    # Generated inputs are below 1, so the first logarithm is negative and the second is NaN.
    "nan": Spec("(float[N,3] x) => (float[N,3] y) { l = Log(x) y = Log(l) }", BATCH),
    "contradictory": Spec(SUM, shapes("x:1x3,z:1x3", "x:3x3,z:3x3", "x:4x3,z:8x3")),
    "contradictory-inside": Spec(
        "(float[N,3] x, float[N,3] z) => (float[1,1] y) { s = Add(x, z) y = ReduceMax(s) }",
        shapes("x:1x3,z:1x3", "x:3x3,z:3x3", "x:4x3,z:8x3"),
    ),
    "too-large": Spec(
        HEALTHY["shape-tensor"].graph,
        shapes("size:1x1", "size:2x2", "size:400000x400000"),
        needs="TensorRT-RTX",  # Full TensorRT times its layers, and so runs out of memory itself.
    ),
    "stripped": Spec(DENSE, "--stripWeights", weights=(256, 256), needs="TensorRT 10"),
}
CONVOLUTION = Spec(
    "(float[N,16,32,32] x) => (float[N,32,30,30] y) { c = Conv(x, w) y = Relu(c) }",
    shapes("x:1x16x32x32", "x:2x16x32x32", "x:4x16x32x32"),
    weights=(32, 16, 3, 3),
)
