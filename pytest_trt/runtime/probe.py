"""A script that prints the first GPU, and the versions of the libraries that it is given, as JSON.

It runs in a process of its own, with only the standard library. So it needs no Python bindings,
and whoever asks is left with no CUDA state and no loaded library.
"""

from __future__ import annotations

import ctypes
import json
import os
import sys
import threading

_ABSENT = (34, 100)  # CUDA_ERROR_STUB_LIBRARY and CUDA_ERROR_NO_DEVICE.
_MULTIPROCESSORS, _MAJOR, _MINOR = 16, 75, 76  # Of CUdevice_attribute.


def _gpu() -> dict[str, object]:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return {"no_device": "this machine has no NVIDIA driver"}
    if (status := driver.cuInit(0)) in _ABSENT:
        return {"no_device": "the driver sees no GPU"}
    handle, version, memory = ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
    name = ctypes.create_string_buffer(256)
    values = {key: ctypes.c_int() for key in (_MULTIPROCESSORS, _MAJOR, _MINOR)}
    status = (
        status
        or driver.cuDeviceGet(ctypes.byref(handle), 0)
        or driver.cuDeviceGetName(name, len(name), handle)
        or driver.cuDeviceTotalMem_v2(ctypes.byref(memory), handle)
        or driver.cuDriverGetVersion(ctypes.byref(version))
        or max(driver.cuDeviceGetAttribute(ctypes.byref(v), k, handle) for k, v in values.items())
    )
    if status:
        return {"no_device": f"a call gave CUDA error {status}", "is_broken": True}
    device = {
        "name": name.value.decode(errors="replace").strip(),
        "compute_capability": f"{values[_MAJOR].value}.{values[_MINOR].value}",
        "multiprocessors": values[_MULTIPROCESSORS].value,
        "total_memory": memory.value,
        "cuda_version": f"{version.value // 1000}.{version.value % 1000 // 10}",
    }
    return {"device": device}


def _version(name: str) -> str | None:
    try:
        library = ctypes.CDLL(name)
    except OSError:
        return None
    if hasattr(library, "getInferLibBuildVersion"):  # TensorRT 10 and later, and TensorRT-RTX.
        parts = ("Major", "Minor", "Patch", "Build")
        return ".".join(str(library[f"getInferLib{part}Version"]()) for part in parts)
    if not hasattr(library, "getInferLibVersion"):
        return None
    number = library.getInferLibVersion()
    major, rest = divmod(number, 1000 if number < 100_000 else 10_000)
    return f"{major}.{rest // 100}.{rest % 100}"


def _main() -> None:
    found: dict[str, object] = {"device": None}
    gpu = threading.Thread(target=lambda: found.update(_gpu()))
    gpu.start()
    versions = [{"name": n, "version": v} for n in sys.argv[1:] if (v := _version(n))]
    gpu.join()
    platform = f"linux-{os.uname().machine}"
    # On a line of its own, whatever a library has printed.
    print(f"\n{json.dumps(found | {'tensorrt': versions, 'platform': platform})}", flush=True)
    os._exit(0)  # Unloading takes time.


if __name__ == "__main__":
    _main()
