"""A manifest's file: its text, and where it lies."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from pytest_trt.facts.base import Record
from pytest_trt.facts.manifest import Hashed, Manifest
from pytest_trt.facts.snapshot import Labels, Range, Snapshot, TensorContract
from pytest_trt.files import snapshots
from pytest_trt.files.reading import read_bounded
from pytest_trt.files.snapshots import MANIFEST_SUFFIX, SnapshotError

FORMAT_VERSION = 1
_RECORDS: dict[str, type[Record]] = {
    "contract": Snapshot,
    "tensors": TensorContract,
    "profiles": Range,
    "labels": Labels,
}


def dumps(manifest: Manifest) -> bytes:
    return (snapshots.render(manifest.to_dict()) + "\n").encode()


def read(path: Path, label: str) -> Manifest:
    """Return the manifest in `path`, or raise a SnapshotError that calls the file `label`."""
    try:
        if path.exists() and not path.is_file():
            raise OSError(0, "it is not a regular file")
        return loads(read_bounded(path, snapshots.MAX_MIB), label)
    except OSError as error:
        raise SnapshotError(label, None, f"cannot be read: {error.strerror}") from None


def loads(data: bytes, label: str) -> Manifest:
    return convert(snapshots.parse(data, label, FORMAT_VERSION), label)


def convert(document: Any, label: str) -> Manifest:
    contract = document.get("contract") if isinstance(document, dict) else None
    try:
        manifest = msgspec.convert(
            document | {"contract": None} if contract else document, Manifest
        )
    except msgspec.ValidationError as error:
        raise SnapshotError(label, None, f"is not a manifest of pytest-trt: {error}") from None
    if not contract:
        return manifest
    return replace(manifest, contract=snapshots.convert(_known(contract, Snapshot), b"{}", label))


def _known(value: Any, record: type[Record]) -> Any:
    """Return a part of a contract without the keys that later releases have added."""
    if isinstance(value, list):
        return [_known(item, record) if isinstance(item, dict) else item for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _known(item, _RECORDS[key]) if key in _RECORDS else item
        for key, item in value.items()
        if key in record.__struct_fields__
    }


def readable_in(folder: Path) -> Iterator[tuple[Path, Manifest]]:
    """Yield a folder's manifests, and pass over those that cannot be read."""
    for path in sorted(folder.glob(f"*{MANIFEST_SUFFIX}")):
        if manifest := read_if_valid(path):
            yield path, manifest


def read_if_valid(path: Path) -> Manifest | None:
    try:
        return read(path, "")
    except SnapshotError:
        return None


def hashed(path: Path, name: str | None = None, *, md5: bool = False) -> Hashed:
    """Return a file's size and hashes, from one pass over it. This can raise an OSError."""
    if not path.is_file() and path.exists():  # A pipe would never end.
        raise OSError(0, "it is not a regular file", os.fspath(path))
    digests = [hashlib.sha256(), *([hashlib.md5(usedforsecurity=False)] if md5 else [])]
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            for digest in digests:
                digest.update(block)
        return Hashed(name or path.name, stream.tell(), *(each.hexdigest() for each in digests))


def onnx_files(manifest: Manifest, onnx: Path) -> list[tuple[Path, Hashed]]:
    """Return where a model and its external data lie, each with what the manifest has of it."""
    model, *data = manifest.onnx
    return [(onnx, model), *((onnx.parent / each.file, each) for each in data)]
