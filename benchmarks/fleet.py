"""Many engines, and a very large one. Needs a GPU, TensorRT-RTX, pytest-xdist and Polygraphy.

usage: fleet.py FOLDER [retrained] [resized] [polygraphy] [small] [reused] [large]
"""

import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from measure import POLYGRAPHY, PYTEST, goal, peak_mib, read, run
from models import build, exported, flags

XDIST = [word for word in PYTEST if word != "-pno:xdist"]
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


def gate(folder, engines, *arguments, cache=None):
    """Return the seconds of one run. With no `cache` it is cold. It writes the snapshots too."""
    command = [*(XDIST if arguments else PYTEST), f"--trt-engine={engines}", "--trt-update"]
    with tempfile.TemporaryDirectory() as cold:
        # The driver keeps compiled code too.
        root = cache or cold
        caches = {"PYTEST_TRT_CACHE_DIR": f"{root}/ours", "CUDA_CACHE_PATH": f"{root}/driver"}
        return run([*command, *arguments], folder, **caches)[0]


def save(path, graph, weights, **keywords):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights)
    onnx.save(model, path, **keywords)
    return path


def sixteen(models, folder, side=lambda index: 224):
    """Build 16 ResNet-50s, each with weights of its own and images of `side` pixels."""
    source = exported(models, "resnet50")

    def variant(index):
        model = onnx.load(source)
        for tensor in model.graph.initializer[:8]:
            weights = onnx.numpy_helper.to_array(tensor) * np.float16(1 - index / 100)
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights, tensor.name))
        for axis in model.graph.input[0].type.tensor_type.shape.dim[2:]:
            axis.dim_value = side(index)
        onnx.save(model, folder / f"{index}.onnx")
        shapes = flags("resnet50").replace("224", str(side(index)))
        return build(folder / f"{index}.onnx", shapes, folder / f"{index}.engine")

    with ThreadPoolExecutor(16) as pool:
        print(*set(pool.map(variant, range(16))))


def resnets(models, folder, **keywords):
    sixteen(models, folder, **keywords)
    one = gate(folder, "0.engine")
    before = sum(os.times()[2:4])
    fleet = gate(folder, ".", "-n", "8")
    busy = (sum(os.times()[2:4]) - before) / fleet
    print(f"cold: one engine {one:.1f} s, 16 with -n 8 {fleet:.1f} s on {busy:.1f} busy cores")
    goal("16 engines with -n 8 / one engine", fleet / one, 3)


def polygraphy(models, folder):
    sixteen(models, folder)
    options = ["--model-type=engine", "--trt", "--validate", "--input-shapes"]
    options.append("images:[8,3,224,224]")
    loop = sum(
        run([*POLYGRAPHY, "run", plan, *options], POLYGRAPHY_USE_TENSORRT_RTX="1")[0]
        for plan in folder.glob("*.engine")
    )
    print(f"the 16 retrained engines in a loop over Polygraphy, batch 8 only: {loop:.1f} s")


def small(models, folder):
    graph = "(float[2,256] x) => (float[2,256] y) { m = MatMul(x, w) y = Relu(m) }"
    weights = [("w", np.eye(256, dtype=np.float32))]
    build(save(folder / "m.onnx", graph, weights), "", folder / "m.engine")
    gate(folder, "m.engine", cache=folder / "cache")
    each = {}
    for number in (20, 200):
        (folder / str(number)).mkdir()
        for index in range(number):
            shutil.copy(folder / "m.engine", folder / f"{number}/{index}.engine")
        seconds = gate(folder, number, "-n", "8", "--trt-report=r.html", cache=folder / "cache")
        each[number] = seconds / number
        print(f"{number} small engines with -n 8: {seconds:.1f} s, {each[number]:.3f} s each")
    goal("time per engine, 200 / 20", each[200] / each[20], 1.1)


def reused(models, folder):
    """Time 200 different engines under --trt-reuse, with none changed and with one."""
    graph = "(float[2,256] x) => (float[2,256] y) { m = MatMul(x, w) y = Relu(m) }"

    def engine(index, scale=1):
        weights = [("w", np.eye(256, dtype=np.float32) * (index + 1) * scale)]
        build(save(folder / f"{index}.onnx", graph, weights), "", folder / f"{index}.engine")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(engine, range(200)))
    cache = {"PYTEST_TRT_CACHE_DIR": str(folder / "cache")}
    options = ["--trt-engine=.", "--trt-reuse"]
    run([*XDIST, *options, "--trt-update", "-n", "8"], folder, **cache)
    reading = read(folder.glob("*.engine"))[0]
    unchanged = run([*PYTEST, *options], folder, **cache)[0]
    goal("200 unchanged engines, beyond reading them", unchanged - reading, 2, " s")
    engine(0, scale=-1)
    print(
        f"with one changed: {run([*PYTEST, *options], folder, **cache)[0] - unchanged:.2f} s more"
    )


def large(models, folder):
    chain = " ".join(f"x{index + 1} = MatMul(x{index}, w{index})" for index in range(8))
    graph = f"(float[1,8192] x0) => (float[1,8192] x8) {{ {chain} }}"
    random = np.random.default_rng(0)
    weights = ((f"w{i}", random.random((8192, 8192), np.float32) / 4096) for i in range(8))
    source = save(folder / "m.onnx", graph, weights, save_as_external_data=True)
    build(source, "", folder / "m.engine")
    (folder / "bare.py").write_text(BARE)
    theirs = peak_mib(["bare.py", "m.engine"], folder)
    ours = peak_mib([*PYTEST[2:], "--trt-engine=m.engine", "--trt-update"], folder)
    size = (folder / "m.engine").stat().st_size / 1e9
    goal(f"{size:.2f} GB plan: {ours:.0f} MiB / bare's {theirs:.0f}", ours / theirs, 1.1)


PARTS = {
    "retrained": resnets,
    # With other image sizes, the engines have next to no kernel in common.
    "resized": partial(resnets, side=lambda index: 160 + (index + 8) % 16 * 8),
    "polygraphy": polygraphy,
    "small": small,
    "reused": reused,
    "large": large,
}

if __name__ == "__main__":
    models = Path(sys.argv[1]).absolute()
    models.mkdir(parents=True, exist_ok=True)
    for part in sys.argv[2:] or PARTS:
        with tempfile.TemporaryDirectory(dir=models) as scratch:
            PARTS[part](models, Path(scratch))
