"""With no `inputs` or `samples`: whether healthy models pass, and planted export faults fail.

usage: export_faults.py FOLDER [JOBS [MODEL...]]    (the export needs torch, timm and transformers 4)

A healthy model has no settings but its shapes. A faulty one has the healthy one as its `reference`.
With no GPU, that comparison is made on the CPU, and the healthy models prove nothing.
"""

import importlib.util
import json
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnx
from exports import MODELS
from measure import ENVIRONMENT, PYTEST, goal
from zoo.variants import halved

FULL = importlib.util.find_spec("tensorrt") is not None


def plant(model, name, nodes):
    """Put nodes between an input and all that read it."""
    graph, inputs = model.graph, {value.name for value in model.graph.input}
    for node in graph.node:
        node.input[:] = ["fault/new" if each == name else each for each in node.input]
    plain = {re.sub(r"\W", "_", each): each for each in inputs} | {"old": name}
    text = re.sub(r"(?<=[a-z0-9])\.(?=\d\.|[a-z])", "_", nodes)
    added = onnx.parser.parse_graph(f"g () => () {{ {text} }}").node
    for node in reversed(added):
        for names in (node.input, node.output):
            names[:] = [plain.get(each, f"fault/{each}") for each in names]
        graph.node.insert(0, node)


def gate(case):
    home, name, precision, fault, jobs = case
    folder = home / re.sub(r"\W+", "-", f"{name} {precision} {fault}")
    folder.mkdir(exist_ok=True)
    model, flags = onnx.load(home / f"{name}.onnx"), MODELS[name].flags
    if fault:
        plant(model, *MODELS[name].faults[fault])
    if precision == "FP16":
        model, flags = (model, f"{flags} --fp16") if FULL else (halved(model), flags)
    onnx.save(model, folder / "m.onnx")
    # The faults are the export's, so one kind of TensorRT-RTX's kernels shows them.
    settings = f'reference = "../{name}.onnx"\nkernels = "generic"' if fault else ""
    head = f'[models.m]\nonnx = "m.onnx"\nbuild = "{flags}"'
    (folder / "pytest-trt.toml").write_text(f"{head}\n{settings}")
    (folder / "pytest.ini").write_text("")
    options = ["-k", "reference"] if fault else ["--trt-update"]
    subprocess.run(
        [*PYTEST, "--trt", "--trt-gpu=optional", "--trt-report=report.json", *options],
        cwd=folder,
        env=ENVIRONMENT | {"PYTEST_XDIST_WORKER_COUNT": str(jobs)},
        stdout=subprocess.DEVNULL,
    )
    (folder / "m.onnx").unlink()
    report = json.loads((folder / "report.json").read_text())
    errors = [finding for finding in report["findings"] if finding["level"] == "error"]
    note = next(check["note"] for check in report["checks"] if check["id"].endswith("reference"))
    gaps = [gap["reason"] for gap in report["not_verified"] if not fault]
    said = [f"{f['rule']}: {f['message'].splitlines()[0]}" for f in errors[:3]] or [note, *gaps[:1]]
    print(f"{name}, {precision}, {fault or 'healthy'}: {report['verdict']}.", *said, flush=True)
    mismatch = any(finding["rule"] == "reference-mismatch" for finding in errors)
    return mismatch if fault else report["verdict"] == "passed"


def main(home, jobs, names):
    if absent := [name for name in names if not (home / f"{name}.onnx").exists()]:
        command = [sys.executable, "-m", "exports.export", home, *absent]
        subprocess.run(command, cwd=Path(__file__).parent, check=True)
    engines = [(home, name, precision) for precision in ("FP32", "FP16") for name in names]
    faulty = [(*each, fault, jobs) for each in engines for fault in MODELS[each[1]].faults]
    # A model's first case fills the cache for its others.
    faulty.sort(key=lambda case: list(MODELS[case[1]].faults).index(case[3]))
    with ProcessPoolExecutor(jobs) as pool:
        results = list(pool.map(gate, [*((*each, "", jobs) for each in engines), *faulty]))
    passed, caught = results[: len(engines)], results[len(engines) :]
    print(f"{sum(passed)} of {len(passed)} healthy engines pass.")
    print(f"{sum(caught)} of {len(caught)} faults fail as reference-mismatch.")
    goal("Healthy engines that do not pass", passed.count(False), 0)
    goal("Faults that are missed", 100 * caught.count(False) / len(caught), 5, "%")


if __name__ == "__main__":
    jobs = int(sys.argv[2]) if sys.argv[2:] else 1
    main(Path(sys.argv[1]).absolute(), jobs, sys.argv[3:] or list(MODELS))
