"""Tell from its text whether a conftest.py can have our hooks.

Importing one that has none could fail, since a gate's machine may lack what the unit tests need.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

# Our hooks by name, and the ways to bring in a hook without naming it.
_SIGNS = re.compile(rb"pytest_trt_|manager\.(register|import_plugin)\(|globals\(\)[.[]|\bexec\(")
_PLUGINS = re.compile(rb"\bpytest_plugins\b[^=\n]*=\s*(\[[^]]*|\([^)]*|.*)")
_QUOTED = re.compile(rb"""["']([^"']+)["']""")
_STAR = re.compile(rb"\bfrom[\s\\]*(\.*)([^\s\\#]*)[\s\\]+import[\s\\]*\*")


def may_have_hooks(conftest: Path) -> bool:
    """Follow `import *` and `pytest_plugins`. A module that is not found may have anything."""
    pending, seen = [conftest], {conftest}
    roots = [conftest.parent, *conftest.parent.parents, *map(Path, sys.path)]
    while pending:
        text = (file := pending.pop()).read_bytes()
        plugins = [_QUOTED.findall(value) for value in _PLUGINS.findall(text)]
        if _SIGNS.search(text) or not all(plugins):
            return True
        named = [(b"", name) for names in plugins for name in names if name != b"pytester"]
        for dots, name in (*_STAR.findall(text), *named):
            parts = name.decode(errors="replace").split(".") if name else []
            if not dots and parts[:1] and parts[0] in sys.stdlib_module_names:
                continue
            starts = file.parents[len(dots) - 1 : len(dots)] if dots else roots
            if not (found := set(_sources(starts, parts))):
                return True
            pending += found - seen
            seen |= found
    return False


def _sources(roots: Sequence[Path], parts: Sequence[str]) -> Iterator[Path]:
    """Yield every file that a module's name could stand for."""
    for place in (root.joinpath(*parts) for root in roots):
        files = [place / "__init__.py", *([Path(f"{place}.py")] if parts else [])]
        yield from filter(Path.is_file, files)
