"""Fixtures for tests on a real GPU."""

import contextlib
import subprocess
import sys

import pytest

from pytest_trt.worker.gpu_lock import gpu_lock
from support import zoo

HOG = """
import sys
from pytest_trt.runtime import cuda
cuda.find_device(), cuda.activate()
cuda.call("cuMemAlloc", cuda.free_memory() - int(sys.argv[1]))
print("ready", flush=True)
sys.stdin.read()
"""
UUID = "from pytest_trt.runtime import cuda; cuda.find_device(); print(cuda.device_uuid())"


@pytest.fixture
def whole_gpu(tmp_path, monkeypatch):
    """Keep the other tests off the GPU. The runs under test meet in another folder."""

    @contextlib.contextmanager
    def hold(leaving=None):
        uuid = subprocess.check_output([sys.executable, "-c", UUID], text=True).strip()
        with gpu_lock(uuid).hold(alone=True), contextlib.ExitStack() as stack:
            monkeypatch.setenv("TMPDIR", str(tmp_path))
            if leaving is not None:
                command, pipe = [sys.executable, "-c", HOG, str(leaving)], subprocess.PIPE
                hog = stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe))
                assert hog.stdout.readline() == b"ready\n"
            yield

    return hold


@pytest.fixture
def real_relu(pytester):
    return zoo.relu().build(pytester.path / "m.engine")
