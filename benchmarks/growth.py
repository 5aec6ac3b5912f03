"""How the gate grows with its models, tensors, waivers and files, and what --trt-reuse costs.

usage: growth.py [models] [tensors] [waivers] [tracked] [reuse]

It needs no GPU. The worker's answers are recordings, so that the figures are of our own code.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import onnx
from measure import PYTEST, goal, medians, peak_mib, read, run

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))

from support.plans import plan_bytes  # noqa: E402

PATHS = os.pathsep.join(map(str, (TESTS, TESTS.parent)))  # This checkout, whichever is installed.
REPLAY = ["-p", "support.replay"]
REPORTS = ["--trt-report=r.json", "--trt-report=r.html", "--trt-report=r.md"]


def write_engine(path, size=0):
    """Write a file that the recorded worker takes for a ReLU, with random bytes in it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    body = os.urandom(64) + bytes(size) + b"relu".rjust(100)
    path.write_bytes(plan_bytes("1.4.0.76", rtx=True, body=body))


def grows(folder, noun, sizes, prepare):
    """Compare the cost of one more item at the large size with that at the middle one."""
    variables = {"PYTHONPATH": PATHS, "PYTEST_TRT_CACHE_DIR": str(folder / "cache")}
    gates, costs = {}, []
    for size in sizes:
        (inside := folder / str(size)).mkdir()
        gates[size] = [*PYTEST, *prepare(inside, size), *REPORTS], inside
        run([*gates[size][0], "--trt-update"], inside, **variables)
    # The sizes take turns, so that drift hits all alike.
    rounds = [{size: run(*gates[size], **variables)[0] for size in sizes} for _ in range(7)]
    for size, (command, inside) in gates.items():
        seconds = min(each[size] for each in rounds)
        costs.append((seconds, peak_mib(command[2:], inside, **variables)))
        print(f"{size:6,} {noun}: {seconds:5.2f} s {costs[-1][1]:5.0f} MiB")
    for index, cost in enumerate(("time", "memory")):
        small, middle, large = (each[index] for each in costs)
        late, early = (
            (large - middle) / (sizes[2] - sizes[1]),
            (middle - small) / (sizes[1] - sizes[0]),
        )
        goal(f"{cost} of one more, late / early", late / early, 1.25)


def models(folder):
    def prepare(inside, number):
        lines = []
        for index in range(number):
            write_engine(inside / f"engines/{index}.engine")
            lines.append(f'models.m{index}.engine = "engines/{index}.engine"')
        (inside / "pytest-trt.toml").write_text("\n".join(lines))
        return [*REPLAY, "--trt-engine=engines"]

    grows(folder, "models", (20, 100, 200), prepare)


def tensors(folder):
    def prepare(inside, number):
        pairs = range(number // 2)
        inputs, outputs = (", ".join(f"float[N,3] {side}{i}" for i in pairs) for side in "xy")
        nodes = " ".join(f"y{i} = Relu(x{i})" for i in pairs)
        head = '<ir_version: 10, opset_import: ["": 21]>'
        onnx.save(
            onnx.parser.parse_model(f"{head} g ({inputs}) => ({outputs}) {{ {nodes} }}"),
            inside / "m.onnx",
        )
        (inside / "pytest-trt.toml").write_text(
            'models.m = { onnx = "m.onnx", build = "--fp16 --minShapes=x*:1x3 --maxShapes=x*:4x3" }\n'
            'pipelines.p.links = ["m:y* -> m:x*"]'
        )
        return ["--trt", "--trt-gpu=optional"]

    grows(folder, "tensors", (100, 3000, 10_000), prepare)


def commit(folder, absent=0):
    """Commit the folder, and as many further files that are only in git."""

    def git(*arguments, text=""):
        command = ["git", "-c", "user.name=ci", "-c", "user.email=ci@example.com", *arguments]
        return subprocess.check_output(command, cwd=folder, input=text, text=True).strip()

    git("init", "-q")
    git("add", "--all")
    blob = git("hash-object", "-w", "--stdin")
    rows = (f"100644 {blob}\tdata/{index // 100}/{index}.npz\n" for index in range(absent))
    git("update-index", "--index-info", text="".join(rows))
    git("commit", "-qm", "release")


def released(folder, number, absent=0):
    """Commit some models with their snapshots, and return the command that compares with that."""
    lines = []
    for index in range(number):
        write_engine(folder / f"engines/{index}.engine")
        lines.append(f'models.m{index}.engine = "engines/{index}.engine"\n')
    (folder / "pytest-trt.toml").write_text("".join(lines))
    options = [*REPLAY, "--trt", "--trt-only"]
    run([*PYTEST, *options, "--trt-update"], folder, PYTHONPATH=PATHS)
    commit(folder, absent)
    return [*options, "--trt-against=HEAD"]


def waivers(folder):
    def prepare(inside, number):
        options = released(inside, 1)
        with (inside / "pytest-trt.toml").open("a") as stream:
            for index in range(number):
                stream.write(
                    f'[[waivers]]\nmodel = "m0"\nrule = "input-added"\ntensor = "x{index}.*"\n'
                    'reason = "agreed"\nexpires = 2999-01-01\n'
                )
        return options

    grows(folder, "new waivers", (30, 3000, 9000), prepare)


def tracked(folder):
    variables = {"PYTHONPATH": PATHS, "PYTEST_TRT_CACHE_DIR": str(folder / "cache")}
    gates = {}
    for files in (0, 100_000):
        for number in (1, 101):
            (inside := folder / f"{files}-{number}").mkdir()
            command = [*PYTEST, *released(inside, number, files)]
            gates[f"{number} with {files:,} files"] = partial(run, command, inside, **variables)
    one, many, one_among, many_among = medians(5, **gates).values()
    ratio = (many_among - one_among) / (many - one)
    goal("one more model, with 100,000 other files / with none", ratio, 1.25)


def reuse(folder):
    paths = [folder / f"engines/{index}.engine" for index in range(200)]
    for path in paths:
        write_engine(path, 25 << 20)
    variables = {"PYTHONPATH": PATHS, "PYTEST_TRT_CACHE_DIR": str(folder / "cache")}
    command = [*PYTEST, *REPLAY, "--trt-engine=engines", "--trt-reuse"]
    run([*command, "--trt-update"], folder, **variables)
    times = medians(3, gate=lambda: run(command, folder, **variables), reading=lambda: read(paths))
    goal(
        "200 unchanged engines of 25 MiB, beyond reading them",
        times["gate"] - times["reading"],
        2,
        " s",
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("models", "tensors", "waivers", "tracked", "reuse"):
        with tempfile.TemporaryDirectory() as scratch:
            globals()[part](Path(scratch))
