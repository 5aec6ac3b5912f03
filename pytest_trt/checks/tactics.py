"""The `tactics` check: the builder's choices against those recorded for this GPU and TensorRT."""

from __future__ import annotations

from msgspec.structs import replace

from pytest_trt.capture import Capture
from pytest_trt.checks.recording import missing, record, records
from pytest_trt.checks.result import Result
from pytest_trt.checks.run import Run
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.text import count, names
from pytest_trt.files.tactics import dump_tactics
from pytest_trt.rules.build import compare_tactics
from pytest_trt.rules.table import RULES


def check_tactics(run: Run, capture: Capture, result: Result) -> None:
    model = capture.model
    current = capture.tactics()
    unknown = sum(not tactic.is_known for tactic in current.layers.values())
    if unknown == len(current.layers):
        remedy = (
            "Build it with --profilingVerbosity=detailed, or take `tactics` out of its settings."
        )
        if current.method == "timing-cache":
            remedy = "Build it with --profilingVerbosity=detailed, and check it with --trt-engine."
        raise Blocked(RULES["unsupported"].finding("The engine names no tactic.", remedy=remedy))
    result.note = str(current)
    if unknown:
        result.gaps.append(
            f"the tactics of {count(unknown, 'layer')}, which TensorRT does not name"
        )
    if model.source == "onnx" and (unrecorded := capture.built().unrecorded):
        result.gaps.append(f"the tactics of {names(unrecorded)}, which TensorRT's log leaves out")
    path, stored = capture.recorded_tactics()
    label = run.label(path)
    changes = [] if stored is None else compare_tactics(stored, current)
    if records(run, model, path):
        if stored != current:
            record(run, model, result, path, dump_tactics(current), changes)
    elif stored is None:
        raise missing(label)
    else:
        if model.settings.tactics == "replay":  # Then the build is not the reproducible one.
            changes = [replace(change, level="error") for change in changes]
        result.add(run.policy, model.name, [replace(change, file=label) for change in changes])
