"""A model with several targets is checked once for each, so that a check sees only one."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from pytest_trt.consumers.triton.names import FILE
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.text import quote
from pytest_trt.files.headers import read_header
from pytest_trt.selection.models import Model
from pytest_trt.settings.targets import Target


def for_each_target(models: Sequence[Model]) -> list[Model]:
    """Return each file once for each target that it has to suit.

    That is every target, unless the model has another engine file that is meant for it.
    """
    meant = {model.id: _meant_for(model) for model in models if len(model.settings.targets) > 1}
    covered: dict[tuple[Path, str], set[Target]] = defaultdict(set)
    for model in (model for model in models if model.is_engine_file):
        covered[model.project.root, model.name].update(meant.get(model.id, ()))
    found = []
    for model in models:
        if model.id not in meant:
            found.append(model)
            continue
        fleet = model.settings.targets
        _refuse_shared_snapshots(model)
        taken = covered[model.project.root, model.name]
        own = [*meant[model.id], *(t for t in fleet if t not in taken)] if meant[model.id] else []
        for index, target in enumerate(dict.fromkeys(own or fleet)):
            one = replace(_with(model, target), id=f"{model.id}@{target.label}")
            found.append(replace(one, fleet=fleet, repeats=model.is_engine_file and index > 0))
    return found


def for_one_target(model: Model) -> Model:
    """Return the file for a command: an engine's own target, or one that has `NAME.json`."""
    if len(targets := model.settings.targets) == 1:
        return model
    choices = [replace(_with(model, t), fleet=targets) for t in _meant_for(model) or targets]
    return max(reversed(choices), key=lambda each: each.snapshot_name == model.name)


def _refuse_shared_snapshots(model: Model) -> None:
    for name in (f"{model.name}@{target.release}" for target in model.settings.targets):
        if name in model.project.settings.models:
            raise UsageError(
                f"The model {quote(name)} would share its snapshot with a target of "
                f"{quote(model.name)}. Give it another name."
            )


def _with(model: Model, target: Target) -> Model:
    return replace(model, settings=msgspec.structs.replace(model.settings, target=target))


def _meant_for(model: Model) -> list[Target]:
    """Return the targets that nothing about the file rules out, with no GPU."""
    targets = model.settings.targets
    if not model.is_engine_file:
        return list(targets)
    version = _version_of(model)
    return [t for t in targets if version and t.takes(version) and _is_for_gpu(model, t)]


def _version_of(model: Model) -> str | None:
    if model.unbuilt and model.manifest:
        from pytest_trt.files.manifests import read_if_valid

        manifest = read_if_valid(model.manifest)
        return manifest.plan.tensorrt if manifest else None
    if model.wrapped:
        return model.claims.tensorrt
    with contextlib.suppress(OSError):  # The `file` check reports that.
        return read_header(model.path).tensorrt if model.path.is_file() else None
    return None


def _is_for_gpu(model: Model, target: Target) -> bool:
    if not (gpu := target.compute_capability):
        return True
    if model.triton and model.chosen_by_triton:
        from pytest_trt.consumers.triton.repository import ModelFolder

        with contextlib.suppress(Blocked, UsageError):  # The `triton` check reports that.
            return not ModelFolder.read(model.triton, FILE).picked_instead(model.path, gpu)
    return model.claims.allows_gpu(gpu)
