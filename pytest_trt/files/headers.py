"""Tell what a file is from its first bytes.

NVIDIA publishes no specification of these headers. The offsets come from comparing plans of
TensorRT 5 to 11 and RTX; docs/reference/formats.md has the table.
"""

from __future__ import annotations

import codecs
import re
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.facts.captured import FileFacts
from pytest_trt.files.reading import LFS_POINTER

_HEAD = 64
_MAGICS = (b"ftrt", b"vtrt", b"ptrt")
_CACHE_MARKS = (b"\x18\x80\x01\x00", b"\x13\x80\x01\x00")  # TensorRT's, and RTX's.
_CALIBRATION = re.compile(rb"TRT-\d+-\w*Calibration")
# A ModelProto starts with its IR version, and then the tag of one of its later fields.
_ONNX = re.compile(rb"\x08[\x01-\x3f][\x12\x1a\x22\x28\x32\x3a\x42]")
_LOOKALIKES = {
    b"PK\x03\x04": "a zip archive with no engine of Torch-TensorRT or torch2trt",
    b"\x1f\x8b": "a gzip archive",
    b"NLYM": "a safety engine, which only TensorRT's safety runtime loads",
    b"TR01": "a Torch-TensorRT ExecuTorch blob",
    b"TR02": "a Torch-TensorRT ExecuTorch blob",
    b"ZnRyd": "a plan encoded as base64",
    b"<": "HTML or XML, such as the error page of a failed download",
    b"{": "JSON text",
}


def read_header(path: Path) -> FileFacts:
    """Return what `path` is. At most two blocks of 64 bytes are read."""
    size = path.stat().st_size
    with path.open("rb") as stream:
        head = stream.read(_HEAD)
        # Ultralytics writes an int32 length and that much JSON in front of the plan.
        if head[3:5] == b"\x00{":
            prefix = 4 + _number(head, 0, 4)
            stream.seek(prefix)
            plan = _plan(stream.read(_HEAD), max(size - prefix, 0))
            if size <= prefix and head[5:6] == b'"':
                plan = _cut_inside_header(0)
            if plan is not None and plan.kind == "engine":
                description = f"{plan.description}, behind {prefix:,} bytes of metadata"
                return replace(plan, size=size, prefix_size=prefix, description=description)
    return _plan(head, size) or _other(head, size)


def _number(head: bytes, offset: int, length: int) -> int:
    return int.from_bytes(head[offset : offset + length], "little")


def _cut_inside_header(size: int) -> FileFacts:
    return FileFacts("engine", size, "the start of a TensorRT plan")


def _plan(head: bytes, size: int) -> FileFacts | None:
    magic = head[:4]
    if magic not in _MAGICS:
        if size >= _HEAD and _number(head, 0, 8) == size:
            return FileFacts("engine", size, "a plan of TensorRT 5 or older", declared_size=size)
        return None
    # Timing caches share their magic with the plans of TensorRT 7.0 to 8.5.
    for start in (20, 24) if magic == b"ptrt" else ():
        if head[start : start + 4] in _CACHE_MARKS:
            serialization = _number(head, 4 if start == 20 else 8, 4)
            description = f"a timing cache of serialization version {serialization}"
            declared = start + _number(head, 8 if start == 20 else 16, 8)
            return FileFacts("timing-cache", size, description, declared_size=declared)
    if len(head) < (44 if magic == b"ptrt" else 28):
        return _cut_inside_header(size)
    if magic == b"ptrt":
        version = head[28:44:5]
        declared = 24 + _number(head, 12 if version[0] <= 7 else 16, 8)
    else:
        version, declared = head[24:28], _number(head, 16, 8)
    rtx = magic == b"vtrt"
    built_by = ".".join(map(str, version))
    description = f"a plan built by {'TensorRT-RTX' if rtx else 'TensorRT'} {built_by}"
    return FileFacts("engine", size, description, built_by, rtx, declared_size=declared)


def _other(head: bytes, size: int) -> FileFacts:
    text = head.removeprefix(codecs.BOM_UTF8).lstrip()
    if size == 0:
        return FileFacts("empty", size, "an empty file")
    if text.startswith(LFS_POINTER.encode()):
        return FileFacts("lfs-pointer", size, "a Git LFS pointer")
    if _CALIBRATION.match(text):
        return FileFacts("calibration-cache", size, "an INT8 calibration cache")
    if _ONNX.match(head):
        return FileFacts("onnx", size, "an ONNX model")
    for start, description in _LOOKALIKES.items():
        if text.startswith(start):
            return FileFacts("unknown", size, description)
    return FileFacts(
        "unknown", size, f"a file of unknown kind that starts with {head[:8].hex(' ')}"
    )
