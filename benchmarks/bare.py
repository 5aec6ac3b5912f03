"""The least that loads a ResNet and enqueues batch 1, 8 and 32: no host copies, no checks.

usage: bare.py PLAN [RUNTIME_CACHE]
"""

import importlib
import mmap
import sys
from pathlib import Path

from cuda.bindings import driver

with Path(sys.argv[1]).open("rb") as file:
    plan = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
rtx = plan[:4] == b"vtrt"
trt = importlib.import_module("tensorrt_rtx" if rtx else "tensorrt")
driver.cuInit(0)
driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
stream = int(driver.cuStreamCreate(0)[1])
runtime = trt.Runtime(trt.Logger())
engine = runtime.deserialize_cuda_engine(plan)
stored = Path(sys.argv[2]) if len(sys.argv) > 2 else None
if rtx:
    config = engine.create_runtime_config()
    cache = config.create_runtime_cache()
    if stored and stored.exists():
        assert cache.deserialize(stored.read_bytes())
    config.set_runtime_cache(cache)
context = engine.create_execution_context(*[config] if rtx else [])
side = engine.get_tensor_shape("images")[-1]
context.set_tensor_address("images", int(driver.cuMemAlloc(32 * 3 * side * side * 4)[1]))
context.set_tensor_address("logits", int(driver.cuMemAlloc(32 * 1000 * 4)[1]))
for batch in (1, 8, 32):
    assert context.set_input_shape("images", (batch, 3, side, side))
    assert context.execute_async_v3(stream)
    assert not int(driver.cuStreamSynchronize(stream)[0])
if stored and not stored.exists():
    stored.write_bytes(cache.serialize())
