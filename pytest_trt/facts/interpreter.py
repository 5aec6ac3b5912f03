"""A Python environment in which workers and commands run."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Interpreter:
    """`path` is its `sys.path`, and `variables` are those of its processes."""

    executable: str
    path: tuple[str, ...]
    variables: Mapping[str, str]
    # The folders with its own programs, if it is not this Python. Any other trtexec is not its own.
    programs: tuple[str, ...] = ()

    @classmethod
    def own(cls) -> Interpreter:
        return cls(sys.executable, tuple(sys.path), os.environ)
