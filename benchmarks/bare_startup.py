"""A bare start. Prints the milliseconds from the plan to its outputs, and the peak in bytes.

usage: bare_startup.py PLAN SHAPES_AS_JSON    (for an engine whose tensors are all FP32)
"""

import importlib
import json
import math
import sys
import time
from pathlib import Path

from cuda.bindings import driver


def status(field):
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) << 10


path, shapes = Path(sys.argv[1]), json.loads(sys.argv[2])
inputs = {name: b"\0\0\x80?" * math.prod(shape) for name, shape in shapes.items()}
with path.open("rb") as file:
    rtx = file.read(4) == b"vtrt"
python = status("VmRSS")
trt = importlib.import_module("tensorrt_rtx" if rtx else "tensorrt")
driver.cuInit(0)
driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])

start = time.perf_counter()
runtime = trt.Runtime(trt.Logger())
engine = runtime.deserialize_cuda_engine(path.read_bytes())
context = engine.create_execution_context()
stream, outputs = int(driver.cuStreamCreate(0)[1]), {}
for name, shape in shapes.items():
    assert context.set_input_shape(name, shape)
for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
    size = 4 * math.prod(context.get_tensor_shape(name))
    address = int(driver.cuMemAlloc(size)[1])
    context.set_tensor_address(name, address)
    if name in inputs:
        assert not int(driver.cuMemcpyHtoD(address, inputs[name], size)[0])
    else:
        outputs[address] = bytearray(size)
assert context.execute_async_v3(stream)
assert not int(driver.cuStreamSynchronize(stream)[0])
for address, output in outputs.items():
    assert not int(driver.cuMemcpyDtoH(output, address, len(output))[0])
print(json.dumps([1000 * (time.perf_counter() - start), status("VmHWM") - python]), flush=True)
