"""False alarms, caught slowdowns and the accuracy of our p50, on ResNet-50 and BERT.

usage: alarms.py FOLDER [RUNS [resnet50 | bert | bert-pooled]]    (needs a GPU and TensorRT-RTX)
"""

import json
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import ENVIRONMENT, PYTEST, goal, run
from models import OPT, build_engine

HERE = Path(__file__).parent.absolute()
AT_ONCE = 10
SETTINGS = """
[models.{name}]
engine = "{name}.engine"
reference = "../{name}.onnx"
batch-consistency = true
repeatability = true
guard-bytes = true
sweep = 8
{inputs}
[models.{name}.budget]
file-size = "+1%"
device-memory = "+5%"
precisions = {{ FP32 = "+1%" }}
latency-p50 = "+5%"
latency-p99 = "+50%"
"""
TOKENS = "inputs = { input_ids = { min = 0, max = 30521 }, attention_mask = { min = 1, max = 1 } }"
# Real work on the engine's stream, as much as makes an enqueue a tenth slower.
SLOWER = """
def pytest_trt_prepare_runtime(trt):
    from cuda.bindings import driver

    real, memory = trt.IExecutionContext.execute_async_v3, []

    def slower(self, stream):
        memory[:] = memory or [driver.cuMemAlloc({0})[1]]
        driver.cuMemsetD8Async(memory[0], 0, {0}, stream)
        return real(self, stream)

    trt.IExecutionContext.execute_async_v3 = slower
"""


def gate(folder, name, index, *arguments):
    report = folder / f"{name}-{index}.json"
    command = [*PYTEST, f"--trt-engine={name}.engine", f"--trt-report={report}", *arguments]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, env=ENVIRONMENT, stdout=subprocess.DEVNULL)
    data = json.loads(report.read_text())
    timed = (str(m["value"]) for m in data["measurements"] if m["unit"] == "ms")
    seconds = time.perf_counter() - start
    print(f"{name} {index}: {data['verdict']} in {seconds:.0f} s", *timed, flush=True)
    return data


def p50(report):
    return next(m["value"] for m in report["measurements"] if m["metric"] == "latency-p50")


def alarmed(report):
    for finding in report["findings"]:
        print(f"  {finding['model']}: {finding['rule']}: {finding['message'][:600]}")
    return report["verdict"] == "failed" or bool(report["findings"])


def gates(folder, name, runs, *arguments):
    """Several share the GPU, as under xdist, and each latency check has to get it to itself."""
    reports = []
    for first in range(0, runs, AT_ONCE):
        with ThreadPoolExecutor(AT_ONCE) as pool:
            wave = range(runs)[first : first + AT_ONCE]
            reports += pool.map(lambda index: gate(folder, name, index, *arguments), wave)
    return reports


def main(models, runs, name):
    folder = models / f"alarms-{name}"
    folder.mkdir(parents=True, exist_ok=True)
    inputs = TOKENS if "input_ids" in OPT[name] else ""
    (folder / "pytest-trt.toml").write_text(SETTINGS.format(name=name, inputs=inputs))
    plan = folder / f"{name}.engine"
    build_engine(models, name, plan, "--profilingVerbosity=detailed")
    if alarmed(gate(folder, name, "update", "--trt-update")):
        sys.exit("The baseline could not be recorded.")

    unchanged = gates(folder, name, runs)
    print(*(f"  {c['id']}: {c['note'][:150]}" for c in unchanged[0]["checks"][6:]), sep="\n")
    print("  not verified:", {gap["reason"] for r in unchanged for gap in r["not_verified"]})
    goal(f"{name}: alarms in {runs} runs", sum(map(alarmed, unchanged)), 0)

    # Like our timed runs, the three that count restore their kernels.
    (cache := folder / "bare.cache").unlink(missing_ok=True)
    loop = [sys.executable, HERE / "bare_latency.py", plan, json.dumps(OPT[name]), cache]
    print(f"  p50 of a bare loop that compiles its kernels: {json.loads(run(loop)[1])[0]:.4f} ms")
    bares, extras = zip(*(json.loads(run(loop)[1]) for _ in range(3)), strict=True)
    ours = [p50(report) for report in unchanged]
    usual = statistics.median(ours)
    print(f"  p50: ours {min(ours):.4f} to {max(ours):.4f} ms, the bare loop's {sorted(bares)}")
    off = 100 * abs(usual / statistics.median(bares) - 1)
    goal(f"{name}: our p50 of {usual:.4f} off the bare loop's", off, 3, "%")

    (folder / "slower.py").write_text(SLOWER.format(statistics.median(extras)))
    slowed = gates(folder, name, runs, "-p", "slower", "-k", "latency")
    growth = statistics.median(map(p50, slowed)) / usual - 1
    missed = sum([f["rule"] for f in r["findings"]] != ["budget-exceeded"] for r in slowed)
    goal(f"{name}: {growth:.1%} slower, missed in {runs} runs", missed, runs // 20)


if __name__ == "__main__":
    for model in sys.argv[3:] or ("resnet50", "bert"):
        main(Path(sys.argv[1]).absolute(), int(sys.argv[2]) if len(sys.argv) > 2 else 20, model)
