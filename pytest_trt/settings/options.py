"""The options of one run. pytest and the command both fill them in."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pytest_trt.facts.findings import Finding
from pytest_trt.facts.interpreter import Interpreter
from pytest_trt.facts.requests import Preparer
from pytest_trt.facts.snapshot import Shapes

# The option, and the key of a model's settings, that selects a file.
Selector = Literal["engine", "onnx"]


def absolute(start: Path, path: str | Path) -> Path:
    """Return the path that a user means. Symbolic links stay as they are."""
    return Path(os.path.abspath(start / os.path.expanduser(path)))


@dataclass(frozen=True)
class Hooks:
    """Users' hooks. Each returns the answers of all its implementations, the nearest first."""

    prepare_runtime: Callable[[], tuple[Preparer, ...]] = tuple
    inputs: Callable[..., Sequence[Mapping[str, Any]]] = lambda **arguments: ()
    check: Callable[..., Sequence[Iterable[Finding]]] = lambda **arguments: ()


@dataclass(frozen=True, kw_only=True)
class Options:
    """Most fields are named after a `--trt-` option. Paths are absolute."""

    start: Path = field(default_factory=Path.cwd)  # The working folder.
    patterns: tuple[tuple[Selector, str], ...] = ()
    configured: bool = False  # --trt, with no --trt-model.
    models: tuple[str, ...] = ()
    models_are_typed: bool = False  # Whether the command line has chosen only some models.
    build: str | None = None
    plugins: tuple[Path, ...] = ()
    allow_host_code: bool = False
    timing_cache: Path | None = None
    timeout: float | None = None
    library: str | None = None  # The TensorRT module to use, whatever else is installed.
    python: Interpreter | None = None  # Where TensorRT runs, if not in this Python.
    update: bool = False
    reuse: bool = False
    snapshot_dir: Path | None = None
    against: str | None = None
    gpu_optional: bool = False
    require_all: bool = False
    shapes: Shapes | None = None
    auto_complete: bool = True
    save: Path | None = None
    artifacts: Path | None = None
    reports: tuple[Path, ...] = ()
    hooks: Hooks = Hooks()
    run_id: str = field(default_factory=lambda: os.urandom(16).hex())  # The same in all workers.
    show_progress: Callable[[str], object] = lambda line: print(line, file=sys.stderr)
