"""Engines in a store: the manifests that lie beside selected files, or in their place."""

from __future__ import annotations

import glob
import os
from dataclasses import replace
from pathlib import Path

from pytest_trt.files.headers import read_header
from pytest_trt.files.snapshots import MANIFEST_SUFFIX, manifest_beside, model_name
from pytest_trt.selection.models import Model
from pytest_trt.settings.options import absolute


def manifest_paths(engine: Path, name: str, part: int | None = None) -> list[Path]:
    """Return where the manifest of a model's file may be. It is named after either of them."""
    ending = "" if part is None else f".{part}"
    stem, whole = engine.stem + ending, engine.name + ending
    return list(dict.fromkeys(manifest_beside(engine, each) for each in (stem, name, whole)))


def in_store(base: Path, pattern: str) -> list[Path]:
    """Return the engines that a pattern would match if they were fetched, by their manifests."""
    path = absolute(base, pattern)
    if not glob.has_magic(pattern) and not path.is_dir():
        is_stored = not os.path.lexists(path) and _is_listed(path)
        return [path] if is_stored else []
    whole = os.path.expanduser(pattern)
    folders = (Path(whole, "**"), Path(whole).parent)
    inside, beside = (
        [
            absolute(base, n)
            for n in glob.glob(f"{f}/*{MANIFEST_SUFFIX}", root_dir=base, recursive=True)
        ]
        for f in folders
    )
    matching = (engine for engine in _engines(beside) if engine.match(Path(whole).name))
    return sorted(p for p in {*_engines(inside), *matching} if not os.path.lexists(p))


def _is_listed(engine: Path) -> bool:
    others = list(engine.parent.glob(f"*{MANIFEST_SUFFIX}"))
    return manifest_beside(engine) in others or engine in _engines(others)


def _engines(paths: list[Path]) -> list[Path]:
    """Return the files that manifests are of. A damaged manifest still gets one, and so a check."""
    if not paths:
        return []
    from pytest_trt.files.manifests import read_if_valid

    read = ((path, read_if_valid(path)) for path in paths)
    return [p.parent / (m.engine.file if m else f"{model_name(p)}.engine") for p, m in read]


def with_manifest(model: Model, *, gpu_optional: bool) -> list[Model]:
    """Return an engine file with its manifest, or the plans of a wrapper that is not here."""
    if model.source != "engine" or model.command:  # A command writes its engine anew.
        return [model]
    if path := _own(model, model.name, model.part if model.fragment else None):
        is_stored = gpu_optional and _is_not_here(model.path)
        return [replace(model, manifest=path, unbuilt=model.unbuilt or is_stored)]
    parts: list[Model] = []
    while gpu_optional and (path := _own(model, name := f"{model.name}.{len(parts)}", len(parts))):
        parts.append(replace(model, name=name, part=len(parts), manifest=path, unbuilt=True))
    if len(parts) < 2 or not _is_not_here(model.path):
        return [model]
    return [replace(each, plans_in_file=len(parts)) for each in parts]


def _own(model: Model, name: str, part: int | None) -> Path | None:
    """Return the first manifest that is not plainly of another file in the same folder."""
    engine = model.path
    for path in filter(os.path.lexists, manifest_paths(engine, name, part)):
        from pytest_trt.files.manifests import read_if_valid

        if (manifest := read_if_valid(path)) is None:  # The `file` check says what is wrong.
            return path
        listed = engine.parent / manifest.engine.file
        # If --trt-save has not given it this name, it has been renamed along with its engine.
        is_renamed = model_name(path) == engine.stem not in (listed.stem, manifest.model)
        if listed == engine or is_renamed:
            return path
        has_hash = engine.is_file() or engine.with_name(f"{engine.name}.dvc").is_file()
        if has_hash and not os.path.lexists(listed):  # That will tell.
            return path
    return None


def _is_not_here(path: Path) -> bool:
    if not os.path.lexists(path):
        return True
    return path.is_file() and os.access(path, os.R_OK) and read_header(path).kind == "lfs-pointer"
