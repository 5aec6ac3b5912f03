"""The text of a snapshot: writing it, reading it, and finding a line in it."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from pytest_trt.facts.base import UNKNOWN, TrtError
from pytest_trt.facts.bindings import FORMATS, NUMPY_NAMES
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import DYNAMIC, Snapshot, TensorContract
from pytest_trt.facts.text import count, nearest, quote
from pytest_trt.files.atomic import write_atomically
from pytest_trt.files.reading import LFS_POINTER, read_bounded

if TYPE_CHECKING:
    from pytest_trt.facts.manifest import Manifest

FOLDER = "trt-snapshots"
MANIFEST_SUFFIX = ".manifest.json"
FORMAT_VERSION = 1
MAX_MIB = 64
_TOKEN = re.compile(r'"([^"\\]*(?:\\.[^"\\]*)*)"(\s*:)?|[{}]')  # A string, a key or a brace.


class SnapshotError(TrtError):
    """A snapshot cannot be used. `remedy` is set where the usual one would be wrong."""

    def __init__(
        self, file: str, line: int | None, problem: str, remedy: str | None = None
    ) -> None:
        super().__init__(f"{file}{'' if line is None else f', line {line}'}: {problem}")
        self.file = file
        self.line = line
        self.remedy = remedy


def dumps(snapshot: Snapshot) -> str:
    """Return the snapshot's text: one shape or class a line, so that a diff shows what moved."""
    return render(snapshot.to_dict()) + "\n"


