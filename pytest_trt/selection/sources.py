"""The kinds of file that can be selected."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pytest_trt.consumers.triton.names import PLAN_SUFFIXES
from pytest_trt.settings.options import Selector


@dataclass(frozen=True)
class SourceKind:
    """A kind of file. One that wraps a plan or an ONNX model has `unpack` to write that out."""

    selector: Selector
    suffixes: tuple[str, ...]
    unpack: Callable[[Path, Path], object] | None = None


PLAN = SourceKind("engine", PLAN_SUFFIXES)
ONNX = SourceKind("onnx", (".onnx",))
KINDS = [PLAN, ONNX]


def suffixes_of(selector: Selector) -> tuple[str, ...]:
    return tuple(s for kind in KINDS if kind.selector == selector for s in kind.suffixes)


def kind_of(path: Path, selector: Selector | None = None) -> SourceKind | None:
    """Return the kind that has this file's suffix."""
    kinds = (kind for kind in KINDS if selector in (None, kind.selector))
    return next((kind for kind in kinds if path.suffix.lower() in kind.suffixes), None)
