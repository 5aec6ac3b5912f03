"""The verdict on a model's build flags, wherever they come from. It needs no worker."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from pytest_trt.catalog import asked_for, has_weak_typing
from pytest_trt.facts.findings import Finding
from pytest_trt.rules.build_settings import built_into
from pytest_trt.rules.target.flags import judge_flags
from pytest_trt.rules.target.references import judge_attentions, judge_calibration, judge_pins
from pytest_trt.session.model_files import ModelFiles
from pytest_trt.settings.project import Target

# How a builder words each fault, and how the verdict on the flags does.
_SAME_CAUSE = {
    r"would do nothing in a strongly typed|cannot honour|cannot make it": (
        r"does not take|does not have\. The|asks for a DLA|needs compute capability"
    ),
    r"require hardware with": r"which compute capability",
    r"No layer is called": r"No layer is called",
    r"The model's attentions are": r"The model's attentions are",
    r"no effect without --precisionConstraints": r"Without --precisionConstraints",
    r"INT8 calibration cache|took no scale": r"calibration cache|--calib names",
}


def judge_line(files: ModelFiles, target: Target) -> list[Finding]:
    """Return what is wrong with the flags of a `build`, `script`, `command` or nvinfer config."""
    model = files.model
    by_python = model.recorded is not None and model.recorded.by == "python"
    is_typed = model.is_from_onnx and model.build.precision_options and (target.major or 0) > 10
    built_in = built_into(files.graph()) if is_typed else ()
    by_trtexec = not (by_python or model.nvinfer)
    findings = judge_flags(model.line, target, by_trtexec=by_trtexec, built_in=built_in)
    # A Python build pins the layers themselves, and has its own calibrator.
    weak = not model.build.strongly_typed and has_weak_typing(target.major)
    if weak and not by_python and model.build.precision_options:
        findings += _references(files, target)
    if model.build.decomposable_attentions and model.is_from_onnx:
        findings += judge_attentions(model.build.decomposable_attentions, files.graph())
    if nvinfer := model.nvinfer:
        from pytest_trt.consumers.deepstream.remedies import explain_failure

        return [explain_failure(nvinfer, finding) for finding in findings]
    return findings


def _references(files: ModelFiles, target: Target) -> Iterator[Finding]:
    model = files.model
    graph = files.graph() if model.is_from_onnx else None
    yield from judge_pins(
        model.build, graph, asked_for(target.tensorrt) if target.tensorrt else None
    )
    if cache := model.build.calibration_cache:
        # A command may delete the cache that it has made.
        had_it = model.recorded and model.recorded.had_calibration_cache
        if not had_it or Path(cache).exists():
            yield from judge_calibration(Path(cache), graph)


def causes_of(failure: Finding, files: ModelFiles) -> list[Finding]:
    """Return the findings on the flags that a failed build only repeats, or else that failure."""
    said = "\n".join((failure.message, *failure.log))
    ours = [cause for symptom, cause in _SAME_CAUSE.items() if re.search(symptom, said)]
    found = judge_line(files, files.model.target) if ours else []
    return [each for each in found if re.search("|".join(ours), each.message)] or [failure]
