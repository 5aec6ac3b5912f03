"""What a command's processes tell pytest-trt: one line of JSON for each event."""

from __future__ import annotations

import json
import os
import subprocess
import zlib
from pathlib import Path
from typing import Any

STAND_IN_MARK = b"Not a TensorRT plan: pytest-trt had no GPU to build one. "
_BLOCKS, _BLOCK_BYTES = 64, 1 << 16


class Journal:
    """The notes of one run of a command, and what its processes need to know."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        setup = json.loads((folder / "setup.json").read_bytes())
        self.stands_in_for: str | None = setup["stands_in_for"]  # A version, if there is no GPU.
        self.backups = Path(setup["backups"])
        self.restores: bool = setup["restores"]  # Whether the engines are put back afterwards.
        self.programs: list[str] = setup["programs"]  # If any, a real trtexec has to be in these.
        self._python: str = setup["python"]

    def known_names(self) -> dict[str, Any]:
        """Return the Python API of the release that is stood in for."""
        names: dict[str, Any] = json.loads((self.folder / "names.json").read_bytes())
        return names

    def note(self, kind: str, **fields: object) -> None:
        with (self.folder / "notes").open("ab", buffering=0) as stream:
            stream.write(json.dumps({"kind": kind, **fields}).encode() + b"\n")

    def notes(self, kind: str) -> list[dict[str, Any]]:
        # A process that was killed may have left half a line.
        lines = (self.folder / "notes").read_bytes().splitlines()
        start = json.dumps({"kind": kind})[:-1].encode()
        return [json.loads(n) for n in lines if n.startswith(start) and n.endswith(b"}")]

    def new_place(self) -> Path:
        """Return an empty folder for a copy of an ONNX model."""
        place = self.folder / "models" / new_id()
        place.mkdir(parents=True)
        return place

    def start_tool(self, *arguments: object) -> subprocess.Popen[bytes]:
        """Start `recorder/tools.py` in pytest's own Python."""
        words = [self._python, "-I", self.folder / "tools.py", *arguments]
        return subprocess.Popen(list(map(str, words)), stdout=subprocess.PIPE)


def new_id() -> str:
    return os.urandom(8).hex()


def stand_in_plan() -> bytes:
    """Return bytes that no TensorRT loads, and that tell one build from another."""
    # Scripts take a very small file for a failed build.
    return (STAND_IN_MARK + new_id().encode()).ljust(1 << 21)


def fingerprint(plan: Any) -> tuple[int, int]:
    """Return a plan's size, and a checksum of blocks from all over it."""
    with memoryview(plan) as whole, whole.cast("B") as data:
        step, checksum = max(len(data) // _BLOCKS, _BLOCK_BYTES), 0
        for start in range(0, len(data), step):
            checksum = zlib.crc32(data[start : start + _BLOCK_BYTES], checksum)
        return len(data), checksum
