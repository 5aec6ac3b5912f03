"""A pretrained ResNet-18 in FP16 on full TensorRT: its build, every check, and the default gate's time.

usage: full_tensorrt.py FOLDER [build] [check] [time]

The export needs torch and timm, the checks onnxruntime, and the timing polygraphy.
"""

import shlex
import sys
import tempfile
from pathlib import Path

from measure import POLYGRAPHY, PYTEST, goal, medians, run
from models import exported, flags

HERE = Path(__file__).parent.absolute()
LINE = (
    f"{flags('resnet18')} --fp16 --timingCacheFile=resnet18.cache --profilingVerbosity=detailed "
    "--tacticSources=-CUBLAS,-CUBLAS_LT,-CUDNN"
)
CONFIGURATION = f"""
[models.resnet18]
onnx = "resnet18.onnx"
build = "{LINE}"
accepts = [{{ images = [32, 3, 224, 224] }}]
reference = "resnet18.onnx"
batch-consistency = true
repeatability = true
guard-bytes = true
sweep = 4

[models.resnet18.budget]
file-size = "30MiB"
device-memory = "+10%"
latency-p50 = "+10%"
precisions = {{ FP32 = "20%" }}
"""


def pytest(folder, *arguments, status=0, cache="cache"):
    """Print the command, its time, its errors and its last line."""
    variables = {"PYTEST_TRT_CACHE_DIR": str(folder / cache)}
    seconds, output = run([*PYTEST, "--trt", *arguments], folder, status, **variables)
    print(f"$ {shlex.join(['pytest', '--trt', *arguments])}    # {seconds:.1f} s")
    lines = output.splitlines()
    print(
        *(line for line in lines if "(error)" in line or "pytest-trt: " in line),
        lines[-1],
        sep="\n",
    )
    return seconds


def build(folder):
    (folder / "resnet18.cache").unlink(missing_ok=True)
    cold = pytest(folder, "-k", "build", cache=tempfile.mkdtemp(dir=folder))
    warm = pytest(folder, "-k", "build")
    print(f"With the timing cache, the build is {cold / warm:.1f} times as fast.")


def check(folder):
    pytest(folder, "--trt-update")
    pytest(folder, "--trt-save=saved", "--trt-report=report.json", "--trt-report=report.html")
    narrowed = LINE.replace("images:32x", "images:16x")
    pytest(folder, f"--trt-build={narrowed}", "-k", "contract", status=1)


def time(folder):
    saved = folder / "saved"
    (saved / "pytest-trt.toml").write_text("")  # The default gate, and no more.
    (saved / "empty").mkdir(exist_ok=True)
    (saved / "empty/test_empty.py").write_text("def test_empty(): pass\n")
    gate = [*PYTEST, "--trt-engine=resnet18.engine", "--trt-only"]
    polygraphy = [*POLYGRAPHY, "run", "resnet18.engine", "--model-type=engine", "--trt"]
    polygraphy += ["--validate", "--input-shapes", "images:[8,3,224,224]"]
    run([*gate, "--trt-update"], saved)
    seconds = medians(
        9,
        pytest_start=lambda: run([*PYTEST, "-pno:trt"], saved / "empty"),
        bare=lambda: run([sys.executable, HERE / "bare.py", "resnet18.engine"], saved),
        gate=lambda: run(gate, saved),
    )
    goal(
        "gate / (bare + pytest)",
        seconds["gate"] / (seconds["bare"] + seconds["pytest_start"]),
        1.15,
    )
    medians(3, polygraphy=lambda: run(polygraphy, saved))


if __name__ == "__main__":
    models = Path(sys.argv[1]).absolute()
    exported(models, "resnet18")
    (models / "pytest-trt.toml").write_text(CONFIGURATION)
    for step in sys.argv[2:] or ("build", "check", "time"):
        globals()[step](models)
