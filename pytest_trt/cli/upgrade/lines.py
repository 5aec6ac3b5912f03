"""A model's build flags as another release takes them."""

from __future__ import annotations

import shlex

from pytest_trt.catalog import asked_for
from pytest_trt.cli.upgrade.precisions import strongly_typed
from pytest_trt.facts.build import BuildOptions
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import names
from pytest_trt.rules.table import RULES
from pytest_trt.selection.models import Model
from pytest_trt.trtexec import parse_words
from pytest_trt.trtexec.releases import for_release


def is_strong(version: str) -> bool:
    """Return whether a release has only strong typing. Version 1 is TensorRT-RTX."""
    return asked_for(version)[0] not in (8, 9, 10)


def new_words(model: Model, version: str) -> list[str]:
    return for_release(model.line.words, asked_for(version))


def changed_flags(model: Model, version: str) -> list[str]:
    """Return the words of the model's line that a release does not take as they are."""
    kept = new_words(model, version)
    return [word for word in model.line.words if word not in kept]


def judge_change(model: Model, version: str) -> Finding | None:
    """Return a finding with the whole new line, if the model has a line and that has to change."""
    if not (changed := changed_flags(model, version)):
        return None
    words = new_words(model, version)
    flags = names(word.partition("=")[0] for word in changed)
    message = (
        f"The line has to change in {flags}. The new one is:\n  {shlex.join(['trtexec', *words])}"
    )
    return RULES["build-line-changed"].finding(message)


def new_options(model: Model, version: str) -> BuildOptions:
    """Return the options of the new line, or those that the release can use of the old ones."""
    options = model.build
    if changed_flags(model, version) and not model.recorded:
        options = parse_words(new_words(model, version), model.project.root).options
    return strongly_typed(options) if is_strong(version) else options
