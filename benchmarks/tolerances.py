"""False alarms and caught faults of `reference` and `batch`, with no tolerance set, on the zoo.

usage: tolerances.py FOLDER [JOBS [MODEL...]]    (needs a GPU and polygraphy; the export needs more)
"""

import json
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from measure import ENVIRONMENT, PYTEST, goal
from zoo import ZOO, exported
from zoo.cases import FULL, Case
from zoo.faults import FAULTS

HERE = Path(__file__).parent.absolute()
BEYOND_ROUNDING = 3  # A fault counts if it makes the engine's error so many times as large.


def gate(case):
    """Return whether the checks passed, what they said, and what the observer saw."""
    _, reference = case.write()
    settings = f'reference = {{ path = "{reference}", points = ["opt"] }}\n'
    batch = "batch-consistency = true" if ZOO[case.model].batch > 1 else ""
    case.configure(settings + ('kernels = "generic"' if case.fault else batch))
    command = [*PYTEST, "-p", "zoo.observer", "--trt", "-k", "reference or batch or observe"]
    variables = {"PYTHONPATH": f"{HERE}:{ENVIRONMENT.get('PYTHONPATH', '')}"}
    subprocess.run(
        [*command, "--trt-report=report.json"],
        cwd=case.folder,
        env=ENVIRONMENT | variables,
        stdout=subprocess.DEVNULL,
    )
    (case.folder / "m.onnx").unlink()
    report = json.loads((case.folder / "report.json").read_text())
    notes = {check["id"].partition("::")[2]: check["note"] for check in report["checks"]}
    said = [finding["message"].replace("\n", " ") for finding in report["findings"]]
    gaps = [gap["reason"] for gap in report["not_verified"] if gap["reason"] != "deselected"]
    result = {
        "case": str(case),
        "passed": report["verdict"] != "failed",
        "said": said,
        "gaps": gaps,
    }
    result |= {"note": notes["reference"], **json.loads(notes["observe"] or "{}")}
    print(json.dumps(result), flush=True)
    return result


def engines(folder, models):
    for model in models:
        if FULL or not ZOO[model].full_only:
            yield from (Case(folder, model, precision) for precision in ("fp32", "fp16"))
    if FULL and "resnet18" in models:
        yield from (Case(folder, "resnet18", precision) for precision in ("int8", "int8-qdq"))


def faults_of(engine):
    fitting = (name for name in FAULTS if name != "overflow" or engine.precision == "fp16")
    names = () if engine.precision.startswith("int8") else fitting
    return [Case(engine.home, engine.model, engine.precision, name) for name in names]


def summarize(healthy, faulty):
    """`faulty` has each result with that of its healthy engine."""
    ran = [result for result in healthy if "errors" in result]
    print(f"{len(ran)} of {len(healthy)} unaltered engines were built and run.")
    goal("Unaltered engines that fail", sum(not result["passed"] for result in ran), 0)
    print(f"With Polygraphy's defaults: {sum(not result['polygraphy'] for result in ran)}")
    growths = [
        (
            max(error / max(base["errors"][run], 1e-9) for run, error in result["errors"].items()),
            result,
        )
        for result, base in faulty
        if "errors" in result
    ]
    for low, high in ((0, BEYOND_ROUNDING), (BEYOND_ROUNDING, 10), (10, float("inf"))):
        some = [result for growth, result in growths if low <= growth < high]
        ours, theirs = (sum(not each[key] for each in some) for key in ("passed", "polygraphy"))
        print(
            f"Error {low} to {high} times the healthy: {ours} of {len(some)} caught, {theirs} by Polygraphy"
        )
    real = [result for growth, result in growths if growth >= BEYOND_ROUNDING]
    missed = [result["case"] for result in real if result["passed"]]
    goal("Faults beyond rounding that are missed", 100 * len(missed) / max(len(real), 1), 5, "%")
    print("Missed:", *missed)


def main(folder, jobs, models):
    exported(folder, models, quantized=FULL)
    cases = list(engines(folder, models))
    with ProcessPoolExecutor(jobs) as pool:
        healthy, pending = [], []
        for case, result in zip(cases, pool.map(gate, cases), strict=True):
            healthy.append(result)
            # An engine that is wrong on the same kernels before the fault would catch any.
            right = "errors" in result and all("specialized" in said for said in result["said"])
            pending += [(pool.submit(gate, each), result) for each in faults_of(case) if right]
        summarize(healthy, [(future.result(), base) for future, base in pending])


if __name__ == "__main__":
    main(
        Path(sys.argv[1]).absolute(),
        int(sys.argv[2]) if sys.argv[2:] else 1,
        sys.argv[3:] or list(ZOO),
    )
