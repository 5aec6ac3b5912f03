"""Which files of a Triton repository are checked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

from pytest_trt.consumers.triton.names import FILE, PLAN
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import Project


def model_folder(path: Path) -> Path | None:
    """Return the model's folder if `path` is `<model>/<version>/<file>` in a Triton repository."""
    folder = path.parent.parent
    usual = path.name in (PLAN, "model.onnx")
    return folder if path.parent.name.isdecimal() and (usual or (folder / FILE).is_file()) else None


def is_served_by_tensorrt(folder: Path) -> bool:
    from pytest_trt.consumers.triton.discovery import served_files

    return served_files(folder) is not None


def select_served(
    project: Project, matches: Mapping[Path, list[Path] | None], files: Iterable[Path]
) -> dict[Path, Path | None]:
    """Return `files`, with those below a Triton model replaced by the ones that Triton serves."""
    from pytest_trt.consumers.triton.discovery import model_folders, served_files

    folders = {f for path, inside in matches.items() if inside for f in model_folders(path, inside)}
    given = {path for path, inside in matches.items() if inside is None}
    found: dict[Path, Path | None] = {
        path: None for path in files if path in given or folders.isdisjoint(path.parents)
    }
    models = project.settings.models.values()
    claimed = {absolute(project.root, model.triton) for model in models if model.triton}
    for folder in folders:
        served = served_files(folder)
        # A model with no plan must still fail, unless its engine is checked from elsewhere.
        if served == [] and claimed.isdisjoint((folder, folder / FILE)):
            served = [folder / "1" / PLAN]
        found |= {path: folder for path in served or () if path not in given}
    return dict(sorted(found.items()))
