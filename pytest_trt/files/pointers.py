"""What Git LFS and DVC commit in place of a large file."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from pytest_trt.facts.manifest import Pointer
from pytest_trt.files.git import tracked_below, work_tree
from pytest_trt.files.headers import read_header
from pytest_trt.files.reading import read_text

_MAX_MIB = 16
_T = TypeVar("_T")
_Read = Callable[[Path], str | bytes | None]


class _Out(msgspec.Struct):
    """DVC 3 adds `hash: md5`, for an MD5 of the bytes as they are.

    DVC 2 first turns a text file's CRLF into LF. To it, a plan is no text, since it has NULs.
    """

    path: str
    md5: str | None = None
    size: int | None = None
    hash: str | None = None


class _Stage(msgspec.Struct):
    outs: list[_Out] = []
    wdir: str = "."


class _Lock(msgspec.Struct):
    stages: dict[str, _Stage] = {}


class _Definition(msgspec.Struct):
    """A stage in `dvc.yaml`. Its `wdir` is not repeated in the lock. A `foreach` has a `do`."""

    wdir: str = "."
    do: _Definition | None = None


class _Pipeline(msgspec.Struct):
    stages: dict[str, _Definition] = {}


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
    folders = [folder for folder in path.parents if top and folder.is_relative_to(top)]
    locks = [folder / "dvc.lock" for folder in folders]
    for root in (folder for folder in folders if (folder / ".dvc").is_dir()):
        locks += tracked_below(root, "*/dvc.lock")
    files = dict.fromkeys((dvc_file(path), path.with_suffix(".dvc"), *locks))
    for file in filter(Path.is_file, files):
        own = listed_in(file, path, _on_disk)
        if not own and file == dvc_file(path):
            raise OSError(0, f"it does not list {path.name}", str(file))
        yield from own


def listed_in(file: Path, path: Path, read: _Read) -> list[Pointer]:
    """Return what one file of DVC records of `path`. `read` gives a file's content, if any."""
    return [
        Pointer("DVC", str(file), out.size, md5=out.md5, is_dvc2=out.hash is None)
        for stage in _stages(file, read)
        for out in stage.outs
        if Path(os.path.normpath(file.parent / stage.wdir / out.path)) == path
    ]


def unfetched(path: Path) -> Pointer | None:
    """Return the pointer that a checkout has in place of a file. This can raise an OSError."""
    return lfs_pointer(path) if path.exists() else next(dvc_pointers(path), None)


def _on_disk(file: Path) -> str | None:
    return read_text(file, _MAX_MIB) if file.is_file() else None


def _stages(file: Path, read: _Read) -> Iterator[_Stage]:
    if file.name != "dvc.lock":
        yield _load(file, _Stage, read)
        return
    definitions = _load(file.with_name("dvc.yaml"), _Pipeline, read).stages
    for title, stage in _load(file, _Lock, read).stages.items():
        name, _, item = title.partition("@")
        defined = definitions.get(name, _Definition())
        wdir = (defined.do or defined).wdir
        yield _Stage(stage.outs, wdir.replace("${item}", item).replace("${key}", item))


def _load(file: Path, kind: type[_T], read: _Read) -> _T:
    import yaml

    try:
        # This loader leaves every value as text, so that no MD5 is taken for a number.
        document = yaml.load(read(file) or "", yaml.BaseLoader)
        return msgspec.convert(document or {}, kind, strict=False)
    except (OSError, ValueError, RecursionError, yaml.YAMLError, msgspec.ValidationError) as error:
        reason = getattr(error, "strerror", None) or "it is not a valid file of DVC"
        raise OSError(0, reason, str(file)) from None
