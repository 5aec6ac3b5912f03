"""Many engines, and a very large one. Needs a GPU, TensorRT-RTX and pytest-xdist.

usage: fleet.py FOLDER [cold] [small] [large]
"""

import itertools
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from measure import PYTEST, goal, medians, peak_mib, read, run
from models import build, exported, flags

HERE = Path(__file__).parent.absolute()
JOBS = 8
XDIST = [*(word for word in PYTEST if word != "-pno:xdist"), "-n", JOBS]
EMPTY_TESTS = """
import pytest

@pytest.mark.parametrize("index", range(200 * 6))
def test_empty(index): pass
"""
BARE = """
import mmap, sys, tensorrt_rtx as trt
from cuda.bindings import driver
driver.cuInit(0)
driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
runtime, file = trt.Runtime(trt.Logger()), open(sys.argv[1], "rb")
engine = runtime.deserialize_cuda_engine(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
context = engine.create_execution_context()
for name in engine:
    context.set_tensor_address(name, int(driver.cuMemAlloc(1 << 20)[1]))
assert context.execute_async_v3(0) and not int(driver.cuCtxSynchronize()[0])
"""


def caches(root):
    """Return the variables that put our cache, and the driver's of compiled code, into a folder."""
    return {"PYTEST_TRT_CACHE_DIR": f"{root}/ours", "CUDA_CACHE_PATH": f"{root}/driver"}


def save(path, graph, weights, **keywords):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights)
    onnx.save(model, path, **keywords)
    return path


def cold(models, folder):
    """Time 16 ResNet-50s with no cache. Their image sizes differ, and so do their kernels."""
    source = exported(models, "resnet50")

    def variant(side):
        model, plan = onnx.load(source), folder / f"{side}.engine"
        for axis in model.graph.input[0].type.tensor_type.shape.dim[2:]:
            axis.dim_value = side
        onnx.save(model, path := plan.with_suffix(".onnx"))
        build(flags("resnet50").replace("224", str(side)), {path: plan})
        return plan

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        plans = list(pool.map(variant, range(160, 288, 8)))
    empty, start = caches(folder / "bare"), time.perf_counter()
    with ThreadPoolExecutor(JOBS) as pool:
        list(pool.map(lambda plan: run([sys.executable, HERE / "bare.py", plan], **empty), plans))
    bare = time.perf_counter() - start
    ours = run([*XDIST, "--trt-engine=.", "--trt-update"], folder, **caches(folder / "gate"))[0]
    goal(f"16 engines: {ours:.1f} s / bare scripts' {bare:.1f} s", ours / bare, 1.1)


def small(models, folder):
    """Time 200 different engines: all checked, all reused, and all but one reused."""
    graph = "(float[2,256] x) => (float[2,256] y) { m = MatMul(x, w) y = Relu(m) }"

    def write(indexes, scale=1):
        weights = {i: [("w", np.eye(256, dtype=np.float32) * (i + 1) * scale)] for i in indexes}
        sources = (save(folder / f"{i}.onnx", graph, weights[i]) for i in indexes)
        build("", {source: source.with_suffix(".engine") for source in sources})

    def gate(pytest, *options):
        return run([*pytest, "--trt-engine=.", "--trt-only", *options], folder, **caches(folder))

    def one_changed(scales=itertools.count(2)):  # noqa: B008
        write([100], -next(scales))
        return gate(PYTEST, "--trt-reuse")

    with ThreadPoolExecutor(JOBS) as pool:
        list(pool.map(write, (range(first, 200, JOBS) for first in range(JOBS))))
    gate(XDIST, "--trt-update", "--trt-reuse")
    (folder / "empty").mkdir()
    (folder / "empty/test_empty.py").write_text(EMPTY_TESTS)
    seconds = medians(
        3,
        all_checked=lambda: gate(XDIST),
        as_many_empty_tests=lambda: run([*PYTEST, "-pno:trt"], folder / "empty"),
        reading=lambda: read(folder.glob("*.engine")),
        all_reused=lambda: gate(PYTEST, "--trt-reuse"),
        one_changed=one_changed,
    )
    goal(f"Each of 200 engines, with -n {JOBS}", seconds["all_checked"] / 200, 0.08, " s")
    goal("All reused, beyond reading them", seconds["all_reused"] - seconds["reading"], 2, " s")


def large(models, folder):
    chain = " ".join(f"x{index + 1} = MatMul(x{index}, w{index})" for index in range(8))
    graph = f"(float[1,8192] x0) => (float[1,8192] x8) {{ {chain} }}"
    random = np.random.default_rng(0)
    weights = ((f"w{i}", random.random((8192, 8192), np.float32) / 4096) for i in range(8))
    source = save(folder / "m.onnx", graph, weights, save_as_external_data=True)
    build("", {source: folder / "m.engine"})
    (folder / "bare.py").write_text(BARE)
    theirs = peak_mib(["bare.py", "m.engine"], folder)
    ours = peak_mib([*PYTEST[2:], "--trt-engine=m.engine", "--trt-update"], folder)
    size = (folder / "m.engine").stat().st_size / 1e9
    goal(f"{size:.2f} GB plan: {ours:.0f} MiB / bare's {theirs:.0f}", ours / theirs, 1.1)


PARTS = {"cold": cold, "small": small, "large": large}

if __name__ == "__main__":
    models = Path(sys.argv[1]).absolute()
    models.mkdir(parents=True, exist_ok=True)
    for part in sys.argv[2:] or PARTS:
        with tempfile.TemporaryDirectory(dir=models) as scratch:
            PARTS[part](models, Path(scratch))
