"""What recording adds to a command that builds a 50 MB model. Needs TensorRT-RTX, and no GPU.

Our time has all that comes before the checks: asking whether there is a GPU, the supervisor, the
wrapped TensorRT, the copy of the model, and matching the build to its file.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from measure import goal, medians, run

from pytest_trt.selection.choice import select
from pytest_trt.session.command import make
from pytest_trt.settings.monorepo import Projects
from pytest_trt.settings.options import Options
from pytest_trt.settings.project import load_project

SIZE = 3550
BUILD = """
import tensorrt_rtx as trt
logger = trt.Logger()
builder = trt.Builder(logger)
network = builder.create_network()
parser = trt.OnnxParser(network, logger)
assert parser.parse_from_file("m.onnx")
open("m.engine", "wb").write(builder.build_serialized_network(network, builder.create_builder_config()))
"""


def recorded(folder):
    (folder / "m.engine").unlink(missing_ok=True)
    options, start = Options(start=folder, configured=True), time.perf_counter()
    (model,) = select(Projects(load_project(folder)), options)
    assert make(model, options, print, False).model.recorded.model
    return time.perf_counter() - start, ""


with tempfile.TemporaryDirectory() as name, tempfile.TemporaryDirectory() as cache:
    folder, os.environ["PYTEST_TRT_CACHE_DIR"] = Path(name), cache
    graph = f"g (float[1,{SIZE}] x) => (float[1,{SIZE}] y) {{ y = MatMul(x, w) }}"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> {graph}')
    weights = np.random.default_rng(0).random((SIZE, SIZE), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, folder / "m.onnx")
    (folder / "build.py").write_text(BUILD)
    table = '[models.m]\ncommand = "python build.py"\nengine = "m.engine"'
    (folder / "pytest-trt.toml").write_text(table)
    seconds = medians(
        7,
        bare=lambda: run([sys.executable, "build.py"], folder),
        recorded=lambda: recorded(folder),
    )
goal("What recording adds", seconds["recorded"] - seconds["bare"], 0.5, " s")
