"""The contract of a 2 GB model with external data, read from its graph. Needs only onnx.

Each ONNX file that is named is timed too, with the flags that follow it:
    python benchmarks/graph.py detr.onnx '--fp16 --shapes=images:1x3x640x640'
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from measure import PYTEST, goal, medians, peak_mib, run

LAYERS, SIZE = 128, 2048


def save(path):
    steps = " ".join(f"m{i} = MatMul(x{i}, w{i}) x{i + 1} = Relu(m{i})" for i in range(LAYERS))
    graph = f"g (float[N,{SIZE}] x0) => (float[N,{SIZE}] x{LAYERS}) {{ {steps} }}"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> {graph}')
    weights = np.random.default_rng(0).random((SIZE, SIZE), np.float32).tobytes()
    with path.with_suffix(".data").open("wb") as stream:
        for index in range(LAYERS):
            tensor = model.graph.initializer.add(
                name=f"w{index}", data_type=1, dims=[SIZE, SIZE], data_location=1
            )
            place = {
                "location": f"{path.stem}.data",
                "offset": stream.tell(),
                "length": len(weights),
            }
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            stream.write(weights)
    path.write_bytes(model.SerializeToString())


def measure(path, flags, folder):
    options = [f"--trt-onnx={path}", f"--trt-build={flags}", "--trt-gpu=optional"]
    run([*PYTEST, *options, "--trt-update"], folder)
    seconds = medians(5, **{path.name: lambda: run([*PYTEST, *options], folder)})[path.name]
    megabytes = peak_mib([*PYTEST[2:], *options], folder) * 1.048576
    print(f"{path.name:22}{megabytes:7.0f} MB")
    return seconds, megabytes


with tempfile.TemporaryDirectory() as folder:
    save(large := Path(folder, "large.onnx"))
    shapes = f"--fp16 --minShapes=x0:1x{SIZE} --optShapes=x0:8x{SIZE} --maxShapes=x0:32x{SIZE}"
    seconds, megabytes = measure(large, shapes, folder)
    goal("the whole gate on 2.1 GB", seconds, 3, " s")
    goal("its peak memory", megabytes, 300, " MB")
    for name, flags in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
        measure(Path(name).absolute(), flags, folder)
