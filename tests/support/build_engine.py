"""Build a test engine with the installed TensorRT.

python -m support.build_engine ONNX FLAGS PLAN
"""

import contextlib
import os
import sys
from pathlib import Path

from pytest_trt.facts.build import Recipe
from pytest_trt.facts.requests import Setup
from pytest_trt.runtime import build, host, modules
from pytest_trt.trtexec import parse_flags
from pytest_trt.worker.gpu_lock import gpu_lock

# No flag of ours, so that the product has no way to build such an engine.
IMPLICIT_BATCH = "--implicitBatch"


def build_engine(onnx, flags, plan):
    started, found = host.start(Setup(modules.MODULES, to_build=True), lambda trt: None)
    with gpu_lock(found.gpu).hold() if found.gpu else contextlib.nullcontext():
        if IMPLICIT_BATCH in flags:
            plan.write_bytes(_implicit_batch(started))
        else:
            build.build(started, onnx, Recipe(parse_flags(flags)), plan)


def _implicit_batch(started):
    builder = started.create_builder()
    network = builder.create_network(0)
    x = network.add_input("x", started.trt.float32, (3,))
    network.mark_output(network.add_identity(x).get_output(0))
    return builder.build_serialized_network(network, builder.create_builder_config())


if __name__ == "__main__":
    build_engine(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
    os._exit(0)  # Off the GPU at once: the lock is free already.
