"""The zip archives that PyTorch writes, and the archives inside those."""

from __future__ import annotations

import contextlib
import re
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

# PyTorch compresses no plan, so that a real archive unpacks to about its own size.
MAX_GROWTH = 1 << 30
MAX_PARTS = 1000
# Tensors are left out. They can be large, and hold no plan.
_PICKLE = re.compile(r"(^|/)((data|constants)\.pkl|opaque_obj_\d+)$")
_NESTED = re.compile(r"(^|/)(serialized_constants\.(pt|json)|constants/.*\.pt|custom_obj_\d+)$")
_GRAPH = re.compile(r"(^|/)(serialized_exported_program|models/[^/]*)\.json$")
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, RuntimeError, OverflowError)


@dataclass(frozen=True)
class ArchivePart:
    """A file in an archive, by its name in each level. With no name, it is the file itself."""

    path: Path
    names: tuple[str, ...] = ()

    @property
    def is_graph(self) -> bool:
        """Whether this is an exported program's JSON, and not a pickle."""
        return bool(self.names and _GRAPH.search(self.names[-1]))

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the part for reading. Damage to the archive raises a ValueError."""
        try:
            with contextlib.ExitStack() as stack:
                stream: IO[bytes] = stack.enter_context(self.path.open("rb"))
                for name in self.names:
                    archive = stack.enter_context(zipfile.ZipFile(stream))
                    # torch.save can be told to compute no checksums.
                    if not (entry := archive.getinfo(name)).CRC:
                        entry.CRC = None  # type: ignore[assignment]
                    stream = stack.enter_context(archive.open(entry))
                yield stream
        except _DAMAGE as error:
            raise ValueError(f"is cut short or damaged: {error}") from None


def parts_of(path: Path) -> list[ArchivePart]:
    """Return the pickles and the graphs of an archive, in the order in which they were written."""
    room, found = path.stat().st_size + MAX_GROWTH, list[ArchivePart]()
    waiting = [ArchivePart(path)]
    for archive in waiting:
        with archive.open() as stream:
            entries = zipfile.ZipFile(stream).infolist()
        # With its own end cut off, an archive passes for the last archive inside it.
        if min((entry.header_offset for entry in entries), default=0) > 0:
            raise ValueError("is cut short or damaged")
        for entry in entries:
            part = ArchivePart(path, (*archive.names, entry.filename))
            if part.is_graph or _PICKLE.search(entry.filename):
                found.append(part)
                room -= entry.file_size
            elif not archive.names and entry.file_size and _NESTED.search(entry.filename):
                waiting.append(part)
                room -= max(entry.file_size - entry.compress_size, 0)
        if room < 0:
            raise ValueError(f"unpacks to {MAX_GROWTH >> 30} GiB more than its size, the limit")
        if max(len(found), len(waiting)) > MAX_PARTS:
            raise ValueError(f"holds over {MAX_PARTS:,} pickles, which is the limit")
    return found


def write(chunks: Iterable[bytes], target: Path) -> Path:
    with target.open("wb") as stream:
        stream.writelines(chunks)
    return target
