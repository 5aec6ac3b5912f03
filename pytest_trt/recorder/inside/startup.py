"""What each Python process of a command does first. It changes nothing until TensorRT is used."""

from __future__ import annotations

import atexit
import contextlib
import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .journal import Journal

# Scripts call trtexec by these paths too, since TensorRT's packages do not put it on PATH.
TRTEXEC_PATHS = ("/usr/src/tensorrt/bin/trtexec", "/opt/tensorrt/bin/trtexec")


def start(folder: str, stands_in: bool) -> None:
    others = [path for path in sys.path if path != f"{folder}/site"]
    try:
        spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
        if spec and spec.loader:  # Ours has hidden it.
            spec.loader.exec_module(importlib.util.module_from_spec(spec))
    finally:
        hooks, system = _Hooks(folder, stands_in), os.system
        sys.meta_path.insert(0, hooks)
        for name in hooks.after.keys() & sys.modules.keys():
            hooks.after.pop(name)(sys.modules[name])
        os.system = lambda command: system(_in_bash(command))
        atexit.register(_note_modules, folder)


def _note_modules(folder: str) -> None:
    """A change to any of the project's modules that have run may change the engine."""
    modules = (each for each in list(sys.modules.values()) if type(each) is ModuleType)
    files = [*filter(None, (vars(each).get("__file__") for each in modules)), *sys.argv[:1]]
    own = (os.path.abspath(file) for file in files if "site-packages" not in file)
    with contextlib.suppress(OSError), open(f"{folder}/scripts", "ab") as stream:  # noqa: PTH123
        stream.write(b"".join(os.fsencode(file) + b"\0" for file in own))


def _in_bash(command: Any) -> Any:
    """Only bash can stand in front of a program that is called by its path."""
    if not isinstance(command, str) or not any(path in command for path in TRTEXEC_PATHS):
        return command
    import shlex

    return f"exec bash -c {shlex.quote(command)}"


class _Hooks:
    """An import hook that lets each module load as it would, and then changes it."""

    def __init__(self, folder: str, stands_in: bool) -> None:
        self._folder, self._stands_in = folder, stands_in
        self.after: dict[str, Callable[[Any], None]] = {
            "subprocess": self._catch_trtexec,
            "ctypes": self._watch_ctypes,
            "tensorrt": self._stand_in if stands_in else self._watch,
            "tensorrt_rtx": self._watch,
        }

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in self.after:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        specs = (finder.find_spec(name, path) for finder in others if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.loader and spec.origin:
            load = spec.loader.exec_module

            def load_and_change(module: ModuleType) -> None:
                load(module)
                self.after.get(name, id)(module)
                self.after.pop(name, None)

            spec.loader.exec_module = load_and_change  # type: ignore[method-assign]
        return spec

    def _journal(self) -> Journal:
        from pathlib import Path

        from .journal import Journal

        return Journal(Path(self._folder))

    def _watch(self, trt: ModuleType) -> None:
        from .recording import Recording

        Recording(trt, self._journal()).install()

    def _watch_ctypes(self, ctypes: ModuleType) -> None:
        from .plugins import watch_ctypes

        watch_ctypes(ctypes, self._journal())

    def _stand_in(self, trt: ModuleType) -> None:
        self.after.pop("tensorrt_rtx", None)
        try:
            importlib.import_module("tensorrt_rtx")
        except ImportError:
            self._journal().note("lacking", python=sys.executable)
            raise
        from .stand_in import fill

        fill(trt, self._journal())
        self._watch(trt)

    def _catch_trtexec(self, subprocess: Any) -> None:
        start, ours = subprocess.Popen.__init__, f"{self._folder}/bin/trtexec"

        def start_through_ours(process: Any, args: Any, *more: Any, **keywords: Any) -> None:
            if (given := keywords.get("env")) is not None:  # It may have lost our part.
                path = filter(None, (f"{self._folder}/site", given.get("PYTHONPATH")))
                keywords["env"] = {**given, "PYTHONPATH": os.pathsep.join(map(str, path))}
            if keywords.get("shell"):
                args = _in_bash(args)
            elif isinstance(args, (list, tuple)) and str([*args, ""][0]).endswith("/trtexec"):
                args = [ours, f"--pytest-trt-real={args[0]}", *args[1:]]
            start(process, args, *more, **keywords)

        subprocess.Popen.__init__ = start_through_ours
