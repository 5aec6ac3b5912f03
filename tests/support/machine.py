"""What this machine has. Other processes are asked, so that this one stays free of TensorRT."""

import functools
import subprocess
import sys

import pytest

from pytest_trt.facts.captured import Library
from pytest_trt.rules.failures.load import version_parts
from pytest_trt.runtime import host

needs_rtx = pytest.mark.skipif("tensorrt_rtx" not in host.installed(), reason="needs TensorRT-RTX")


def _ask(program):
    return subprocess.check_output([sys.executable, "-c", program], text=True).strip()


@functools.cache
def has_gpu():
    probe = "from pytest_trt.runtime import cuda; print(type(cuda.find_device()).__name__)"
    return _ask(probe) == "Device"


@functools.cache
def installed():
    """Return the TensorRT that the product picks here."""
    module = host.installed()[0]
    return Library(module, _ask(f"import {module}; print({module}.__version__)"))


def provides(library, feature):
    major = version_parts(library.version)[0]
    full = library.module == "tensorrt"
    return {
        "": True,
        "a GPU": True,  # The docs ask for this only where there is one.
        "TensorRT-RTX": library.rtx,
        "full TensorRT": full,
        "TensorRT 8": full and major == 8,
        "TensorRT 10": library.rtx or major >= 10,
        "TensorRT 11.0": library.version.startswith("11.0."),
        "weak typing": full and major < 11,
        "strong typing": library.rtx or major >= 11,
    }[feature]


def require(feature, library=None):
    if not provides(library or installed(), feature):
        pytest.skip(f"needs {feature}")
