"""What the stand-in's classes share."""

from __future__ import annotations

import importlib
from typing import Any, ClassVar, NoReturn

from ..journal import Journal

rtx: Any = importlib.import_module("tensorrt_rtx")


class NoGpuError(RuntimeError):
    __module__ = "builtins"  # So that a traceback gives only its name.

    def __init__(self, what: str) -> None:
        super().__init__(f"pytest-trt has no GPU, and nothing stands in for {what}")


class Part:
    _trt: ClassVar[Any]
    _known: ClassVar[dict[str, Any]]
    _journal: ClassVar[Journal]

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    @classmethod
    def _missing(cls, name: str) -> Any:
        """Return a member that the target has, and this class does not define."""

        def refuse(*arguments: object, **keywords: object) -> NoReturn:
            raise NoGpuError(f"{cls.__name__}.{name}")

        return refuse if cls._known[f"{cls.__name__}.{name}"] == "method" else Kept(name, refuse)


class Kept:
    """A property that holds what it is given, and until then what `usual` returns."""

    def __init__(self, name: str, usual: Any) -> None:
        self._key, self._usual = f"_{name}", usual

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None:
            return self
        values = vars(instance)
        return values[self._key] if self._key in values else self._usual(instance)

    def __set__(self, instance: object, value: object) -> None:
        vars(instance)[self._key] = value
