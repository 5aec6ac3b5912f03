"""The benchmarks' models, and their engines."""

import sys
from pathlib import Path

from measure import run

_RANGES = {
    "resnet50": {"images": [(batch, 3, 224, 224) for batch in (1, 8, 32)]},
    "bert": dict.fromkeys(("input_ids", "attention_mask"), ((1, 8), (4, 128), (8, 256))),
}
_RANGES |= {"bert-pooled": _RANGES["bert"], "resnet18": _RANGES["resnet50"]}
OPT = {model: {name: r[1] for name, r in ranges.items()} for model, ranges in _RANGES.items()}
_BUILD = """
import sys, pathlib
from pytest_trt import trtexec
from pytest_trt.facts.build import Recipe
from pytest_trt.facts.requests import Setup
from pytest_trt.runtime import build, host
started, environment = host.start(Setup(("tensorrt_rtx",)), lambda trt: None)
for onnx, plan in zip(sys.argv[2::2], sys.argv[3::2]):
    build.build(started, pathlib.Path(onnx), Recipe(trtexec.parse_flags(sys.argv[1])), pathlib.Path(plan))
print(environment.library, "on", environment.device)
"""


def flags(model):
    def listed(index):
        return ",".join(f"{n}:{'x'.join(map(str, r[index]))}" for n, r in _RANGES[model].items())

    return " ".join(f"--{p}Shapes={listed(i)}" for i, p in enumerate(("min", "opt", "max")))


def exported(folder, model):
    path = folder / f"{model}.onnx"
    if not path.exists():
        run([sys.executable, Path(__file__).with_name("export_models.py"), folder, model])
    return path


def build(trtexec_flags, plans):
    """Build each ONNX model of `plans` into its plan. Return the TensorRT and the GPU that did."""
    files = (file for pair in plans.items() for file in pair)
    return run([sys.executable, "-c", _BUILD, trtexec_flags, *files])[1].strip()


def build_engine(folder, model, plan, more=""):
    return build(f"{flags(model)} {more}", {exported(folder, model): plan})
