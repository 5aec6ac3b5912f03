"""`upgrade --with` on a pretrained ResNet-18 built with --fp16: as it is, and once it is converted.

usage: upgrade.py TODAY NEW MODEL.onnx [--converted FILE] [--reports FOLDER]

TODAY is a Python with TensorRT 8 or 10, and NEW one with a strongly typed release. The first run has
to fail as precision-lost. Its ModelOpt command is then run with this Python, unless --converted
names what that command has written elsewhere. With the printed settings, the second run has to pass.
Today's engine is built once, and the new one twice.
"""

import argparse
import json
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from measure import run

SHAPES = (
    "--minShapes=images:1x3x224x224 --optShapes=images:8x3x224x224 --maxShapes=images:8x3x224x224"
)
SETTINGS = {
    "onnx": '"resnet18.onnx"',
    "build": f'"{SHAPES} --fp16 --avgTiming=1 --tacticSources=-CUBLAS,-CUBLAS_LT,-CUDNN"',
}


def upgrade(arguments, folder, settings, name):
    """Print what the command prints. Return its errors."""
    lines = (f"{key} = {value}" for key, value in settings.items())
    (folder / "pytest-trt.toml").write_text("\n".join(("[models.resnet18]", *lines, "")))
    report = (arguments.reports or folder).absolute() / name
    words = ["upgrade", "--with", arguments.new, "-o", f"{report}.json", "-o", f"{report}.html"]
    print(f"$ pytest-trt {shlex.join(words[:3])}    # {name}", flush=True)
    seconds, output = run(
        [arguments.today, "-m", "pytest_trt", *words], folder, int(name == "as-it-is")
    )
    print(f"{output}That took {seconds:.0f} s.\n", flush=True)
    findings = json.loads(Path(f"{report}.json").read_text())["findings"]
    return [finding for finding in findings if finding["level"] == "error"]


def convert(arguments, folder, remedy):
    """Do as the remedy says, and return the settings that it gives."""
    (command,) = re.findall(r"(?m)^  python (.*)", remedy)
    settings = dict(re.findall(r'(?m)^  (\w+) = (".*")', remedy))
    if arguments.converted:
        shutil.copy(arguments.converted, folder / json.loads(settings["onnx"]))
    else:
        run([sys.executable, *shlex.split(command)], folder)
    return settings


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    for name in ("today", "new"):
        parser.add_argument(
            name, type=lambda text: str(Path(shutil.which(text) or text).absolute())
        )
    parser.add_argument("model", type=Path)
    parser.add_argument("--converted", type=Path)
    parser.add_argument("--reports", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(arguments.model, folder / "resnet18.onnx")
        errors = upgrade(arguments, folder, SETTINGS, "as-it-is")
        lost = [error for error in errors if error["rule"] == "precision-lost"]
        if not lost:
            sys.exit("As it is, the model had to fail as precision-lost.")
        settings = SETTINGS | convert(arguments, folder, lost[0]["remedy"])
        upgrade(arguments, folder, settings, "converted")
    print("It fails as it is, and passes once it is converted.")


if __name__ == "__main__":
    main()
