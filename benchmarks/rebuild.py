"""What a rerun of a 50 MB ONNX model spends before its checks. Needs TensorRT-RTX, and no GPU.

The `build` item starts the worker, which the checks need anyway, and finds the engine in the cache.
So it is timed as a whole, and against the same item for a model of a few bytes.
"""

import re
import tempfile
from pathlib import Path

import numpy as np
import onnx
from measure import PYTEST, goal, medians, run


def save(path, size):
    graph = f"g (float[1,{size}] x) => (float[1,{size}] y) {{ y = MatMul(x, w) }}"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> {graph}')
    weights = np.random.default_rng(0).random((size, size), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, path)


with tempfile.TemporaryDirectory() as folder:

    def build(name):
        options = (f"{name}.onnx::build", "--trt-gpu=optional", "--durations=0", "-vv")
        output = run([*PYTEST, *options], folder, PYTEST_TRT_CACHE_DIR=f"{folder}/cache")[1]
        return float(re.search(r"([\d.]+)s call", output)[1]), output

    for name, size in (("tiny", 2), ("large", 3550)):
        save(Path(folder, f"{name}.onnx"), size)
        print(f"first build of {name}: {build(name)[0]:.2f} s")
    seconds = medians(7, rerun_tiny=lambda: build("tiny"), rerun_50_mb=lambda: build("large"))
goal("rerun of 50 MB, with the worker's start", seconds["rerun_50_mb"], 0.3, " s")
goal(
    "rerun of 50 MB, beyond a tiny model's",
    seconds["rerun_50_mb"] - seconds["rerun_tiny"],
    0.3,
    " s",
)
