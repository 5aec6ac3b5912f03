"""Find out what the Python of `--with` has, and how to start processes in its environment."""

from __future__ import annotations

import json
import os
import subprocess
from importlib.machinery import PathFinder
from pathlib import Path

import msgspec

import pytest_trt
from pytest_trt.facts.base import Record, UsageError
from pytest_trt.facts.interpreter import Interpreter
from pytest_trt.facts.text import names, quote
from pytest_trt.runtime import modules

_OLDEST = (3, 10)
_NEEDED = ("ml_dtypes", "msgspec", "numpy", "xxhash")  # By a worker, beside TensorRT and CUDA.
_BUILDERS = (modules.FULL, modules.RTX)
_FORCED = "PYTEST_TRT_LIBRARY"
_SECONDS = 120
_PROBE = """
import importlib.util, json, os, sys
found = [n for n in sys.argv[1:] if getattr(importlib.util.find_spec(n), "origin", None)]
print("\\n" + json.dumps([sys.executable, sys.version_info[:2], sys.path, dict(os.environ), found]))
"""


class _Probed(Record, frozen=True, array_like=True):
    executable: str
    version: tuple[int, int]
    path: list[str]
    variables: dict[str, str]
    modules: list[str]


def other_python(given: str, folder: Path) -> tuple[Interpreter, str]:
    """Return the environment, and its TensorRT's module. `folder` has to last as long as they do.

    `given` may be a script that sets variables and then starts Python. Those are kept.
    """
    found, what = _probe(given), f"--with {quote(given)}"
    if found.version < _OLDEST:
        raise UsageError(
            f"{what} is Python {found.version[0]}.{found.version[1]}. Use 3.10 or later."
        )
    wanted = [forced] if (forced := found.variables.get(_FORCED)) else _BUILDERS
    library = next((name for name in wanted if name in found.modules), None)
    if library is None:
        raise UsageError(f"{what} has no module {' or '.join(wanted)}. Install the new one there.")
    if lacking := [name for name in _NEEDED if name not in found.modules]:
        raise UsageError(
            f"{what} lacks {names(lacking)}. Install pytest-trt there, which has them."
        )
    # Both sides run this very copy of pytest-trt, whichever one is installed there.
    (folder / "pytest_trt").symlink_to(Path(pytest_trt.__file__).parent)
    search = os.get_exec_path(found.variables)
    own = (str(Path(found.executable).parent), *(p for p in search if p not in os.get_exec_path()))
    variables = found.variables | {"PATH": os.pathsep.join((*own, *search)), _FORCED: library}
    path = (str(folder), *filter(None, found.path))
    return Interpreter(found.executable, path, variables, own), library


def _probe(given: str) -> _Probed:
    program = os.path.abspath(os.path.expanduser(given)) if os.sep in given else given
    remedy = "Name the Python of the new environment, as in --with .venv-new/bin/python."
    try:
        done = subprocess.run(
            [program, "-c", _PROBE, *_NEEDED, *_BUILDERS],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=_without_today(),
            timeout=_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        reason = _why_not(program, error)
        raise UsageError(f"--with {quote(given)} cannot be run: {reason}. {remedy}") from None
    try:
        return msgspec.convert(json.loads(done.stdout.rstrip().rpartition("\n")[2]), _Probed)
    except (ValueError, msgspec.ValidationError):
        said = "".join(f"\nIt said: {line}" for line in done.stderr.strip().splitlines()[-1:])
        raise UsageError(f"--with {quote(given)} does not start Python 3. {remedy}{said}") from None


def _why_not(program: str, error: Exception) -> str:
    if not isinstance(error, OSError):
        return f"it did not end in {_SECONDS} seconds"
    if not program or Path(program).is_dir():
        return "it is a folder" if program else "it is empty"
    if not Path(program).is_file():
        return error.strerror or ""
    if not os.access(program, os.X_OK):
        return "it is not an executable file"
    if os.sep not in program:
        return f"it is not on PATH. For the file in this folder, write ./{program}"
    return "its first line has to be #! and a program that exists, and has to end in LF, not CRLF"


def _without_today() -> dict[str, str]:
    """Return our variables, without those that would give another Python today's TensorRT."""
    variables = {n: value for n, value in os.environ.items() if n not in (_FORCED, "PYTHONHOME")}
    entries = filter(None, variables.pop("PYTHONPATH", "").split(os.pathsep))
    kept = [os.path.abspath(entry) for entry in entries if not _has_tensorrt(entry)]
    return variables | ({"PYTHONPATH": os.pathsep.join(kept)} if kept else {})


def _has_tensorrt(folder: str) -> bool:
    specs = (PathFinder.find_spec(name, [folder]) for name in modules.MODULES)
    return any(spec and spec.origin for spec in specs)
