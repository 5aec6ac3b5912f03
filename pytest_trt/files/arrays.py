"""Named arrays in .npz files: samples and golden outputs. Never unpickled."""

from __future__ import annotations

import hashlib
import io
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from pytest_trt.facts.base import Record
from pytest_trt.facts.expectations import Detections
from pytest_trt.facts.precision import Precision
from pytest_trt.facts.values import Values
from pytest_trt.files.reading import LFS_POINTER

Arrays = dict[str, NDArray[Any]]

MAX_BYTES = 8 << 30
_ABOUT = "__pytest_trt__"
_ENVELOPE = f"{_ABOUT}/envelope/"


def read_npz(path: Path) -> Arrays:
    """Return the arrays of an .npz file, or raise a ValueError that says why not."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to over {MAX_BYTES >> 30} GiB, the limit")
        with np.load(path, allow_pickle=False) as stored:
            arrays = dict(stored)
    except zipfile.BadZipFile as error:
        with path.open("rb") as stream:
            pointer = stream.read(len(LFS_POINTER)) == LFS_POINTER.encode()
        raise ValueError(
            "it is a Git LFS pointer; run git lfs pull" if pointer else error
        ) from None
    except (OSError, EOFError, MemoryError, RuntimeError, zlib.error) as error:
        raise ValueError(getattr(error, "strerror", None) or error) from None
    if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise ValueError("it holds no array" if not arrays else "it holds more than arrays")
    return arrays


def digest(arrays: Mapping[str, NDArray[Any]]) -> str:
    hashed = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        hashed.update(repr((name, str(array.dtype), array.shape)).encode())
        hashed.update(array.tobytes())
    return hashed.hexdigest()


@dataclass(frozen=True)
class Envelopes:
    """How far rounding in `precision` moves each element of a model's outputs.

    A width is infinite where rounding can flip a decision. `jumps` has the farthest that any
    element of an output moved, or None if its shape changed. `detections` are by the name of their
    boxes, and `extra` says how many more of them rounding can bring.
    """

    precision: Precision
    widths: Arrays
    jumps: dict[str, float | None] = field(default_factory=dict)
    detections: dict[str, Detections] = field(default_factory=dict)
    extra: dict[str, int] = field(default_factory=dict)

    def width(self, name: str, shape: tuple[int, ...]) -> NDArray[Any] | None:
        found = self.widths.get(name)
        return found if found is not None and found.shape == shape else None


class _AboutEnvelopes(Record, frozen=True):
    precision: Precision
    jumps: dict[str, float | None]
    detections: dict[str, Detections]
    extra: dict[str, int]


class _About(Record, frozen=True, omit_defaults=True):
    format_version: Literal[1, 2]  # Format 2 has envelopes.
    inputs: str | None
    precision: Precision | None
    envelopes: _AboutEnvelopes | None = None
    values: dict[str, Values] = {}  # noqa: RUF012


@dataclass(frozen=True)
class Expected:
    """Reference outputs and, where known, their inputs' digest, precision and envelopes."""

    outputs: Arrays
    inputs: str | None = None
    precision: Precision | None = None
    envelopes: Envelopes | None = None
    values: dict[str, Values] = field(default_factory=dict)  # Those chosen for the inputs.

    @classmethod
    def read(cls, path: Path) -> Expected:
        """Read what `dump` or a plain `np.savez` wrote, or raise a ValueError."""
        return cls.of(read_npz(path))

    @classmethod
    def of(cls, arrays: Arrays) -> Expected:
        outputs = dict(arrays)
        stored = outputs.pop(_ABOUT, None)
        if odd := [name for name, array in outputs.items() if array.dtype.kind not in "biuf"]:
            raise ValueError(f"{odd[0]!r} is of type {outputs[odd[0]].dtype}, and not numbers")
        if stored is None:
            return cls(outputs)
        try:
            about = msgspec.json.decode(str(stored), type=_About)
        except msgspec.DecodeError as error:
            raise ValueError(f"it is from a newer pytest-trt, or damaged ({error})") from None
        named = [name for name in outputs if name.startswith(_ENVELOPE)]
        widths = {name.removeprefix(_ENVELOPE): outputs.pop(name) for name in named}
        more = about.envelopes
        envelopes = (
            Envelopes(more.precision, widths, more.jumps, more.detections, more.extra)
            if more
            else None
        )
        return cls(outputs, about.inputs, about.precision, envelopes, about.values)

    def dump(self) -> bytes:
        return dump_npz(self.arrays(), compress=True)

    def arrays(self) -> Arrays:
        """Return all of it as named arrays, which `of` takes."""
        given = self.envelopes
        more = (
            _AboutEnvelopes(given.precision, given.jumps, given.detections, given.extra)
            if given
            else None
        )
        about = _About(2 if given else 1, self.inputs, self.precision, more, self.values)
        arrays = {name: portable(array) for name, array in self.outputs.items()}
        arrays |= {_ENVELOPE + name: each for name, each in given.widths.items()} if given else {}
        return arrays | {_ABOUT: np.array(about.to_json())}


def dump_npz(arrays: Mapping[str, NDArray[Any]], *, compress: bool = False) -> bytes:
    """Return the same bytes for the same arrays, which `np.savez` does not promise."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            member.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
            with archive.open(member, "w", force_zip64=True) as stream:
                np.save(stream, array, allow_pickle=False)
    return data.getvalue()


def portable(array: NDArray[Any]) -> NDArray[Any]:
    """Return an array of bfloat16 or its kin in a type of NumPy's own that holds it exactly."""
    if array.dtype.isbuiltin != 2:
        return array
    return array.astype(np.int8 if "int" in array.dtype.name else np.float32)
