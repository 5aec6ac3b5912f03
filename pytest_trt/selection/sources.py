"""The kinds of file that can be selected: plans, ONNX models, and files that wrap plans."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from pytest_trt import wrappers
from pytest_trt.consumers.triton.names import PLAN_SUFFIXES
from pytest_trt.settings.options import Selector
from pytest_trt.wrappers import tensorrt_llm

SUFFIXES: dict[Selector, tuple[str, ...]] = {"engine": PLAN_SUFFIXES, "onnx": (".onnx",)}
# Checkpoints have these too, so that a file which cannot be read need not be a wrapper.
_AMBIGUOUS = (".pt", ".pth", ".onnx")
_LFS = b"version https://git-lfs"


def selector_of(path: Path) -> Selector | None:
    """Return the option that selects a file with this suffix."""
    suffix = path.suffix.lower()
    if suffix in SUFFIXES["onnx"]:
        return "onnx"
    return "engine" if suffix in PLAN_SUFFIXES or wrappers.may_wrap(path) else None


def files_for(selector: Selector, paths: Iterable[Path]) -> set[Path]:
    """Return those of a folder's files that the option selects."""
    paths = list(paths)
    found = {p for p in paths if p.suffix.lower() in SUFFIXES[selector] and not p.is_dir()}
    if selector == "engine":
        wrapping = list(filter(_is_wrapper, paths))
        found -= {plan.beside for path in wrapping for plan in wrappers.plans_in(path)}
        found.update(wrapping, filter(None, map(tensorrt_llm.first_rank, paths)))
    return found


def _is_wrapper(path: Path) -> bool:
    """Return whether a file wraps a plan, or has likely done so before it was damaged."""
    if not wrappers.may_wrap(path) or path.is_dir():
        return False
    plans, suffix = wrappers.plans_in(path), path.suffix.lower()
    if plans and plans[0].wrapper != wrappers.DAMAGED:
        return True
    if suffix in _AMBIGUOUS:
        return False
    if plans or not (path.is_file() and os.access(path, os.R_OK)):
        return True
    with path.open("rb") as stream:
        head = stream.read(len(_LFS))
    # TypeScript and video have the suffix .ts too.
    return head in (b"", _LFS) if suffix == ".ts" else not head.startswith(wrappers.ZIP)


def split_part(text: str, start: Path) -> tuple[str, int | None]:
    """Return the file and the number in `model.ts#1`, which is one of that file's plans."""
    match = re.fullmatch(r"(.+)#([0-9]{1,4})", text, re.DOTALL)
    return (
        (match[1], int(match[2])) if match and not os.path.lexists(start / text) else (text, None)
    )
