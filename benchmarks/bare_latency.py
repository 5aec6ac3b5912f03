"""A bare CUDA-event loop. Prints its p50, and the bytes of a memset that adds a tenth to it.

usage: bare_latency.py PLAN SHAPES_AS_JSON RUNTIME_CACHE    (which is written if it is not there)
"""

import json
import statistics
import sys
from pathlib import Path

import numpy as np
import tensorrt_rtx as trt
from cuda.bindings import driver

driver.cuInit(0)
driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
stream = int(driver.cuStreamCreate(0)[1])
runtime = trt.Runtime(trt.Logger())
engine = runtime.deserialize_cuda_engine(Path(sys.argv[1]).read_bytes())
config = engine.create_runtime_config()
strategy = trt.DynamicShapesKernelSpecializationStrategy.EAGER
config.dynamic_shapes_kernel_specialization_strategy = strategy
cache, stored = config.create_runtime_cache(), Path(sys.argv[3])
if stored.exists():
    assert cache.deserialize(stored.read_bytes())
config.set_runtime_cache(cache)
context = engine.create_execution_context(config)
for name, shape in json.loads(sys.argv[2]).items():
    assert context.set_input_shape(name, shape)
for name in engine:
    values = 1 - np.random.default_rng(0).random(tuple(context.get_tensor_shape(name)))
    dtype = np.dtype(trt.nptype(engine.get_tensor_dtype(name)))
    array = (values if dtype.kind == "f" else np.ceil(values)).astype(dtype)
    address = int(driver.cuMemAlloc(array.nbytes)[1])
    driver.cuMemcpyHtoD(address, array.ctypes.data, array.nbytes)
    context.set_tensor_address(name, address)
scratch = driver.cuMemAlloc(2 << 30)[1]


def p50(times, extra=0):
    pairs = [(driver.cuEventCreate(0)[1], driver.cuEventCreate(0)[1]) for _ in range(times)]
    for start, end in pairs:
        driver.cuEventRecord(start, stream)
        if extra:
            driver.cuMemsetD8Async(scratch, 0, extra, stream)
        assert context.execute_async_v3(stream)
        driver.cuEventRecord(end, stream)
    assert not int(driver.cuStreamSynchronize(stream)[0])
    return statistics.median(driver.cuEventElapsedTime(*pair)[1] for pair in pairs)


p50(300)
usual, extra = p50(1000), 100 << 20
for _ in range(4):
    extra = min(int(extra * 0.1 * usual / (p50(150, extra) - usual)) & ~0xFFF, 2 << 30)
if not stored.exists():
    stored.write_bytes(cache.serialize())
print(json.dumps([usual, extra]))
