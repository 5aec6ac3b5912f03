"""`pytest-trt doctor`: what this machine can check, found by building and running a model."""

from __future__ import annotations

import contextlib
import importlib.util
import platform
import tempfile
from argparse import Namespace
from pathlib import Path

from pytest_trt.cli.answer import Answer
from pytest_trt.facts.captured import Environment, Obstacle
from pytest_trt.facts.findings import Blocked, Finding, Gap
from pytest_trt.facts.requests import Case, Setup
from pytest_trt.files.cache import cache_folder
from pytest_trt.rules.failures.load import judge_obstacle
from pytest_trt.runtime import modules
from pytest_trt.selection.models import Model, complete
from pytest_trt.session import ModelSession
from pytest_trt.session.building import NotBuilt
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.settings.options import Options
from pytest_trt.settings.project import load_project
from pytest_trt.worker.client import Worker
from pytest_trt.worker.connection import STEP_SECONDS
from pytest_trt.worker.protocol import Start, Started

# The ONNX model `y = Relu(x)`, both float[4], in opset 17.
RELU = bytes.fromhex(
    "08083a350a0e0a0178120179220452656c753a001201675a0f0a0178120a0a08080112040a020804"
    "620f0a0179120a0a08080112040a02080442040a001011"
)


def doctor(arguments: Namespace, answer: Answer) -> None:
    from importlib.metadata import version

    from pytest_trt.runtime.host import installed

    project = load_project(Path.cwd())
    rows = {
        "pytest-trt": version("pytest-trt"),
        "Python": platform.python_version(),
        "configuration": str(project.file or "none"),
        "snapshots": str(project.snapshots),
        "cache": str(cache_folder() or "none, since there is no HOME. Set PYTEST_TRT_CACHE_DIR."),
    }
    forced = modules.forced()
    with tempfile.TemporaryDirectory(prefix="pytest-trt-") as folder:
        path = Path(folder, "relu.onnx")
        path.write_bytes(RELU)
        libraries: list[str | None] = [forced] if forced else [*installed()]
        for library in libraries or [None]:
            # cuBLAS and cuDNN are slow to start.
            options = Options(build="--tacticSources=-CUBLAS,-CUBLAS_LT,-CUDNN", library=library)
            model = complete(Model(path.stem, path, "onnx", id=path.name), options, to_run=False)
            with contextlib.closing(ModelSession(model, options)) as session:
                for finding in _examine(session, library, rows, answer):
                    if finding not in answer.findings:
                        answer.findings.append(finding)
    can = _abilities({step for row in libraries for step in rows.get(row or "", "").split(", ")})
    rows["can check"] = ", ".join(name for name, able in can.items() if able)
    rows["cannot check"] = ", ".join(name for name, able in can.items() if not able) or "nothing"
    if arguments.gpu == "optional" and rows.get("GPU") == "none":
        lacks = [f for f in answer.findings if f.rule in ("gpu-missing", "tensorrt-missing")]
        answer.findings = [finding for finding in answer.findings if finding not in lacks]
        answer.gaps += (Gap("doctor", finding.headline) for finding in lacks)
    answer.data["environment"] = rows
    answer.before += (f"{name + ':':19}{value}" for name, value in rows.items())


def _abilities(done: set[str]) -> dict[str, bool]:
    def has(module: str) -> bool:
        return importlib.util.find_spec(module) is not None

    builds, runs = "builds" in done, "runs" in done
    return {
        "file headers": True,
        "snapshots": True,
        "ONNX contracts": builds or has("onnx"),
        "ONNX builds": builds,
        "Triton configs": has("tritonclient"),
        "DeepStream configs": True,
        "engines": runs,
        "engines against ONNX Runtime": runs and has("onnxruntime"),
    }


def _examine(
    session: ModelSession, module: str | None, rows: dict[str, str], answer: Answer
) -> list[Finding]:
    """Add the GPU and one TensorRT to `rows`, and return what stops them from running a model."""
    try:
        environment = session.environment()
    except Blocked as blocked:
        return [blocked.finding]
    device = environment.device
    rows["GPU"] = f"{device}, driver for CUDA {device.cuda_version}" if device else "none"
    findings = [judge_obstacle(environment.gpu_obstacle)] if environment.gpu_obstacle else []
    if module is not None and module not in modules.builders([module], gpu=device is not None):
        with contextlib.closing(Worker()) as worker:
            reply = worker.ask(Start(Setup((module,))), STEP_SECONDS)
        started = reply.environment if isinstance(reply, Started) else Environment(None, None)
        rows[module] = started.library.version if started.library else "not usable"
        if started.library is None:
            crashed = Obstacle("no-tensorrt", f"{module} crashes when it is imported")
            return [*findings, judge_obstacle(started.library_obstacle or crashed)]
        answer.gaps.append(
            Gap("doctor", f"{module} cannot build a test model here, so none was run")
        )
        return findings
    row = module or "TensorRT"
    rows[row] = environment.library.version if environment.library else "not usable"
    try:
        session.plan()
        rows[row] += ", builds"
        session.loaded()
        rows[row] += ", loads"
        faults = ModelExecutor(session).execute(Case(0, "opt"))[1]
        rows[row] += "" if faults else ", runs"
    except NotBuilt:  # With no GPU, only a TensorRT that is missing or broken gets here.
        faults = [judge_obstacle(obstacle)] if (obstacle := environment.library_obstacle) else []
    except Blocked as blocked:
        faults = [blocked.finding]
    return findings + faults
