"""The kinds of file that can be selected: plans, ONNX models, and files that wrap plans."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from pytest_trt import wrappers
from pytest_trt.consumers.triton.names import PLAN_SUFFIXES
from pytest_trt.files.headers import read_header
from pytest_trt.settings.options import Selector
from pytest_trt.wrappers import tensorrt_llm

SUFFIXES: dict[Selector, tuple[str, ...]] = {"engine": PLAN_SUFFIXES, "onnx": (".onnx",)}
# Checkpoints have these too, so that a file which cannot be read need not be a wrapper.
_AMBIGUOUS = (".pt", ".pth", ".onnx")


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
        found.update(filter(is_wrapper, paths), filter(None, map(tensorrt_llm.first_rank, paths)))
    return found


def is_wrapper(path: Path) -> bool:
    """Return whether a file wraps a plan, or has likely done so before it was damaged."""
    if not wrappers.may_wrap(path) or not os.access(path, os.R_OK) or not path.is_file():
        return False
    plans = wrappers.plans_in(path)
    if plans and plans[0].wrapper != wrappers.DAMAGED:
        return True
    broken = bool(plans) or read_header(path).kind == "lfs-pointer"
    return broken and path.suffix.lower() not in _AMBIGUOUS


def split_part(text: str, start: Path) -> tuple[str, int | None]:
    """Return the file and the number in `model.ts#1`, which is one of that file's plans."""
    match = re.fullmatch(r"(.+)#([0-9]{1,4})", text, re.DOTALL)
    return (
        (match[1], int(match[2])) if match and not os.path.lexists(start / text) else (text, None)
    )
