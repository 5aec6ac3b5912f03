"""Class names: from a file, from ONNX metadata, or from the prefix of an Ultralytics plan."""

from __future__ import annotations

import ast
import contextlib
import json
import re
from pathlib import Path

from pytest_trt.facts.captured import FileFacts
from pytest_trt.facts.snapshot import Labels
from pytest_trt.facts.text import escaped
from pytest_trt.files.onnx_graph import read_metadata
from pytest_trt.files.reading import LFS_POINTER, read_text

MAX_MIB = 16
MAX_CLASSES = 1_000_000
_MALFORMED = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
_TOO_MANY = f"it has over {MAX_CLASSES:,} classes, which is the limit"


def embedded_labels(path: Path, header: FileFacts) -> Labels | None:
    """Return the `names` that a model or a plan carries. The rest of its metadata is left out."""
    with contextlib.suppress(*_MALFORMED):  # Then `names` is something else than we mean by it.
        if header.kind == "onnx":
            text = read_metadata(path).get("names", "")[: MAX_MIB << 20]
            return Labels("onnx", _by_index(_literal(text)))
        if 0 < header.prefix_size <= MAX_MIB << 20:
            with path.open("rb") as stream:
                metadata = json.loads(stream.read(header.prefix_size)[4:])
            return Labels("prefix", _by_index(metadata.get("names")))
    return None


def read_labels(path: Path) -> Labels:
    """Return the names in a file of JSON or of text, or raise a ValueError that says why not."""
    if path.suffix.lower() in (".yaml", ".yml"):
        raise ValueError("it is YAML. Write one name a line, or JSON")
    if path.suffix.lower() != ".json":
        rows = label_rows(path)
        whole_lines = [";".join(row) for row in rows]
        return Labels("file", _by_index(rows[0] if len(rows) == 1 else whole_lines))
    try:
        document = json.loads(_read(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"it is not JSON: {error}") from None
    if isinstance(document, dict):
        document = document.get("names", document.get("id2label", document))
    return Labels("file", _by_index(document))


def label_rows(path: Path) -> list[list[str]]:
    """Return each line's names, which semicolons part. Like nvinfer, this skips blank lines."""
    rows, total = list[list[str]](), 0
    for match in re.finditer(r"\S.*", _read(path)):
        if line := match[0].strip().removesuffix(";"):
            if (total := total + line.count(";") + 1) > MAX_CLASSES:
                raise ValueError(_TOO_MANY)
            rows.append([name.strip() for name in line.split(";")])
    return rows


def _read(path: Path) -> str:
    try:
        text = read_text(path, MAX_MIB)
    except OSError as error:
        raise ValueError(f"it cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8") from None
    if text.startswith(LFS_POINTER):
        raise ValueError("it is a Git LFS pointer")
    return text


def _literal(text: str) -> object:
    """Ultralytics writes a Python literal, and others write JSON."""
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return ast.literal_eval(text)


def _by_index(names: object) -> tuple[str, ...]:
    """Return a list's names, or a table's. An index that the table skips gets an empty name."""
    if isinstance(names, dict) and all(str(key).isdecimal() for key in names):
        table = {int(key): name for key, name in names.items()}
        if (last := max(table, default=-1)) >= MAX_CLASSES:
            raise ValueError(_TOO_MANY)
        names = [table.get(index, "") for index in range(last + 1)]
    if not names or not isinstance(names, list) or any(isinstance(n, dict | list) for n in names):
        raise ValueError("it holds no list of names, and no table of them by index")
    if len(names) > MAX_CLASSES:
        raise ValueError(_TOO_MANY)
    return tuple(escaped(name).strip() for name in names)
