"""Enums with the members and the numbers of the target's release."""

from __future__ import annotations

from typing import Any

from .base import rtx

# TensorRT-RTX never sees these, and numbers them in its own way.
_FOR_THE_BUILDER = (
    *("BuilderFlag", "DeviceType", "EngineCapability", "HardwareCompatibilityLevel"),
    *("MemoryPoolType", "NetworkDefinitionCreationFlag", "OnnxParserFlag", "PreviewFeature"),
    *("ProfilingVerbosity", "RuntimePlatform", "TacticSource", "TilingOptimizationLevel"),
)


class _Enum(type):
    __members__: dict[str, Any]

    def __call__(cls, value: Any) -> Any:
        return next(each for each in cls.__members__.values() if int(each) == int(value))

    def __instancecheck__(cls, instance: object) -> bool:
        return type(instance).__name__ == cls.__name__


class _Member:
    def __init__(self, name: str, value: int) -> None:
        self.name, self.value = name, value

    def __index__(self) -> int:
        return self.value

    def __repr__(self) -> str:
        return f"{type(self).__name__}.{self.name}"


def members_of(enum: str, known: dict[str, Any]) -> dict[str, int]:
    numbered = (name for name, value in known.items() if isinstance(value, int))
    return {n.partition(".")[2]: known[n] for n in numbered if n.startswith(f"{enum}.")}


def make(name: str, numbers: dict[str, int]) -> type:
    """A member that a network may be given is TensorRT-RTX's own, if that has it."""
    real = {} if name in _FOR_THE_BUILDER else getattr(getattr(rtx, name, 0), "__members__", {})
    enum = _Enum(name, (_Member,), {"__members__": {}})
    for key, number in sorted(numbers.items(), key=lambda item: item[1]):
        if (member := real.get(key)) is None:
            member = type.__call__(enum, key, number)
        enum.__members__[key] = member
        setattr(enum, key, member)
    return enum
