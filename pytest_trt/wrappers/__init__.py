"""Files that hold plans. Each kind is one module, with a `read` that returns the plans inside."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.text import quote
from pytest_trt.facts.wrapped import Wrapped
from pytest_trt.rules.table import RULES
from pytest_trt.wrappers import tensorrt_llm

ZIP = b"PK\x03\x04"
# How torch.save starts a file that is no zip archive.
OLD_PYTORCH = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"
DAMAGED = "a damaged archive"


@dataclass(frozen=True)
class WrapperKind:
    """`read` gets each file that starts with a magic. It raises a ValueError for a damaged one.

    A folder is searched for the `suffixes`. Files that hold no plan have those too.
    """

    suffixes: tuple[str, ...]
    magics: tuple[bytes, ...]
    read: Callable[[Path], Iterable[Wrapped]]


def _kind(module: str, suffixes: tuple[str, ...], *magics: bytes) -> WrapperKind:
    """Return the kind that `module` reads. It is imported late, since most runs have bare plans."""

    def read(path: Path) -> Iterable[Wrapped]:
        yield from importlib.import_module(f"{__name__}.{module}").read(path)

    return WrapperKind(suffixes, magics, read)


KINDS = [
    _kind("torch_tensorrt", (".ts", ".ep", ".pt2", ".pt"), ZIP),
    _kind("torch2trt", (".pth", ".pt"), ZIP, OLD_PYTORCH),
    _kind("ep_context", (".onnx",), b"\x08"),
]


def may_wrap(path: Path) -> bool:
    return any(path.suffix.lower() in kind.suffixes for kind in KINDS)


def plans_in(path: Path) -> tuple[Wrapped, ...]:
    """Return the plans that a file wraps. A bare plan, like any other file, wraps none."""
    if rank := tensorrt_llm.read(path):
        return (rank,)
    try:
        status = path.stat()
        return _read(path, status.st_size, status.st_mtime_ns) if path.is_file() else ()
    except OSError:  # The `file` check says why.
        return ()


def companions_of(path: Path) -> list[Path]:
    """Return the other files that a wrapper does not load without."""
    if tensorrt_llm.is_rank(path):
        return tensorrt_llm.folder_files(path)
    return list(dict.fromkeys(plan.beside for plan in plans_in(path) if plan.beside))


@lru_cache(maxsize=4096)
def _read(path: Path, size: int, changed: int) -> tuple[Wrapped, ...]:
    with path.open("rb") as stream:
        head = stream.read(8)
    try:
        found = (tuple(kind.read(path)) for kind in KINDS if head.startswith(kind.magics))
        return next(filter(None, found), ())
    except ValueError as error:
        if not may_wrap(path):
            return ()
        blocked = Blocked(RULES["wrapper-invalid"].finding(f"{quote(path.name)} {error}."))
        return (Wrapped(DAMAGED, lambda free: blocked.throw()),)
