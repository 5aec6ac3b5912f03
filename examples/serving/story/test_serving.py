"""A model with two consumers, played in a temporary folder. Needs no GPU."""

import os
import shutil
import subprocess
import sys
from pathlib import Path


def test_serving(tmp_path):
    folder = shutil.copytree(Path(__file__).parent.parent, tmp_path / "serving")
    config = folder / "model_repository/detector/config.pbtxt"
    # Some runs fail on purpose, which must not annotate the workflow that this test runs in.
    environment = {key: value for key, value in os.environ.items() if "GITHUB_" not in key}

    def python(line):
        command = [sys.executable, *line.split()]
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    def gate(options="--trt"):
        return python(f"-m pytest --trt-only --trt-gpu=optional {options}")

    generated = python("-m pytest_trt triton generate trt-snapshots/detector.json")
    assert generated.stdout == config.read_text()

    # The configs suit the model.
    python("export.py")
    assert gate("--trt --trt-save=build").returncode == 0

    # Triton would not find a plan under this name.
    plan = shutil.move(folder / "build/detector.engine", config.parent / "1/model.engine")
    output = gate("--trt-engine=model_repository").stdout
    assert 'default_model_filename: "model.engine"' in output

    # With no GPU, TensorRT-RTX built it. That tells the contract, but Triton cannot load the plan.
    assert ("triton-rtx-plan" in output) == plan.read_bytes().startswith(b"vtrt")
    plan.unlink()

    # A renamed output breaks both consumers, and updating the snapshot fixes neither.
    python("export.py logits")
    output = gate().stdout
    assert "It breaks Triton" in output
    assert "It breaks DeepStream" in output
    updated = gate("--trt --trt-update")
    assert updated.returncode == 1
    assert 'Write name: "logits"' in updated.stdout
    assert "Write output-blob-names=logits" in updated.stdout
    for path in (config, folder / "deepstream/detector.txt"):
        path.write_text(path.read_text().replace("scores", "logits"))
    assert gate().returncode == 0
