"""Note each name of TensorRT's API that a process uses, and where it first does."""

from __future__ import annotations

import sys
from collections.abc import Callable, Container
from pathlib import Path
from types import ModuleType
from typing import Any

from .journal import Journal

_HERE = str(Path(__file__).parent)
CLASSES = (
    *("Builder", "IBuilderConfig", "IOptimizationProfile", "OnnxParser"),
    *("INetworkDefinition", "ILayer", "ITensor", "ICudaEngine", "Runtime"),
)
_ENUMS = (
    *("BuilderFlag", "MemoryPoolType", "NetworkDefinitionCreationFlag"),
    *("PreviewFeature", "TacticSource"),
)


class UsedNames:
    """With `known`, a member of `CLASSES` that is not among those is an AttributeError."""

    def __init__(self, journal: Journal, known: Container[str] | None) -> None:
        self._journal, self._known = journal, known
        self._seen: set[str] = set()

    def watch(self, trt: Any) -> None:
        for enum in (getattr(trt, name) for name in _ENUMS if hasattr(trt, name)):
            for name, member in enum.__members__.items():
                setattr(enum, name, _Noted(self, f"{enum.__name__}.{name}", member))
        for name in (name for name in CLASSES if hasattr(trt, name)):
            self._watch_class(getattr(trt, name), f"{name}.", self._known)
        trt.__class__ = type("module", (ModuleType,), {})
        self._watch_class(type(trt), "", None)

    def note(self, name: str) -> None:
        """Call this from the method that the user's code has called."""
        if name not in self._seen and not _is_ours(frame := sys._getframe(2)):
            self._seen.add(name)
            file = str(Path(frame.f_code.co_filename).absolute())
            self._journal.note("name", name=name, file=file, line=frame.f_lineno)

    def _watch_class(self, kind: type, prefix: str, known: Container[str] | None) -> None:
        def noting(access: Callable[..., Any]) -> Callable[..., Any]:
            def noted(instance: object, name: str, *value: object) -> Any:
                if name.startswith("_"):
                    return access(instance, name, *value)
                # A layer's subclass has further members, which are not listed.
                lacks = known is not None and prefix + name not in known and hasattr(kind, name)
                if lacks and not _is_ours(sys._getframe(1)):
                    raise AttributeError(
                        f"'tensorrt.{prefix[:-1]}' object has no attribute {name!r}"
                    )
                result = access(instance, name, *value)
                if not prefix or hasattr(kind, name):
                    self.note(prefix + name)
                return result

            return noted

        for method in ("__getattribute__", "__setattr__"):
            setattr(kind, method, noting(getattr(kind, method)))


class _Noted:
    def __init__(self, names: UsedNames, name: str, member: object) -> None:
        self._names, self._name, self._member = names, name, member

    def __get__(self, instance: object, owner: type) -> object:
        self._names.note(self._name)
        return self._member


def _is_ours(frame: Any) -> bool:
    file = frame.f_code.co_filename
    return bool(file.startswith((_HERE, "<frozen")) or "/pytest_trt/runtime/" in file)
