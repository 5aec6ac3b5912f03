"""Save built engines at the end of a run, so that the file that was checked ships."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pytest_trt.facts.base import Record, UsageError
from pytest_trt.facts.findings import Finding, Saved
from pytest_trt.files.atomic import Undo
from pytest_trt.rules.table import RULES
from pytest_trt.selection.models import Model
from pytest_trt.session.engine_cache import save_plan
from pytest_trt.settings.options import Options


class PlanFile(Record, frozen=True):
    """The built engine that a check used."""

    path: str
    sha256: str
    stand_in: bool


def save_paths(options: Options, models: Sequence[Model]) -> dict[Path, Model]:
    """Return the model whose engine is to be saved at each path."""
    paths: dict[Path, Model] = {}
    for model in models:
        for path in model.save_paths(options):
            if path in paths:
                raise UsageError(
                    f"{paths[path].id} and {model.id} would both be saved as {path}. "
                    "Give each model its own name and its own --saveEngine."
                )
            if any(path == other.path for other in models):
                raise UsageError(f"{model.id} would be saved over {path}, which this run checks.")
            paths[path] = model
    return paths


def save_engine(
    model: Model, plans: Sequence[PlanFile], target: Path, label: str, undo: Undo
) -> Saved | Finding:
    """`plans` are what the model's checks used."""
    if not plans:
        return not_saved(target, label, "no check built it")
    if any(plan.stand_in for plan in plans):
        return not_saved(target, label, "it only stands in for the target's engine")
    if len({plan.sha256 for plan in plans}) > 1:
        return not_saved(target, label, "xdist's workers checked different builds", "save-failed")
    try:
        with undo.writing(target):
            save_plan(Path(plans[0].path), plans[0].sha256, target, model.path)
    except OSError as error:
        return not_saved(target, label, f"{error.strerror}", "save-failed")
    return Saved(model.name, label, plans[0].sha256)


def not_saved(target: Path, label: str, reason: str, rule: str = "engine-not-saved") -> Finding:
    old = " An older file is still there." if target.exists() else ""
    return RULES[rule].finding(f"{label} was not written: {reason}.{old}")
