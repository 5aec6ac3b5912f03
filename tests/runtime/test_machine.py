"""Finding TensorRT and the GPU from another process."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import machine

from pytest_trt.facts.manifest import InstalledTensorRT
from pytest_trt.runtime.machine import libraries_for, surveying


def survey(libraries):
    with surveying(libraries) as result:
        return result()


@pytest.fixture
def library(tmp_path, monkeypatch):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("PYTEST_TRT_LIBRARY", "tensorrt_dispatch")  # So no module is found.

    def compile_as(name, source):
        command = ["cc", "-shared", "-xc", "-", "-o", tmp_path / name]
        subprocess.run(command, input=source, text=True, check=True)

    return compile_as


def test_a_library_of_tensorrt_8_tells_three_parts(library):
    library("libnvinfer.so.8", "int getInferLibVersion() { return 8503; }")
    found = survey(libraries_for(8, rtx=False)).tensorrt
    assert InstalledTensorRT("libnvinfer.so.8", "8.5.3") in found


@pytest.mark.parametrize(
    ("body", "is_broken"),
    [("return 100;", False), ("return 803;", True), ("__builtin_trap();", True)],
)
def test_a_driver_with_no_gpu_is_not_one_that_fails(library, body, is_broken):
    library("libcuda.so.1", f"int cuInit(int flags) {{ {body} }}")
    found = survey([])
    assert found.device is None
    assert found.is_broken is is_broken


@machine.needs_rtx
def test_the_real_library_tells_the_version_of_its_module(monkeypatch):
    folder = Path(importlib.util.find_spec("tensorrt_rtx_libs").origin).parent
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=":")
    monkeypatch.delitem(sys.modules, "tensorrt_rtx", raising=False)
    found = {each.name: each.version for each in survey(libraries_for(1, rtx=True)).tensorrt}
    assert found["libtensorrt_rtx.so.1"] == found["tensorrt_rtx"]


@pytest.mark.gpu
def test_the_gpu_is_the_one_that_the_bindings_see():
    from pytest_trt.runtime import cuda

    assert survey([]).device == cuda.find_device()
