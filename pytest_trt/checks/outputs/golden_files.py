"""Where golden files are kept."""

from __future__ import annotations

from pathlib import Path


def golden_path(place: Path, model: str, case: str) -> Path:
    """Return the file of one case. `place` is a folder, `folder/*.npz` or `folder/stem.npz`."""
    case = case.replace("/", "-")
    if place.suffix.lower() != ".npz":
        return place / f"{model}-{case}.npz"
    if "*" in place.name:
        return place.with_name(place.name.replace("*", f"{model}-{case}", 1))
    return place.with_stem(f"{place.stem}-{case}")
