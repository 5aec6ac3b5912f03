"""`pytest-trt diff` on large snapshots, as a whole process. Needs no GPU."""

import sys
import tempfile
from pathlib import Path

from measure import goal, medians, run

from pytest_trt.facts.snapshot import Range, Snapshot, TensorContract
from pytest_trt.files import snapshots

PROFILES = 16


def snapshot(tensors, narrowed):
    """Half of the tensors are inputs. Every profile of the first `narrowed` tensors is smaller."""

    def tensor(index):
        mode = "INPUT" if index < tensors // 2 else "OUTPUT"
        top = 8 if index < narrowed else 16
        ranges = [
            Range((1, 8, 1, 64), (4, 8, 32, 64), (top, 8, 64 + p, 64)) for p in range(PROFILES)
        ]
        fixed = ("HALF", (-1, 8, -1, 64), "DEVICE", False, "LINEAR", None)
        return TensorContract(f"layer.{index}", mode, *fixed, tuple(ranges))

    return Snapshot(1, PROFILES, tuple(map(tensor, range(tensors))))


with tempfile.TemporaryDirectory() as folder:
    contenders = {}
    for tensors in (1000, 10000):
        snapshots.write(Path(folder, f"{tensors}.json"), snapshot(tensors, 0))
        for title, narrowed in (("one", 1), ("all", tensors)):
            snapshots.write(Path(folder, f"{tensors}{title}.json"), snapshot(tensors, narrowed))
            command = [
                sys.executable,
                "-m",
                "pytest_trt",
                "diff",
                f"{tensors}.json",
                f"{tensors}{title}.json",
            ]
            contenders[f"{tensors}, {title} narrowed"] = lambda c=command: run(c, folder, status=1)
    seconds = medians(5, **contenders)
for title in ("one", "all"):
    small, large = (seconds[f"{tensors}, {title} narrowed"] for tensors in (1000, 10000))
    goal(f"1,000 tensors, {title} narrowed", small, 0.5, " s")
    goal(f"10,000 / 1,000 tensors, {title} narrowed", large / small, 12)
