"""Import the user's file as `python FILE` would run it, but for its main guard."""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
import types
from collections.abc import Iterator
from pathlib import Path

from pytest_trt.facts.base import RunError
from pytest_trt.facts.text import nearest, quote

_OURS = str(Path(__file__).parents[2]) + os.sep
_GUARD = '`if __name__ == "__main__":`'
_FRAMES = 3  # Of each end of a traceback.
_LINES = 3  # Of an exception's message.


def load(root: Path, file: Path, function: str) -> object:
    """Return what the function returns. It runs in `root`, as paths in the settings start there."""
    package, top = list[str](), file.parent
    while (top / "__init__.py").is_file() and top != top.parent:
        package, top = [top.name, *package], top.parent
    sys.path[:] = [*map(str, (file.parent, top, root)), *map(os.path.abspath, sys.path)]
    sys.argv[:] = [str(file)]
    os.chdir(root)
    module = types.ModuleType(".".join((*package, file.stem)))
    module.__file__, module.__package__ = str(file), ".".join(package)
    sys.modules.setdefault(module.__name__, module)
    with users_errors(f"Put what only the export needs under {_GUARD}."):
        # Python's cache of bytecode would miss an edit that is made within the same second.
        exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), vars(module))
    if not callable(found := getattr(module, function, None)):
        own = [n for n, each in vars(module).items() if _is_function_of(module, each)]
        raise RunError(f"The file has no function {quote(function)}. {nearest(function, own)}")
    with users_errors():
        return found()


def _is_function_of(module: types.ModuleType, value: object) -> bool:
    return isinstance(value, types.FunctionType) and value.__module__ == module.__name__


@contextlib.contextmanager
def users_errors(remedy_for_exit: str | None = None) -> Iterator[None]:
    """Turn what the user's code raises into a RunError, whose log has its traceback."""
    try:
        yield
    except RunError:
        raise
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [f for f in frames if not f.filename.startswith((_OURS, contextlib.__file__))]
        shown = theirs[:_FRAMES] + theirs[_FRAMES:][-_FRAMES:]
        log = tuple(f"{_short(f.filename)}, line {f.lineno}: {f.line}" for f in shown)
        if isinstance(error, SystemExit):
            summary = f"It called sys.exit({error.code!r})"
            raise RunError(summary, log, remedy=remedy_for_exit) from None
        lines = [line for line in str(error).splitlines() if line.strip()]
        # TorchScript puts its own traceback before the cause.
        text = "\n".join(lines if len(lines) <= _LINES else (lines[0], lines[-1]))
        raise RunError(f"It raised {type(error).__name__}: {text}".rstrip(": "), log) from None


def _short(filename: str) -> str:
    return filename.rpartition(f"site-packages{os.sep}")[2].removeprefix(f"{Path.cwd()}{os.sep}")
