"""Keep our own modules from pytest's assertion rewriter.

It ignores the bytecode that pip has written. So it would compile every module again after each
install, and in every run of an install that is read-only.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder

import pytest


class _OwnModules:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("pytest_trt.") else None


def bypass_rewriter(config: pytest.Config) -> None:
    finder, finders = _OwnModules(), sys.meta_path
    finders.insert(0, finder)
    config.add_cleanup(lambda: finders.remove(finder))
