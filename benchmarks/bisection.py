"""How often `pytest-trt bisect` names a planted fault's node, and in how many builds.

usage: bisection.py FOLDER [JOBS [MODEL-PRECISION-FAULT...]]    (needs a GPU; the export needs more)
"""

import json
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnx
from measure import ENVIRONMENT, goal
from zoo import exported
from zoo.cases import Case

CASES = (
    *("resnet18-fp16-scaled", "resnet18-fp32-unbiased", "resnet18-fp16-overflow"),
    *("minilm-fp32-scaled", "minilm-fp16-overflow", "mobilenet-fp16-scaled"),
    *("convnext-fp32-scaled", "convnext-fp16-unbiased", "lstm-fp32-scaled", "swin-fp32-unbiased"),
    *("resnet18-fp32-swapped", "mobilenet-fp32-swapped", "mobilenet-fp32-unbiased"),
)


def bisect(case):
    """Return whether it named the node, or one that reads or feeds it. None if the fault has no effect."""
    planted, reference = case.write()
    case.configure('kernels = "generic"')
    command = [
        sys.executable,
        "-m",
        "pytest_trt",
        "bisect",
        "m.onnx",
        "--format=json",
        "-o",
        "report.html",
    ]
    # The model with the overflow is right in FP32, and alone has those nodes.
    command += [] if case.fault == "overflow" else [f"--reference={reference}"]
    done = subprocess.run(command, cwd=case.folder, env=ENVIRONMENT, capture_output=True, text=True)
    answer, nodes = json.loads(done.stdout), onnx.load(case.folder / "m.onnx").graph.node
    near = {name for node in nodes if node.name in planted for name in (*node.input, *node.output)}
    near |= {name for node in nodes if not near.isdisjoint(node.input) for name in node.output}
    found = next(iter(answer["findings"]), {"message": "", "remedy": "", "tensor": None})
    named = found["tensor"] in near if done.returncode else None
    said = {"said": found["message"], "remedy": found["remedy"], "note": answer.get("note")}
    print(
        json.dumps({"case": str(case), "planted": planted[:1], "named": named, **said}), flush=True
    )
    return named


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    cases = [Case(folder, *name.rsplit("-", 2)) for name in sys.argv[3:] or CASES]
    exported(folder, {case.model for case in cases})
    with ProcessPoolExecutor(int(sys.argv[2]) if sys.argv[2:] else 1) as pool:
        shown = [named for named in pool.map(bisect, cases) if named is not None]
    goal(f"Of {len(shown)} faults that show, not named", shown.count(False), len(shown) // 10)
