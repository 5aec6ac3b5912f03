"""Save engines and their manifests at the end of a run, so that the file that was checked ships.

A manifest holds its engine's hash. So wherever a kill stops this, no other engine verifies with it.
"""

from __future__ import annotations

import mmap
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from pytest_trt.facts.base import Record, UsageError
from pytest_trt.facts.findings import Finding, Saved
from pytest_trt.facts.manifest import Hashed, Manifest
from pytest_trt.files.atomic import Undo, named_file, real_path, write_atomically
from pytest_trt.files.headers import read_header
from pytest_trt.files.snapshots import manifest_beside
from pytest_trt.rules.table import RULES
from pytest_trt.selection.models import Model
from pytest_trt.session.engine_cache import save_plan
from pytest_trt.settings.options import Options
from pytest_trt.wrappers import plans_in, tensorrt_llm


class PlanFile(Record, frozen=True):
    """The engine that a model's checks used. With no `manifest`, `refusal` says why it stays."""

    path: str
    manifest: Manifest | None = None
    refusal: str = ""


@dataclass(frozen=True)
class Save:
    """Where an engine and its manifest go. A file that is `in_place` only gets its manifest.

    `named` is the folder or the file that the user has named. No link below it is followed.
    """

    model: Model
    engine: Path
    manifest: Path
    named: Path
    in_place: bool = False


def plan_saves(options: Options, models: Sequence[Model]) -> list[Save]:
    if options.save is None:
        return []
    saves = [
        Save(model, path, manifest_beside(path), path if is_pasted else path.parent)
        for model in models
        for is_pasted, path in enumerate(model.save_paths(options))
    ]
    by_model: dict[tuple[Path, str], list[Path]] = {}
    for model in models:
        by_model.setdefault((model.project.root, model.name), []).append(model.path)
    for model in (model for model in models if model.source == "engine"):
        saves.append(_of_a_file(model, options, by_model[model.project.root, model.name]))
    # Two files with one stem, as of one model for two GPUs, give their whole names to manifests.
    uses = Counter(save.manifest for save in saves)
    saves = [
        replace(s, manifest=manifest_beside(s.engine, s.engine.name)) if uses[s.manifest] > 1 else s
        for s in saves
    ]
    _refuse_clashes(saves, models)
    return saves


def _of_a_file(model: Model, options: Options, files: Sequence[Path]) -> Save:
    """`files` are all of this model's."""
    assert options.save is not None
    part = model.fragment.replace("#", ".")
    if model.is_saved_in_place(options):
        usual = manifest_beside(model.path, model.name)
        if usual.exists() and not model.command:  # Another file in the folder keeps its manifest.
            usual = manifest_beside(model.path, model.path.name + part)
        return Save(model, model.path, model.manifest or usual, model.path.parent, in_place=True)
    if len(files) > 1 or tensorrt_llm.is_rank(model.path):
        common = os.path.commonpath([file.parent for file in files])
        target = options.save / model.whole / model.path.relative_to(common)
        return Save(model, target, manifest_beside(target, target.stem + part), options.save)
    target = options.save / f"{model.whole}{model.path.suffix if model.wrapped else '.engine'}"
    return Save(model, target, manifest_beside(target, model.name), options.save)


def _refuse_clashes(saves: Sequence[Save], models: Sequence[Model]) -> None:
    checked, taken = {model.path for model in models}, dict[Path, Model]()
    for save in saves:
        model = save.model
        other = taken.setdefault(save.engine, model)
        is_same_file = other.path == model.path and model.plans_in_file > 1
        other = taken.setdefault(save.manifest, model) if is_same_file else other
        if other is not model:
            raise UsageError(
                f"{other.id} and {model.id} would both be saved as {save.engine}. "
                "Give each model its own name and its own --saveEngine."
            )
        if not save.in_place and save.engine in checked:
            raise UsageError(
                f"{model.id} would be saved over {save.engine}, which this run checks."
            )


def save_engine(
    save: Save,
    plans: Sequence[PlanFile],
    complete: Callable[[Manifest], Manifest],
    label: Callable[[Path], str],
    undo: Undo,
) -> Saved | Finding:
    """`plans` are what the model's checks used, and `complete` adds their results to a manifest."""
    if not plans:
        return not_saved(save, label, "no check built it")
    if (manifest := plans[0].manifest) is None:
        return not_saved(save, label, plans[0].refusal)
    if len({plan.manifest and plan.manifest.engine.sha256 for plan in plans}) > 1:
        return not_saved(save, label, "xdist's workers checked different builds", "save-failed")
    source = Path(plans[0].path)
    if save.in_place:  # A command's `engine` can be a glob.
        folder = source.parent
        save = replace(save, engine=source, manifest=folder / save.manifest.name, named=folder)
    engine = msgspec.structs.replace(manifest.engine, file=save.engine.name)
    try:
        _write(save, source, msgspec.structs.replace(complete(manifest), engine=engine), undo)
    except OSError as error:
        return not_saved(save, label, f"{error.strerror}", "save-failed")
    return Saved(save.model.name, label(save.engine), engine.sha256, label(save.manifest))


def _write(save: Save, source: Path, manifest: Manifest, undo: Undo) -> None:
    from pytest_trt.files import manifests

    earlier = manifests.read_if_valid(save.manifest)
    if earlier is None and save.manifest.exists():
        name = save.manifest.name
        raise OSError(0, f"it would replace {name}, which this pytest-trt cannot read")
    if earlier and earlier.ran_on and not manifest.ran_on and _files(earlier) == _files(manifest):
        manifest = earlier  # This run has learned nothing new.
    files = [(source.parent / c.file, save.engine.parent / c.file, c) for c in manifest.companions]
    for original, target, passed in (*files, (source, save.engine, manifest.engine)):
        if save.model.source == "engine" and manifests.hashed(original).sha256 != passed.sha256:
            raise OSError(0, f"{original.name} has changed since it was checked")
        if real_path(original) != real_path(target):
            with undo.writing(place := _place(save, target)):
                _copy(save.model, original, place, passed)
    with undo.writing(save.manifest):
        write_atomically(save.manifest, manifests.dumps(manifest), follow=False)


def _files(manifest: Manifest) -> list[tuple[str, str]]:
    files = (manifest.engine, *manifest.companions, *manifest.onnx, *manifest.plugins)
    return [(each.file, each.sha256) for each in files]


def _place(save: Save, target: Path) -> Path:
    """Return what to replace. A link may lead to another release, or into the cache of DVC."""
    for folder in target.parents:
        if save.named in folder.parents and folder.is_symlink():
            raise OSError(0, f"the folder {folder.name} is a link to another place")
    return named_file(target) if target == save.named else target


def _copy(model: Model, source: Path, target: Path, passed: Hashed) -> None:
    """A wrapper replaces only a wrapper, as a plan replaces only a plan."""
    if read_header(source).kind == "engine":
        save_plan(source, passed.sha256, target, model.path if model.source == "onnx" else source)
        return
    if source == model.path and target.exists() and not plans_in(target):
        raise OSError(0, "it would replace a file that holds no plan")
    with (
        source.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        write_atomically(target, data, sources=(source,), follow=False)


def not_saved(
    save: Save, label: Callable[[Path], str], reason: str, rule: str = "engine-not-saved"
) -> Finding:
    target = save.manifest if save.in_place else save.engine
    old = " An older file is still there." if target.exists() else ""
    return RULES[rule].finding(f"{label(target)} was not written: {reason}.{old}")
