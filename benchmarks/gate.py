"""The default gate on ResNet-50, against a bare script and Polygraphy. Needs a GPU and TensorRT-RTX.

usage: gate.py FOLDER [ROUNDS]
"""

import shutil
import sys
import tempfile
from pathlib import Path

from measure import POLYGRAPHY, PYTEST, goal, medians, peak_mib, run
from models import build_engine

HERE = Path(__file__).parent.absolute()


def main(folder, rounds):
    plan = folder / "resnet50.engine"
    print(build_engine(folder, "resnet50", plan))
    print(f"{plan.stat().st_size / 1e6:.0f} MB plan, median of {rounds}")
    (folder / "empty").mkdir(exist_ok=True)
    (folder / "empty/test_empty.py").write_text("def test_empty(): pass\n")
    scratch = Path(tempfile.mkdtemp(dir=folder))
    gate = [*PYTEST, "--trt-engine=resnet50.engine", "--trt-only"]
    bare = [sys.executable, HERE / "bare.py", plan]
    polygraphy = [*POLYGRAPHY, "run", plan]
    polygraphy += [
        "--model-type=engine",
        "--trt",
        "--validate",
        "--input-shapes",
        "images:[8,3,224,224]",
    ]
    warm = {"PYTEST_TRT_CACHE_DIR": str(scratch / "warm")}

    def cold():
        return {"PYTEST_TRT_CACHE_DIR": tempfile.mkdtemp(dir=scratch)}

    run([*gate, "--trt-update"], folder, **warm)
    run([*bare, scratch / "bare.cache"])
    seconds = medians(
        rounds,
        pytest_start=lambda: run([*PYTEST, "-pno:trt"], folder / "empty"),
        bare_cold=lambda: run(bare),
        gate_cold=lambda: run(gate, folder, **cold()),
        bare_warm=lambda: run([*bare, scratch / "bare.cache"]),
        gate_warm=lambda: run(gate, folder, **warm),
        polygraphy=lambda: run(polygraphy, POLYGRAPHY_USE_TENSORRT_RTX="1"),
    )
    start = seconds["pytest_start"]
    goal("cold / (bare cold + pytest)", seconds["gate_cold"] / (seconds["bare_cold"] + start), 1.05)
    goal("warm / (bare warm + pytest)", seconds["gate_warm"] / (seconds["bare_warm"] + start), 1.05)
    goal("warm / Polygraphy", seconds["gate_warm"] / seconds["polygraphy"], 0.33)

    for state, extra, variables in (("cold", [], cold()), ("warm", [scratch / "bare.cache"], warm)):
        theirs, ours = (
            peak_mib([*bare[1:], *extra], folder),
            peak_mib(gate[2:], folder, **variables),
        )
        goal(
            f"peak memory {state}: {ours:.0f} MiB over bare's {theirs:.0f}",
            ours - theirs,
            150,
            " MiB",
        )
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), int(sys.argv[2]) if len(sys.argv) > 2 else 3)
