"""What `pytest-trt verify` takes beyond hashing the engine and identifying the GPU.

It needs no GPU, and no engine is loaded: the file is a plan's header in front of random bytes.
"""

import importlib.util
import os
import struct
import sys
import tempfile
from pathlib import Path

from measure import goal, medians, run
from msgspec.structs import replace

from pytest_trt.files import manifests, snapshots

MIB = int(sys.argv[1]) if len(sys.argv) > 1 else 256
SAMPLE = Path(__file__).parents[1] / "tests/stored/manifest-1/m.manifest.json"
# It times only these two steps, so that Python's own start counts against `verify`.
BARE = """
import contextlib, ctypes, hashlib, time
start, digest = time.perf_counter(), hashlib.sha256()
with open("m.engine", "rb") as stream:
    while block := stream.read(1 << 20):
        digest.update(block)
with contextlib.suppress(OSError):
    ctypes.CDLL("libcuda.so.1").cuInit(0)
print(time.perf_counter() - start)
"""
VERIFY = [sys.executable, "-m", "pytest_trt", "verify", "m.engine", "--snapshot=m.json"]
FUNCTION = [sys.executable, "-c", "import pytest_trt; pytest_trt.verify('m.engine')"]

# With its folder on the path, the real library of TensorRT-RTX is loaded and asked for its version.
libraries = importlib.util.find_spec("tensorrt_rtx_libs")
folders = [Path(libraries.origin).parent if libraries else "", os.getenv("LD_LIBRARY_PATH")]
path = ":".join(map(str, filter(None, folders)))
with tempfile.TemporaryDirectory() as folder:
    engine, sample = Path(folder, "m.engine"), manifests.read(SAMPLE, "")
    head = b"vtrt" + struct.pack("<IQQ4B", 0, 2, MIB << 20, 1, 4, 0, 76)
    engine.write_bytes(head + os.urandom((MIB << 20) - len(head)))
    manifest = replace(sample, engine=manifests.hashed(engine))
    snapshots.manifest_beside(engine).write_bytes(manifests.dumps(manifest))
    snapshots.write(Path(folder, "m.json"), manifest.contract)
    if "is the engine that passed" not in run(VERIFY, folder, None)[1]:
        sys.exit("verify has not got as far as the machine.")
    times = medians(
        11,
        bare=lambda: (float(run([sys.executable, "-c", BARE], folder)[1]), ""),
        command=lambda: run(VERIFY, folder, None, LD_LIBRARY_PATH=path),
        function=lambda: run(FUNCTION, folder, LD_LIBRARY_PATH=path),
    )
for name in ("command", "function"):
    goal(f"the {name} adds, on {MIB} MiB", times[name] - times["bare"], 0.3, " s")
