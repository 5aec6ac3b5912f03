"""A report as the file that its name asks for."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Report
from pytest_trt.files.atomic import write_atomically
from pytest_trt.files.records import dump
from pytest_trt.reports.markdown import render_markdown

_OURS = rb'## pytest-trt|\{\s*"format_version": \d+,\s*"verdict"|<!doctype html>\s*<!-- pytest-trt'


def check_target(path: Path, option: str) -> None:
    if path.suffix.lower() not in (".json", ".md", ".html"):
        raise UsageError(f"{option}{path.name}: the name has to end in .json, .md or .html.")
    with contextlib.suppress(OSError):  # Writing will say what is wrong.
        if path.is_file() and path.stat().st_size and not _is_report(path):
            raise UsageError(f"{path} is not a report, and was left as it is.")


def remove_old(paths: Iterable[Path]) -> None:
    """A run that ends before it writes its reports must not leave an earlier verdict standing."""
    for path in filter(_is_report, paths):
        with contextlib.suppress(OSError):
            path.unlink()


def _is_report(path: Path) -> bool:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return re.match(_OURS, stream.read(200)) is not None
    return False


def write_report(path: Path, report: Report) -> None:
    if path.suffix.lower() == ".html":
        from pytest_trt.reports.html import render_html

        data = render_html(report).encode()
    elif path.suffix.lower() == ".md":
        data = render_markdown(report).encode()
    else:
        data = dump(report)
    write_atomically(path, data)


def append_summary(path: Path, report: Report) -> None:
    with path.open("a", encoding="utf-8") as stream:
        stream.write(render_markdown(report))
