"""`triton generate` and `triton check` on large snapshots, as whole processes. Needs no GPU."""

import subprocess
import sys
import tempfile
from pathlib import Path

from measure import goal, medians, run

from pytest_trt.facts.snapshot import Range, Snapshot, TensorContract
from pytest_trt.files import snapshots

SIZES = (1000, 10000)
TRITON = [sys.executable, "-m", "pytest_trt", "triton"]


def snapshot(tensors):
    """Half of the tensors are inputs."""
    ranges = (Range((1, 8), (4, 8), (16, 8)),)
    fixed = ("HALF", (-1, 8), "DEVICE", False, "LINEAR", None, ranges)
    modes = ["INPUT", "OUTPUT"] * (tensors // 2)
    return Snapshot(
        1, 1, tuple(TensorContract(f"layer.{i}", m, *fixed) for i, m in enumerate(modes))
    )


def ensemble(config, tensors):
    maps = (
        f'{("input", "output")[i % 2]}_map {{ key: "layer.{i}" value: "layer.{i}" }}\n'
        for i in range(tensors)
    )
    step = f'step {{ model_name: "m" model_version: -1 {"".join(maps)} }}'
    return f"{config.replace('tensorrt_plan', 'ensemble')} ensemble_scheduling {{ {step} }}"


with tempfile.TemporaryDirectory() as folder:
    contenders = {}
    for tensors in SIZES:
        snapshots.write(stored := Path(folder, f"{tensors}.json"), snapshot(tensors))
        config = subprocess.check_output([*TRITON, "generate", stored], text=True)
        files = {
            "right.pbtxt": config,
            "wrong.pbtxt": config.replace("layer", "block"),
            "m/config.pbtxt": config,
            "all/config.pbtxt": ensemble(config, tensors),
        }
        root = Path(folder, str(tensors))
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        for title, arguments, status in (
            ("generate", ["generate"], 0),
            ("check", ["check", "right.pbtxt"], 0),
            ("check, every name wrong", ["check", "wrong.pbtxt"], 1),
            ("check, in an ensemble", ["check", "m"], 0),
        ):
            command = [*TRITON, *arguments, str(stored)]
            contenders[f"{title}: {tensors}"] = lambda c=command, r=root, s=status: run(
                c, r, status=s
            )
    seconds = medians(3, **contenders)
for title in dict.fromkeys(name.partition(":")[0] for name in seconds):
    small, large = (seconds[f"{title}: {tensors}"] for tensors in SIZES)
    goal(f"10,000 / 1,000 tensors, {title}", large / small, 12)
