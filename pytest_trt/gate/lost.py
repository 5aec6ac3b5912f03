"""Models that a project has a snapshot or settings of, and that the run has no file for."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.facts.events import Events, NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import names, quote
from pytest_trt.gate.scope import Scope
from pytest_trt.rules.table import RULES
from pytest_trt.selection.patterns import expand
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import ModelSettings, whole_name
from pytest_trt.settings.targets import model_of, one_for_each_model

_LOST = "The selected files should include it, and do not."
_ELSEWHERE = "Build or fetch its file. If it is retired, delete its snapshot. If another job checks"


def stray_snapshots(scope: Scope, taken: Collection[Path]) -> list[Path]:
    """Return the snapshots of no configured model, other than those that are `taken`."""
    project = scope.project
    stored = one_for_each_model(sorted(project.snapshots.glob("*.json")))
    configured = project.settings.models.keys()
    return [
        p for p in stored if p not in taken and configured.isdisjoint((p.stem, whole_name(p.stem)))
    ]


def former_targets(scope: Scope) -> list[Path]:
    """Return the snapshots of releases that a selected model's targets no longer have."""
    used = {model.snapshot_name for model in scope.models}
    stored = sorted(scope.project.snapshots.glob("*@trt*.json"))
    return [p for p in stored if p.stem not in used and model_of(p.stem, scope.names) != p.stem]


def idle_settings(scope: Scope) -> Iterator[str]:
    """Yield the models whose settings wait for a file of their name, and have got none.

    An empty table only says that another job checks the model.
    """
    tables, selected = scope.project.settings.models, scope.names | scope.wholes
    for name, settings in tables.items():
        if name in selected or settings.pattern or settings == ModelSettings():
            continue
        # The settings of one plan of a wrapper wait for that wrapper.
        if (whole := whole_name(name)) == name or whole not in tables or whole in selected:
            yield name


def is_expected(scope: Scope, model: str) -> bool:
    """Return whether a selected folder or glob could hold a model's file."""
    return any(folder.could_hold(model) for folder in scope.folders)


def lost_models(scope: Scope, stray: Collection[str], idle: Collection[str]) -> Events:
    """Yield the models that a failed build or download has left out of a selected folder.

    `stray` have only a snapshot. `idle` have settings too, which name no file.
    """
    if scope.base is None:  # With a ref, `removed_models` has these.
        yield from left_out(scope, stray)
    yield from left_out(scope, idle, "set its `engine` or `onnx`")
    for model, settings in scope.project.settings.models.items():
        if model in scope.names or not (pattern := settings.pattern):
            continue
        root = scope.project.root
        folders = (folder for folder in scope.folders if folder.selector == settings.selector)
        inside = any(folder.reaches(absolute(root, pattern)) for folder in folders)
        if inside and not expand(root, pattern, settings.selector):
            yield removed(model, f"{quote(pattern)} is not there.", "Build or fetch it.")
            yield NotVerified(f"{quote(model)}, whose file {quote(pattern)} is not there")


def left_out(
    scope: Scope, models: Iterable[str], how: str = "give it an empty [models.NAME]"
) -> Events:
    """Yield an error for each model that a folder should hold, and the gap that a waiver leaves."""
    if lost := [model for model in models if is_expected(scope, model)]:
        yield from (removed(model, _LOST, f"{_ELSEWHERE} it, {how}.") for model in lost)
        yield NotVerified(f"{names(lost)}, for which no file is selected or configured")


def removed(model: str, reason: str, remedy: str | None = None, was: str = "present") -> Finding:
    finding = RULES["model-removed"].finding(reason, remedy=remedy, change=f"{was} -> removed")
    return replace(finding, model=model)
