"""What Git LFS and DVC commit in place of a large file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from pytest_trt.facts.manifest import Pointer
from pytest_trt.files.git import work_tree
from pytest_trt.files.headers import read_header
from pytest_trt.files.reading import read_text

_MAX_MIB = 16


class _Out(msgspec.Struct):
    """DVC 3 adds `hash: md5`, for an MD5 of the bytes as they are.

    DVC 2 first turns a text file's CRLF into LF. To it, a plan is no text, since it has NULs.
    """

    path: str
    md5: str | None = None
    size: int | None = None


class _Stage(msgspec.Struct):
    outs: list[_Out] = []
    wdir: str = "."


class _Lock(msgspec.Struct):
    stages: dict[str, _Stage] = {}


def lfs_pointer(path: Path) -> Pointer | None:
    """Return what a file says, if it is a Git LFS pointer. This can raise an OSError."""
    if not path.is_file() or read_header(path).kind != "lfs-pointer":
        return None
    keys = dict(re.findall(r"(?m)^(oid|size) (\S+)", read_text(path, _MAX_MIB, "replace")))
    size = int(keys["size"]) if re.fullmatch(r"[0-9]{1,20}", keys.get("size", "")) else None
    return Pointer("Git LFS", str(path), size, sha256=keys.get("oid", "").removeprefix("sha256:"))


def dvc_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.dvc")


def dvc_pointers(path: Path) -> Iterator[Pointer]:
    """Yield what `FILE.dvc`, or a pipeline's `dvc.lock`, records of a file.

    This raises an OSError, with the file's name, for one that cannot be read.
    """
    top = work_tree(path.parent)
    locks = (folder / "dvc.lock" for folder in path.parents if top and folder.is_relative_to(top))
    for file in filter(Path.is_file, (dvc_file(path), *locks)):
        outs = [
            (Path(os.path.normpath(file.parent / stage.wdir / out.path)), out)
            for stage in _stages(file)
            for out in stage.outs
        ]
        own = [out for place, out in outs if place == path]
        if not own and file == dvc_file(path):
            raise OSError(0, f"it does not list {path.name}", str(file))
        yield from (Pointer("DVC", str(file), out.size, md5=out.md5) for out in own)


def _stages(file: Path) -> list[_Stage]:
    import yaml

    try:
        # This loader leaves every value as text, so that no MD5 is taken for a number.
        document = yaml.load(read_text(file, _MAX_MIB), yaml.BaseLoader)
        if file.name == "dvc.lock":
            return list(msgspec.convert(document, _Lock, strict=False).stages.values())
        return [msgspec.convert(document, _Stage, strict=False)]
    except (OSError, ValueError, RecursionError, yaml.YAMLError, msgspec.ValidationError) as error:
        reason = getattr(error, "strerror", None) or "it is not a valid file of DVC"
        raise OSError(0, reason, str(file)) from None
