"""A model's build flags as another release takes them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from msgspec.structs import replace

from pytest_trt.catalog import asked_for
from pytest_trt.cli.upgrade.precisions import strongly_typed
from pytest_trt.facts.build import BuildOptions
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import names
from pytest_trt.rules.table import RULES
from pytest_trt.selection.models import Model
from pytest_trt.trtexec import parse_words
from pytest_trt.trtexec.releases import for_release

_PRECISION_FLAG = (
    r"--(fp16|bf16|fp8|int[48]|best|calib\w*"
    r"|layerPrecisions|layerOutputTypes|precisionConstraints)"
)
_OF_PRECISION = re.compile(
    rf"does not take {_PRECISION_FLAG}\.|^The build uses (BuilderFlag\.(FP16|BF16|INT8"
    r"|\w+_CONSTRAINTS)|a calibration cache|precisions for single layers), which"
)
_IN_THE_LINE = re.compile(r"Take it out\.|Write .* in its place\.")


def is_strong(version: str) -> bool:
    """Return whether a release has only strong typing. Version 1 is TensorRT-RTX."""
    return asked_for(version)[0] not in (8, 9, 10)


def new_words(model: Model, version: str) -> list[str]:
    return for_release(model.line.words, asked_for(version))


def changed_flags(model: Model, version: str) -> list[str]:
    """Return the words of the model's line that a release does not take as they are."""
    kept = new_words(model, version)
    return [word for word in model.line.words if word not in kept]


def new_line(model: Model, version: str) -> str:
    if not (words := new_words(model, version)):
        return "The build then has no flags."
    return f"The new line is:\n  {shlex.join(['trtexec', *words])}"


def judge_change(model: Model, version: str) -> Finding | None:
    """Return a finding with the whole new line, if the model has a line and that has to change."""
    if not (changed := changed_flags(model, version)):
        return None
    flags = names(word.partition("=")[0] for word in changed)
    message = f"TensorRT {version} needs a change to {flags}. {new_line(model, version)}"
    return RULES["build-line-changed"].finding(message)


def with_refused_flags(lost: Finding, model: Model, version: str) -> Finding:
    flags = (word.partition("=")[0] for word in changed_flags(model, version))
    if refused := [flag for flag in flags if re.fullmatch(_PRECISION_FLAG, flag)]:
        said = f"trtexec {version} does not take {names(refused, len(refused))}."
        return replace(lost, message=f"{lost.message}\n{said}")
    return lost


def once_for_the_line(
    found: Sequence[Finding], model: Model, version: str, lost: Finding | None
) -> list[Finding]:
    """Return the findings, with one for all flags that the release lacks.

    The precision flags are left to `lost`, which has all the steps for them.
    """
    found = [each for each in found if not (lost and _OF_PRECISION.search(each.headline))]
    refused = [each for each in found if each.rule == "trtexec-would-refuse"]
    if not refused or not changed_flags(model, version):
        return [*found, *filter(None, [None if lost else judge_change(model, version)])]
    message = "\n".join(each.message for each in refused)
    # The new line shows what is only taken out or written in another way.
    steps = (each.remedy for each in refused if not _IN_THE_LINE.fullmatch(each.remedy))
    remedy = "\n".join((*dict.fromkeys(steps), new_line(model, version)))
    merged = replace(refused[0], message=message, remedy=remedy)
    return [merged, *(each for each in found if each not in refused)]


def new_options(model: Model, version: str) -> BuildOptions:
    """Return the options of the new line, or those that the release can use of the old ones."""
    options = model.build
    if changed_flags(model, version) and not model.recorded:
        options = parse_words(new_words(model, version), model.project.root).options
    return strongly_typed(options) if is_strong(version) else options
