"""A report as the file that its name asks for."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Report
from pytest_trt.facts.text import escaped
from pytest_trt.files.atomic import real_path, write_atomically
from pytest_trt.files.records import dump
from pytest_trt.reports.markdown import render_markdown


@dataclass(frozen=True)
class Format:
    """`start` is a pattern for how such a report starts. No other file is overwritten."""

    start: bytes
    render: Callable[[Report], str]


def _render_html(report: Report) -> str:
    from pytest_trt.reports.html import render_html  # Jinja is slow to import.

    return render_html(report)


FORMATS = {
    ".json": Format(rb'\{\s*"format_version": \d+,\s*"verdict"', lambda r: dump(r).decode()),
    ".md": Format(b"## pytest-trt", render_markdown),
    ".html": Format(rb"<!doctype html>\s*<!-- pytest-trt", _render_html),
}


def check_target(path: Path, option: str) -> None:
    if path.suffix.lower() not in FORMATS:
        *others, last = FORMATS
        raise UsageError(
            f"{option}{path.name}: the name has to end in {', '.join(others)} or {last}."
        )
    with contextlib.suppress(OSError):  # Writing will say what is wrong.
        if path.is_file() and path.stat().st_size and not _is_report(path):
            raise UsageError(f"{path} is not a report, and was left as it is.")


def remove_old(paths: Iterable[Path]) -> None:
    """A run that ends before it writes its reports must not leave an earlier verdict standing."""
    for path in filter(_is_report, paths):
        with contextlib.suppress(OSError):
            real_path(path).unlink()


def _is_report(path: Path) -> bool:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                start = stream.read(200)
            return any(re.match(each.start, start) for each in FORMATS.values())
    return False


def write_report(path: Path, report: Report) -> None:
    write_atomically(path, escaped(FORMATS[path.suffix.lower()].render(report)).encode())


def append_summary(path: Path, report: Report) -> None:
    with path.open("a", encoding="utf-8") as stream:
        stream.write(render_markdown(report))
