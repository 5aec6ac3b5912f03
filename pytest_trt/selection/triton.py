"""Which files of a Triton repository are checked."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping
from pathlib import Path

from pytest_trt.consumers.triton.names import FILE, PLAN
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.files import snapshots
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import ModelSettings, Project
from pytest_trt.wrappers import plans_in


def model_folder(path: Path) -> Path | None:
    """Return the model's folder if `path` is `<model>/<version>/<file>` in a Triton repository."""
    folder = path.parent.parent
    usual = path.name in (PLAN, "model.onnx")
    return folder if path.parent.name.isdecimal() and (usual or (folder / FILE).is_file()) else None


def is_served_by_tensorrt(folder: Path) -> bool:
    from pytest_trt.consumers.triton.discovery import served_files

    return served_files(folder) is not None


def is_for_another_backend(folder: Path) -> bool:
    """Return whether the model's config says so. Unlike its files, that is known before a build."""
    from pytest_trt.consumers.triton.repository import ModelFolder

    with contextlib.suppress(Blocked, UsageError):
        return ModelFolder.read(folder, FILE).document.config.is_for_another_backend
    return False


def configured_folder(project: Project, settings: ModelSettings) -> Path | None:
    """Return the model's folder that a `triton` key names."""
    if settings.triton is None:
        return None
    path = absolute(project.root, settings.triton)
    return path.parent if path.name == FILE else path


def stored_contract(project: Project, stored: Path, folder: Path) -> Snapshot | None:
    """Return the snapshot in `stored` of the model whose Triton config is in `folder`."""
    models = project.settings.models.items()
    owners = (name for name, settings in models if configured_folder(project, settings) == folder)
    with contextlib.suppress(snapshots.SnapshotError):  # That model's own checks report it.
        name = next(owners, folder.name)
        manifest = stored / f"{name}{snapshots.MANIFEST_SUFFIX}"
        return snapshots.read(manifest if manifest.exists() else stored / f"{name}.json", "")
    return None


def select_served(
    project: Project, matches: Mapping[Path, list[Path] | None], files: Collection[Path]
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
        if served is None:  # PyTorch's and ONNX Runtime's backends load wrappers.
            found |= {
                path: None for path in files if model_folder(path) == folder and plans_in(path)
            }
        # A model with no plan must still fail, unless its engine is checked from elsewhere.
        if served == [] and claimed.isdisjoint((folder, folder / FILE)):
            served = [folder / "1" / PLAN]
        found |= {path: folder for path in served or () if path not in given}
    return dict(sorted(found.items()))
