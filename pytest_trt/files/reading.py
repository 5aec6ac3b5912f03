"""Reading whole files, which may be far larger than expected."""

from __future__ import annotations

import hashlib
import io
import os
import re
from pathlib import Path

from pytest_trt.facts.base import UsageError

LFS_POINTER = "version https://git-lfs"  # How the stand-in for a file in Git LFS starts.


def refuse_url(given: str, setting: str = "") -> None:
    """Raise for a URL in a file's place. The message leaves it out, since it may hold a token."""
    scheme = re.match(r"([A-Za-z][A-Za-z0-9+.-]+):(//|/(?=.*/))", given)  # A Path has one slash.
    if scheme and not os.path.lexists(given):
        raise UsageError(
            f"{setting}{scheme[1]}://... is a URL, and pytest-trt reads only files. "
            "Download it first, and give its path."
        )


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
