"""Read tactics from our record, the inspector's JSON, Polygraphy's replay or a verbose log."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from pytest_trt.facts.base import TacticsError
from pytest_trt.facts.tactics import Tactic, TacticRecord, tactic_id
from pytest_trt.files.atomic import write_atomically
from pytest_trt.files.reading import read_bounded

MAX_MIB = 256
# TensorRT-RTX gives this for every convolution and GEMM, whose kernel it picks at run time.
_PLACEHOLDER = "__myelin_CASK_STUB"
_LOG = (
    "A log has them if it is verbose, and of a build with TensorRT 10.8 or later, "
    "EDITABLE_TIMING_CACHE and an empty timing cache."
)
_OP = re.compile(r"Autotuning op (.*?) ?\(key: (0x[0-9a-f]{32})\)")
_ROW = re.compile(r"\d+, *(?:[^,]*, *){3}([^,]*), *(0x[0-9a-f]+),")
_CHOSEN = re.compile(r"\(tactic hash, cost\(in ms\)\): ?(0x[0-9a-f]+)")


class _Layer(Struct, rename="pascal"):
    name: str
    tactic_name: str = ""
    tactic_value: str = ""


class _Layers(Struct, rename="pascal"):
    layers: list[_Layer | str]


class _Io(Struct):
    dtype: str
    strides: tuple[int, ...] | None = None


class _Algorithm(Struct):
    implementation: int
    tactic: int
    inputs: list[_Io] = field(default_factory=list)
    outputs: list[_Io] = field(default_factory=list)


def io_format(dtype: str, strides: Iterable[int]) -> str:
    return f"{dtype} {'x'.join(map(str, strides))}"


def _from_inspector(document: Any) -> TacticRecord:
    def choice(layer: _Layer | str) -> tuple[str, Tactic]:
        if isinstance(layer, str):  # Without DETAILED profiling verbosity, there are only names.
            return layer, Tactic()
        if _PLACEHOLDER in layer.tactic_name:
            return layer.name, Tactic()
        number = tactic_id(int(layer.tactic_value, 16)) if layer.tactic_value else None
        return layer.name, Tactic(number, layer.tactic_name or None)

    return TacticRecord.of("inspector", map(choice, msgspec.convert(document, _Layers).layers))


def _from_polygraphy(replay: Any) -> TacticRecord:
    def choice(name: str, algorithm: _Algorithm) -> tuple[str, Tactic]:
        tensors = (*algorithm.inputs, *algorithm.outputs)
        formats = (
            io_format(io.dtype.removeprefix("DataType."), io.strides or ()) for io in tensors
        )
        return name, Tactic(
            tactic_id(algorithm.tactic), None, algorithm.implementation, tuple(formats)
        )

    algorithms = msgspec.convert(replay, dict[str, _Algorithm])
    return TacticRecord.of("selector", (choice(*item) for item in algorithms.items()))


def from_log(lines: Iterable[str]) -> TacticRecord:
    """Return the choices in the verbose log of a build with an editable, empty timing cache."""

    def choices() -> Iterator[tuple[str, Tactic]]:
        op = None
        kernels: dict[str, str] = {}
        for line in lines:
            if match := _OP.search(line):
                op, kernels = match, {}
            elif op and (match := _CHOSEN.search(line)):
                number = tactic_id(int(match[1], 16))
                yield op[1], Tactic(number, kernels.get(number), key=op[2])
                op = None
            elif op and (match := _ROW.search(line)):
                kernels[tactic_id(int(match[2], 16))] = match[1].strip()

    return TacticRecord.of("timing-cache", choices())


def parse(data: bytes, label: str) -> TacticRecord:
    if b"Autotuning op " in data and b'"format_version"' not in data:
        if (logged := from_log(data.decode(errors="replace").splitlines())).layers:
            return logged
        raise TacticsError(f"{label} is a log that gives no operator's key and tactic. {_LOG}")
    try:
        document = dict(json.loads(data))
        if "replay" in document:
            return _from_polygraphy(document["replay"])
        if "Layers" in document:
            return _from_inspector(document)
        if document.get("format_version", 1) > 1:
            raise ValueError("its format is newer than this pytest-trt reads; upgrade pytest-trt")
        record = msgspec.convert(document, TacticRecord)
        for name, tactic in record.layers.items():
            if not all(re.fullmatch("0x[0-9a-f]+", n or "0x0") for n in (tactic.id, tactic.key)):
                raise ValueError(f"the id and the key of {name!r} have to be hexadecimal")
    except json.JSONDecodeError as error:
        raise TacticsError(f"{label} is not a record of tactics: {error}. {_LOG}") from None
    except (ValueError, TypeError, RecursionError, msgspec.ValidationError) as error:
        raise TacticsError(f"{label} is not a record of tactics: {error}") from None
    return record


def read_tactics(path: str | os.PathLike[str]) -> TacticRecord:
    """Return the tactics in a file of any of the four kinds.

    >>> read_tactics("layers.json").layers["conv1"].kernel
    """
    try:
        return parse(read_bounded(Path(path), MAX_MIB), str(path))
    except OSError as error:
        raise TacticsError(f"{path} cannot be read: {error.strerror}") from None


def write_tactics(path: Path, record: TacticRecord) -> None:
    write_atomically(path, dump_tactics(record))


def dump_tactics(record: TacticRecord) -> bytes:
    """Return the record with one layer a line."""
    rows = ",\n".join(
        f"    {json.dumps(name, ensure_ascii=False)}: {json.dumps(tactic.to_dict())}"
        for name, tactic in record.layers.items()
    )
    head = f'  "format_version": {record.format_version},\n  "method": "{record.method}"'
    return f'{{\n{head},\n  "layers": {{\n{rows}\n  }}\n}}\n'.encode()
