"""Reading whole files, which may be far larger than expected."""

from __future__ import annotations

import hashlib
import io
from pathlib import Path

LFS_POINTER = "version https://git-lfs"  # How the stand-in for a file in Git LFS starts.


def read_bounded(path: Path, mebibytes: int) -> bytes:
    """Return a file's content, or raise an OSError, also if it is over the limit."""
    with path.open("rb") as stream:
        data = stream.read((mebibytes << 20) + 1)
    if len(data) > mebibytes << 20:
        raise OSError(0, f"it is over {mebibytes} MiB, the limit")
    return data


def read_text(path: Path, mebibytes: int, errors: str = "strict") -> str:
    """Return a UTF-8 file's text, with no byte-order mark and with Unix line ends."""
    return io.TextIOWrapper(io.BytesIO(read_bounded(path, mebibytes)), "utf-8-sig", errors).read()


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file's content, or an empty string if it cannot be read."""
    digest = hashlib.sha256()
    try:
        with path.open("rb") as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
    except OSError:
        return ""
    return digest.hexdigest()
