"""Find this machine's TensorRT and GPU, and load neither into this process."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pytest_trt.facts.manifest import InstalledTensorRT, ThisMachine
from pytest_trt.runtime import modules

SECONDS = 60
_PROBE = Path(__file__).with_name("probe.py")
_RUNTIMES = ("", "_lean", "_dispatch")


def libraries_for(major: int, *, rtx: bool) -> list[str]:
    """Return the libraries to ask for a plan of this major release. The loader searches for them.

    The other product is there to name the mismatch.
    """
    full = range(8, max(12, major + 2))
    own = [f"libnvinfer{runtime}.so.{each}" for runtime in _RUNTIMES for each in full]
    return [*own, *(f"libtensorrt_rtx.so.{n}" for n in range(1, (major if rtx else 1) + 2))]


@contextlib.contextmanager
def surveying(libraries: list[str]) -> Iterator[Callable[[], ThisMachine]]:
    """Give a function that returns this machine. A child process finds it out in the meantime."""
    command = [sys.executable, "-I", "-S", str(_PROBE), *libraries]
    try:
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
    except OSError as error:
        failed = _broken(f"Python cannot be started to ask it: {error.strerror}")
        yield lambda: failed
        return

    def result() -> ThisMachine:
        try:
            output = child.communicate(timeout=SECONDS)[0].rstrip().rpartition(b"\n")[2]
            machine = msgspec.json.decode(output, type=ThisMachine)
        except subprocess.TimeoutExpired:
            return _broken(f"it gave no answer in {SECONDS} s")
        except msgspec.DecodeError:
            return _broken(f"the process that asked it ended with status {child.returncode}")
        # A module that the application has imported is the one that will load the engine.
        installed = [*_installed(), *machine.tensorrt]
        return replace(machine, tensorrt=tuple([*_imported()] or installed))

    with child:
        try:
            yield result
        finally:
            child.kill()


def _broken(reason: str) -> ThisMachine:
    return ThisMachine(f"linux-{os.uname().machine}", (), None, reason, is_broken=True)


def _imported() -> Iterator[InstalledTensorRT]:
    for name in modules.candidates():
        if version := getattr(sys.modules.get(name), "__version__", None):
            yield InstalledTensorRT(name, version)


def _installed() -> Iterator[InstalledTensorRT]:
    """Yield this Python's modules. Importing one would load all of its libraries, which is slow."""
    for name in modules.candidates():
        # pip's module only imports the one that has the bindings.
        specs = map(importlib.util.find_spec, (name, f"{name}_bindings"))
        files = (Path(spec.origin) for spec in specs if spec and spec.origin)
        for text in (file.read_text(encoding="utf-8", errors="replace") for file in files):
            if version := re.search(r"""(?m)^__version__ = ["']([\d.]*\d)""", text):
                yield InstalledTensorRT(name, version[1])
                break
