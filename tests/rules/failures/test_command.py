import pytest

from pytest_trt.rules.failures.command import need_of_cuda

TRACEBACK = 'Traceback (most recent call last):\n  File "build.py", line 3, in <module>\n    f()\n'
WARNED = "torch/cuda/__init__.py:9: UserWarning: Found no NVIDIA driver on your system.\n"
NEEDS = [
    "    assert torch.cuda.is_available()\nAssertionError",
    "TensorRT: export failure 0.0s: export running on CPU but must be on GPU",
    "This script requires an NVIDIA GPU.",
    f"{TRACEBACK}RuntimeError: Failed to dlopen libcuda.so.1",
    f"{TRACEBACK}RuntimeError: Found no NVIDIA driver on your system.",
    f"{TRACEBACK}AssertionError: Torch not compiled with CUDA enabled",
    f"{TRACEBACK}RuntimeError: No CUDA GPUs are available\nmake: *** [Makefile:2: all] Error 1",
    f"{TRACEBACK}ValueError: Invalid CUDA 'device=0' requested.\ndevices: 0\nSee the manual.",
    f"{TRACEBACK}ImportError: libcuda.so.1: cannot open shared object file",
    f"{TRACEBACK}ModuleNotFoundError: No module named 'pycuda'",
    f"{TRACEBACK}AttributeError: module 'torch._C' has no attribute '_cuda_setDevice'",
    f"{TRACEBACK}RuntimeError: cudaErrorInsufficientDriver",
    f"RuntimeError: CUDA is not available\n{TRACEBACK}subprocess.CalledProcessError: status 1.",
    "./builder: error while loading shared libraries: libnvinfer.so.10: cannot open shared object",
    "main.cpp:1:10: fatal error: NvInfer.h: No such file or directory\ncompilation terminated.",
    "build.sh: line 3: nvidia-smi: command not found",
    "[TRT] [E] CUDA initialization failure with error: 35\nSegmentation fault (core dumped)",
]
BROKEN = [
    f"{TRACEBACK}ImportError: cannot import name 'MAX' from 'cuda_utils'",
    f"{TRACEBACK}ModuleNotFoundError: No module named 'cuda_utlis'",
    f"{TRACEBACK}AssertionError: CUDA engine needs batch <= 4",
    "Failed to create CUDA engine",
    "    assert batch <= 4\nAssertionError",
    "",
    f"{WARNED}{TRACEBACK}KeyError: 'images'",
    f"{WARNED}cp: cannot stat 'a.onnx': No such file or directory",
    f"RuntimeError: No CUDA GPUs are available\n{TRACEBACK}ValueError: too many values",
    f"{TRACEBACK}NameError: name 'cuda' is not defined",
    f"{TRACEBACK}FileNotFoundError: No such file or directory: '/work/nvidia/cuda/model.onnx'",
    f"{TRACEBACK}FileNotFoundError: No such file or directory: 'gpu.onnx'",
    f"{TRACEBACK}ModuleNotFoundError: No module named 'torch'",
    "build.py: error: the following arguments are required: --gpu",
    "No GPU found, exporting on the CPU\ncp: cannot stat 'a.onnx': No such file or directory",
]


@pytest.mark.parametrize("output", NEEDS)
def test_a_command_that_needs_cuda(output):
    assert need_of_cuda(output.splitlines()) in output.splitlines()


@pytest.mark.parametrize("output", BROKEN)
def test_a_command_that_is_broken(output):
    assert need_of_cuda(output.splitlines()) is None
