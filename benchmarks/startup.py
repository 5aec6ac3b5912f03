"""`startup` and `host-memory` against a bare script. Needs a GPU, TensorRT-RTX and onnx.

usage: startup.py [ROUNDS]
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from measure import PYTEST, goal, run
from models import build

HERE = Path(__file__).parent.absolute()
FLAGS = "--minShapes=x:1x1024 --optShapes=x:8x1024 --maxShapes=x:32x1024"
SETTINGS = 'models.m.budget = { startup = "1000s", host-memory = "1000GB" }'
LAYERS = 12


def export(path):
    """Write dense layers with 48 MiB of weights."""
    layers = (f"m{i} = MatMul(x{i or ''}, w{i}) x{i + 1} = Tanh(m{i})" for i in range(LAYERS))
    graph = (
        f"(float[N,1024] x) => (float[N,1024] y) {{ {' '.join(layers)} y = Softmax(x{LAYERS}) }}"
    )
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> g {graph}')
    for index in range(LAYERS):
        weights = np.random.default_rng(index).standard_normal((1024, 1024), np.float32) / 32
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, f"w{index}"))
    onnx.save(model, path)


def main(folder, rounds):
    export(folder / "m.onnx")
    print(build(FLAGS, {folder / "m.onnx": folder / "m.engine"}))
    (folder / "pytest-trt.toml").write_text(SETTINGS)
    bare = [sys.executable, HERE / "bare_startup.py", "m.engine", json.dumps({"x": [8, 1024]})]
    gate = [*PYTEST, "--trt-engine=m.engine", "-k", "budget or opt", "--trt-report=report.json"]
    ours, theirs = [], []
    for _ in range(rounds):  # From the second on, the gate has stored its kernels.
        run(gate, folder, PYTEST_TRT_CACHE_DIR=str(folder / "cache"))
        figures = json.loads((folder / "report.json").read_text())["measurements"]
        ours.append([figure["value"] for figure in figures])
        theirs.append(json.loads(run(bare, folder)[1].splitlines()[-1]))
    print(figures[0]["method"])
    for index, (name, unit, scale) in enumerate((("startup", "ms", 1), ("memory", "MiB", 2**20))):
        sides = [[each[index] / scale for each in side] for side in (ours, theirs)]
        for title, values in zip(("pytest-trt", "bare"), sides, strict=True):
            print(f"{name:10}{title:12}{' '.join(f'{value:8.1f}' for value in values)} {unit}")
        ratio = statistics.median(sides[0]) / statistics.median(sides[1])
        goal(f"{name}: the distance from the bare script's", 100 * abs(ratio - 1), 15, "%")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), int(sys.argv[1]) if sys.argv[1:] else 4)
