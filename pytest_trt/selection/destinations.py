"""Find a trtexec line that saves its engine where another model's belongs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import quote
from pytest_trt.rules.table import RULES
from pytest_trt.selection import scripts
from pytest_trt.selection.models import Model
from pytest_trt.selection.script_builds import BuildCall
from pytest_trt.selection.triton import configured_folder
from pytest_trt.settings.options import absolute

# After any of these, the same path may be another file, or only one of two lines may run.
_MAY_SEPARATE = re.compile(
    r"(?i)(?<![\w./=-])(?:cd|pushd|popd|chdir|set-location|workdir|from|else|elif|exit|goto|return"
    r"|mv|cp|scp|rsync|tar|move|x?copy|ren|(?:move|copy|rename)-item)(?![\w./-])|;;|\|\|\s*\S*trtexec"
)


def judge_destination(model: Model) -> list[Finding]:
    """Return at most one finding, about the script's line that builds this model."""
    if not model.scripted or model.settings.script is None:
        return []
    path = absolute(model.project.root, model.settings.script)
    script = scripts.read(path)
    own = script.build_for(model.path, model.name, model.project.root)
    target, line = own.engine, own.call.line
    if not target.name or target.parts[:2] == ("/", "dev"):
        return []
    clashes = (*_other_lines(script, own), *_other_models(model, target))
    label = model.project.label(path)
    head = f"{label}, line {line}, saves {quote(model.path.name)} as {quote(str(target))}."
    findings = (RULES["engine-overwritten"].finding(f"{head}\n{clash}") for clash in clashes[:1])
    return [replace(finding, file=label, line=line) for finding in findings]


def _other_lines(script: scripts.Script, own: BuildCall) -> Iterator[str]:
    target, source = own.engine, own.onnx
    for other in script.builds:
        built = other.onnx
        is_same = scripts.likeness(built, source) == min(len(built.parts), len(source.parts))
        if other.engine != target or is_same:
            continue
        first, last = sorted((own.call.line, other.call.line))
        between = "\n".join(text for at, text in script.lines.items() if first <= at <= last)
        # A step that names the file may have taken the first engine away.
        is_used = target.name in re.sub(r"--saveEngine=\S+", "", between)
        if not is_used and not _MAY_SEPARATE.search(between):
            yield f"Line {other.call.line} saves {quote(str(built))} as the same file."


def _other_models(model: Model, target: Path) -> Iterator[str]:
    project = model.project

    def is_for(name: str, onnx: Path, triton: Path | None) -> bool:
        if target.parent.name.isdecimal() and target.stem == "model":  # As in a Triton repository.
            return target.parent.parent.name == (triton.name if triton else name)
        return target.stem != "model" and target.stem in (name, onnx.stem)

    if is_for(model.name, model.path, configured_folder(project, model.settings)):
        return
    for name, settings in project.settings.models.items():
        onnx = settings.onnx and absolute(project.root, settings.onnx)
        if onnx and onnx != model.path and is_for(name, onnx, configured_folder(project, settings)):
            yield f"That is the plan of {quote(name)}, whose model is {quote(project.label(onnx))}."
