"""The output checks with empty caches: `reference` beside Polygraphy, and a zoo under xdist.

usage: cold_outputs.py FOLDER [reference|zoo]    (needs a GPU, polygraphy and pytest-xdist)

The exports need what export_faults.py and tolerances.py do.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import zoo
from exports import MODELS, Entry
from measure import ENVIRONMENT, POLYGRAPHY, PYTEST, goal, run

XDIST = [word for word in PYTEST if word != "-pno:xdist"]
BATCHES = ((1, 0), (2, 0), (4, 0))
LARGE = {
    "whisper": Entry(lambda batch, _: {"features": (batch, 80, 3000)}, BATCHES, {}),
    "dinov2": Entry(lambda batch, _: {"images": (batch, 3, 224, 224)}, BATCHES, {}),
}
ZOO = LARGE | {name: MODELS[name] for name in ("detr", "minilm", "resnet18")}
EVERY_CHECK = "batch-consistency = true\nrepeatability = true\nguard-bytes = true\nsweep = 2\n"


def cold(command, folder, **variables):
    """Return the seconds that a command takes with our cache and the CUDA driver's empty."""
    with tempfile.TemporaryDirectory() as cache:
        caches = {"PYTEST_TRT_CACHE_DIR": f"{cache}/ours", "CUDA_CACHE_PATH": f"{cache}/cuda"}
        return run(command, folder, None, **caches, **variables)


def gate(home, names, settings, *options):
    tables = (
        f'[models.{name}]\nonnx = "../{name}.onnx"\nreference = "../{name}.onnx"\n'
        f'build = "{ZOO[name].flags}"\n{settings}'
        for name in names
    )
    (folder := home / "cold").mkdir(exist_ok=True)
    (folder / "pytest-trt.toml").write_text("\n".join(tables))
    (folder / "pytest.ini").write_text("")
    seconds, output = cold([*XDIST, "--trt", "--trt-only", "--durations=6", *options], folder)
    print(output)
    assert "::reference" in output, "no reference was among the slowest items"
    return seconds


def polygraphy(home, name):
    """It builds an engine for each shape, and compares it with ONNX Runtime."""
    total, entry = 0, ZOO[name]
    for sizes in entry.sizes:
        shapes = (f"{n}:{list(s)}".replace(" ", "") for n, s in entry.shapes(*sizes).items())
        command = [*POLYGRAPHY, "run", f"{name}.onnx", "--trt", "--onnxrt", "--input-shapes"]
        seconds, output = cold([*command, *shapes], home, POLYGRAPHY_USE_TENSORRT_RTX="1")
        assert "Accuracy Comparison" in output, output
        total += seconds
    return total


def main(home, parts):
    zoo.exported(home, LARGE)
    if absent := [name for name in ZOO if not (home / f"{name}.onnx").exists()]:
        command = [sys.executable, "-m", "exports.export", home, *absent]
        subprocess.run(command, cwd=Path(__file__).parent, env=ENVIRONMENT, check=True)
    for name in LARGE if "reference" in parts else ():
        ours, theirs = gate(home, [name], "", "-k", "build or reference"), polygraphy(home, name)
        print(f"{name}: {ours:.1f} s with the build, and {theirs:.1f} s for Polygraphy")
        goal("Our time, divided by Polygraphy's", ours / theirs, 0.33)
    if "zoo" in parts:
        options = ("-n", len(ZOO), "--trt-update")
        print(f"The zoo: {gate(home, ZOO, EVERY_CHECK, *options):.1f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2:] or ("reference", "zoo"))