def render(value: Any, indent: str = "", key: str = "") -> str:
    inner = indent + "  "
    if isinstance(value, dict) and value:
        rows = [f'{inner}"{key}": {render(item, inner, key)}' for key, item in value.items()]
        return "{\n" + ",\n".join(rows) + f"\n{indent}}}"
    if (
        isinstance(value, list)
        and value
        and (isinstance(value[0], dict) or key in ("names", "own") or key.startswith("layer_"))
    ):
        return "[\n" + ",\n".join(inner + render(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False)


def encode(snapshot: Snapshot, label: str) -> bytes:
    """Return a file's content, unless we would refuse it, as with a data type newer than we are."""
    data = dumps(snapshot).encode()
    loads(data, label)
    return data


def write(path: Path, snapshot: Snapshot) -> None:
    write_atomically(path, encode(snapshot, str(path)))


def read(path: Path, label: str) -> Snapshot | None:
    """Return the snapshot in `path`, or None if there is none. Errors call the file `label`."""
    try:
        return loads(read_bounded(path, MAX_MIB), label)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise SnapshotError(label, None, f"cannot be read: {error.strerror}") from None


def loads(data: bytes, label: str) -> Snapshot:
    """Return a snapshot, or the contract in a manifest."""
    document = parse(data, label, FORMAT_VERSION)
    if isinstance(document, dict) and "engine" in document:
        from pytest_trt.files import manifests

        return contract_in(manifests.convert(document, label), label)
    return convert(document, data, label)


def manifest_beside(engine: Path, name: str | None = None) -> Path:
    """Return the path of a manifest that is named after the engine's file, or else `name`."""
    return engine.parent / f"{name or engine.stem}{MANIFEST_SUFFIX}"


def model_name(path: Path) -> str:
    """Return the model that a snapshot or a manifest is named after."""
    stem = path.name.removesuffix(MANIFEST_SUFFIX)
    return path.stem if stem == path.name else stem


def contract_in(manifest: Manifest, label: str) -> Snapshot:
    if manifest.contract is None:
        problem = "has no contract, since there was no GPU to load its engine"
        raise SnapshotError(label, None, problem, "Run with --trt-save on a GPU.")
    return manifest.contract


def parse(data: bytes, label: str, newest: int) -> Any:
    """Return a file's JSON, unless its format is newer than `newest`."""
    document = _parse(data, label)
    version = document.get("format_version") if isinstance(document, dict) else None
    if type(version) is int and version > newest:
        problem = f"has format {version}, and this pytest-trt reads up to {newest}"
        line = Lines(data).at(None, "format_version")
        raise SnapshotError(label, line, problem, "Upgrade pytest-trt.")
    return document


def convert(document: Any, data: bytes, label: str) -> Snapshot:
    """Return the snapshot that a document stands for. `data` is its text, for errors' lines."""
    try:
        snapshot = msgspec.convert(document, Snapshot)
    except msgspec.ValidationError as error:
        place = re.search(r"at `\$(?:\.tensors\[(\d+)\])?(?:\.(\w+)(?:\[(\d+)\])?)?", str(error))
        index, field, profile = place.groups() if place else (None, None, None)
        line = Lines(data).at(None if index is None else int(index), field, int(profile or 0))
        raise SnapshotError(label, line, f"is not a valid snapshot: {error}") from None
    if not snapshot.tensors:
        raise SnapshotError(label, Lines(data).at(None, "tensors"), "lists no tensors")
    seen: set[str] = set()
    for index, tensor in enumerate(snapshot.tensors):
        fault = ("name", 0, "is listed twice") if tensor.name in seen else None
        if fault := fault or _contradiction(tensor, snapshot.profile_count):
            line = Lines(data).at(index, fault[0], fault[1])
            raise SnapshotError(label, line, f"{quote(tensor.name)} {fault[2]}")
        seen.add(tensor.name)
    if snapshot.graph_order and sorted(snapshot.graph_order) != sorted(snapshot.outputs):
        line = Lines(data).at(None, "graph_order")
        raise SnapshotError(label, line, "needs each output once in graph_order")
    return snapshot


def _parse(data: bytes, label: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        # Keeping both sides of a merge conflict gives this, and JSON would let the last one win.
        members = dict(pairs)
        if len(members) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            owner = f" in {quote(str(members['name']))}" if "name" in members else ""
            raise SnapshotError(label, None, f"has the key {quote(key)} twice{owner}")
        return members

    try:
        return json.loads(data, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        if marker := re.search(r"^(<{7}|={7}|>{7})", error.doc, re.MULTILINE):
            line = error.doc.count("\n", 0, marker.start()) + 1
            raise SnapshotError(label, line, "has a merge-conflict marker") from None
        if error.doc.startswith(LFS_POINTER):
            remedy = "Keep snapshots and manifests out of Git LFS: reviewers have to read them."
            raise SnapshotError(label, 1, "is a Git LFS pointer", remedy) from None
        problem = f"is not JSON: {error.msg} at column {error.colno}"
        raise SnapshotError(label, error.lineno, problem) from None
    except RecursionError:
        raise SnapshotError(label, None, "is nested far deeper than any snapshot") from None
    except ValueError as error:
        raise SnapshotError(label, None, f"is not JSON: {error}") from None


def _contradiction(tensor: TensorContract, profiles: int) -> tuple[str, int, str] | None:
    """Return the key, the profile and the problem of a tensor that no engine could have."""
    if not isinstance(tensor.format, str) and len(tensor.format) != profiles:
        return "format", 0, f"needs one format, or one for each of {count(profiles, 'profile')}"
    formats = [tensor.format] if isinstance(tensor.format, str) else tensor.format
    formats = [*formats, *tensor.allowed_formats]
    for key, given, known in (("dtype", [tensor.dtype], NUMPY_NAMES), ("format", formats, FORMATS)):
        for name in given:
            if name not in known and name != UNKNOWN:
                return (
                    key,
                    0,
                    f"has the {key} {quote(name)}, which is not known. {nearest(name, known)}",
                )
    if tensor.mode == "INPUT" and UNKNOWN in tensor.shape:
        return "shape", 0, "is an input, so none of its sizes can be unknown"
    expected = profiles if tensor.has_ranges else 0
    if len(tensor.profiles) != expected:
        return "shape", 0, f"lists {count(len(tensor.profiles), 'profile')} and needs {expected}"
    sizes = [DYNAMIC if size is UNKNOWN else size for size in tensor.shape]
    values = tensor.shape_tensor and tensor.mode == "INPUT"
    length = math.prod(sizes) if values else len(sizes)
    fixed = [(axis, size) for axis, size in enumerate(sizes) if size != DYNAMIC]
    for index, allowed in enumerate(tensor.profiles):
        problem = None
        if not len(allowed.min) == len(allowed.opt) == len(allowed.max) == length:
            problem = f"needs {count(length, 'number')} in each of min, opt and max"
        elif tensor.mode == "INPUT" and not allowed.contains(allowed.opt):
            problem = "needs min <= opt <= max"
        elif not values and (
            (tensor.mode == "INPUT" and min(allowed.min, default=0) < 0)
            or any(not allowed.min[axis] == size == allowed.max[axis] for axis, size in fixed)
        ):
            problem = "has a range that its shape does not allow"
        if problem:
            return "profiles", index, f"{problem} (profile {index})"
    return None


class Lines:
    """Finds the line of a key in a snapshot's text, however that is indented and ordered."""

    def __init__(self, data: bytes, snapshot: Snapshot | None = None) -> None:
        self._names = {t.name: i for i, t in enumerate(snapshot.tensors if snapshot else ())}
        self._top: dict[str, list[int]] = {}
        self._tensors: list[dict[str, list[int]]] = []
        text = data.decode(json.detect_encoding(data), "replace")
        line, position, depth, section = 1, 0, 0, ""
        for token in _TOKEN.finditer(text):
            if token[0] == "{":
                depth += 1
                if depth == 2 and section == "tensors":
                    self._tensors.append({})
            elif token[0] == "}":
                depth -= 1
            elif token[2]:
                line += text.count("\n", position, token.start())
                position = token.start()
                if depth == 1:
                    section = token[1]
                    self._top[section] = [line]
                elif section == "tensors":
                    self._tensors[-1].setdefault(token[1], []).append(line)

    def of(self, finding: Finding) -> int:
        if finding.tensor in self._names:
            return self.at(self._names[finding.tensor], finding.field, finding.profile or 0) or 1
        return self.at(None, finding.field if finding.tensor is None else "tensors") or 1

    def at(self, tensor: int | None, key: str | None, profile: int = 0) -> int | None:
        """Return the line of a top-level key, or of a key of the tensor with that index."""
        if tensor is not None and tensor >= len(self._tensors):
            return None
        keys = self._top if tensor is None else self._tensors[tensor]
        found = keys.get("min" if key == "profiles" else key or "") or keys.get("name")
        return found[min(profile, len(found) - 1)] if found else None
