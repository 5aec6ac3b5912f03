"""The worker's process. It imports little before CUDA is on its way."""

from __future__ import annotations

import ctypes
import os
import resource
import signal
import sys

from pytest_trt.runtime.warm_up import start_cuda

_PR_SET_PDEATHSIG = 1


def main() -> None:
    descriptor, parent, uses_gpu = map(int, sys.argv[1:4])
    # A worker that hangs inside TensorRT cannot notice that pytest was killed; the kernel can.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A crash is expected to cost no disk.
    if uses_gpu:
        start_cuda()
    from pytest_trt.worker.server import serve

    serve(descriptor)
    os._exit(0)  # Tearing TensorRT down takes time, and the kernel frees everything anyway.
