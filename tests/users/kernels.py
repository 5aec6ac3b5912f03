"""Which kernels TensorRT-RTX launches. It does not say so itself, and a CUDA graph shows it."""

import numpy as np
import pytest
from cuda.bindings import driver
from support import zoo

from pytest_trt.runtime import cuda

PROFILE = {"x": tuple([rows, 16, 32, 32] for rows in (1, 4, 8))}


def launched(context, rows):
    """Return the name, the grid and the registers of each kernel of one request."""
    context.run(x=np.ones((rows, 16, 32, 32), np.float32))
    mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    cuda.call("cuStreamBeginCapture", context.stream, mode)
    context.enqueue()
    graph = cuda.call("cuStreamEndCapture", context.stream)
    nodes = cuda.call("cuGraphGetNodes", graph, driver.cuGraphGetNodes(graph, 0)[2])
    kind = driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_KERNEL
    kernels = [
        cuda.call("cuGraphKernelNodeGetParams", node)
        for node in nodes
        if cuda.call("cuGraphNodeGetType", node) == kind
    ]
    registers = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NUM_REGS
    found = sorted(
        (
            cuda.call("cuFuncGetName", kernel.func),
            (kernel.gridDimX, kernel.gridDimY, kernel.gridDimZ),
            cuda.call("cuFuncGetAttribute", registers, kernel.func),
        )
        for kernel in kernels
    )
    cuda.call("cuGraphDestroy", graph)
    return found


@pytest.fixture
def engine(trt_builder, tmp_path):
    model = zoo.CONVOLUTION.save(tmp_path / "m.onnx")
    return trt_builder.build(model, profiles=[PROFILE]).load()


@pytest.fixture
def generic(engine):
    with engine.create_context_with("generic") as context:
        return {rows: launched(context, rows) for rows in (1, 4, 8)}


def test_a_context_gets_its_kind_whatever_ran_before(engine, generic):
    for kind in ("specialized", None, "specialized", "specialized", "generic"):
        with engine.create_context_with(kind) as context:
            for rows in (4, 1, 8, 4):
                is_generic = launched(context, rows) == generic[rows]
                assert kind is None or is_generic == (kind == "generic"), (kind, rows)


def test_contexts_that_are_open_together_all_get_specialized_kernels(engine, generic):
    kinds = ("specialized", None, "specialized")
    first, lazy, last = map(engine.create_context_with, kinds)
    launched(lazy, 4)
    assert launched(last, 4) != generic[4]
    assert launched(first, 4) != generic[4]
