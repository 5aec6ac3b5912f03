"""Label files, read as Triton and nvinfer read them. Neither strips anything from a name."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pytest_trt.consumers.source import Place, Source
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import quote
from pytest_trt.files.labels import MAX_CLASSES, MAX_MIB
from pytest_trt.files.reading import LFS_POINTER, read_bounded

_MARKS = {"\r": "Windows line ends", "\ufeff": "a byte-order mark"}
SAVE_PLAINLY = "Save the file with Unix line ends, and without a byte-order mark."


def read_lines(path: Path) -> list[str]:
    """Return a label file's lines, or raise a ValueError that says why not."""
    try:
        data = read_bounded(path, MAX_MIB)
    except OSError as error:
        raise ValueError(f"it cannot be read: {error.strerror}") from None
    text = data.decode(errors="backslashreplace")
    if text.startswith(LFS_POINTER):
        raise ValueError("it is a Git LFS pointer")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ValueError("it is UTF-16")
    if max(text.count("\n"), text.count(";")) > MAX_CLASSES:
        raise ValueError(f"it has over {MAX_CLASSES:,} classes, which is the limit")
    return text.split("\n")


def triton_names(lines: Sequence[str]) -> list[str]:
    """Return the names by class. Each line is a class, even a blank one."""
    return trimmed(lines)


def nvinfer_rows(lines: Sequence[str]) -> list[list[str]]:
    """Return each line's names. nvinfer skips an empty line, but not one with a space or a CR."""
    return [trimmed(line.split(";")) or [""] for line in trimmed(lines) if line]


def trimmed(names: Sequence[str]) -> list[str]:
    """Return the names without the blank ones at the end, which move no class."""
    kept = list(names)
    while kept and not bare(kept[-1]):
        kept.pop()
    return kept


def bare(name: str) -> str:
    """Return a name as an editor shows it."""
    return name.removeprefix("\ufeff").strip()


def plain(names: Iterable[str]) -> list[str]:
    """Return the names in the form in which they are compared with the model's."""
    return [bare(name).lower().replace("_", " ") for name in names]


def judge_marks(
    source: Source, place: Place, file: str, names: Sequence[str], consumer: str
) -> Iterator[Finding]:
    """Warn of what an editor has added to the file, and the consumer takes for part of a name."""
    for mark, what in _MARKS.items():
        if name := next((name for name in names if mark in name), None):
            message = f"{quote(file)} has {what}, so {consumer} calls a class {quote(name)}."
            yield source.finding("consumer-setting-misleading", place, message, SAVE_PLAINLY)


def unreadable(source: Source, place: Place, file: str, error: ValueError) -> Finding:
    message = f"the labels in {quote(file)} were not checked, since {error}."
    remedy = "Put the file there, as UTF-8 text."
    return source.finding("consumer-file-unverified", place, message, remedy)
