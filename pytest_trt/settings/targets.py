"""Where a model runs in production, and which snapshot each of several targets has."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from pytest_trt.facts.base import Record

_OWN_SNAPSHOT = re.compile(r"@trt[0-9.]+$")
_IN_ID = re.compile(r"@(trt[0-9]|sm[0-9]|linux-|windows-)[\w.-]*$")


class Target(Record, frozen=True, rename="kebab"):
    """Where the model runs in production. Strings, since TOML reads 10.10 as 10.1."""

    tensorrt: Annotated[str, Meta(pattern=r"^\d+(\.\d+){0,3}(\.x)?$")] | None = None
    compute_capability: Annotated[str, Meta(pattern=r"^\d+\.\d$")] | None = None
    platform: Literal["linux-x86_64", "linux-aarch64", "windows-x86_64"] | None = None

    @property
    def major(self) -> int | None:
        return int(self.tensorrt.partition(".")[0]) if self.tensorrt else None

    @property
    def version(self) -> tuple[int, ...]:
        """The numbers of `tensorrt`, as far as they are written."""
        return tuple(map(int, re.findall(r"\d+", self.tensorrt or "")))

    @property
    def release(self) -> str:
        """`trt10.3`, or nothing if the target names no TensorRT."""
        return f"trt{'.'.join(map(str, self.version))}" if self.tensorrt else ""

    @property
    def label(self) -> str:
        """What ids and messages call the target, such as `trt10.3-sm87-linux-aarch64`."""
        gpu = self.compute_capability and f"sm{self.compute_capability.replace('.', '')}"
        return "-".join(filter(None, (self.release, gpu, self.platform)))

    def takes(self, version: str) -> bool:
        """Return whether a TensorRT is the target's, as far as both versions go."""
        numbers = map(int, re.findall(r"\d+", version))
        return all(a == b for a, b in zip(self.version, numbers, strict=False))


def in_order(targets: Sequence[Target]) -> tuple[Target, ...]:
    """Return the targets from the oldest TensorRT on, so that their written order never counts."""
    return tuple(sorted(targets, key=lambda target: (target.version, target.label)))


def snapshot_name(
    model: str, target: Target, targets: Sequence[Target], exists: Callable[[str], bool]
) -> str:
    """Return the stem of a target's snapshot: its release's own if that `exists`, or the model's.

    Some target always has the model's own. If need be, that is the last of the `targets`.
    """
    if not target.release or not exists(own := f"{model}@{target.release}"):
        return model
    is_taken = any(not exists(f"{model}@{each.release}") for each in targets)
    return own if is_taken or target.release != targets[-1].release else model


def model_of(snapshot: str, models: Container[str]) -> str:
    """Return the model that a snapshot's stem is for: `detector`, of `detector@trt8.5`."""
    model = _OWN_SNAPSHOT.sub("", snapshot)
    return model if model in models else snapshot


def one_for_each_model(snapshots: Sequence[Path]) -> list[Path]:
    """Return a folder's snapshots, without those that some targets have of their own."""
    stems = {path.stem for path in snapshots}
    return [path for path in snapshots if model_of(path.stem, stems) == path.stem]


def without_target(id: str) -> str:
    """Return the file in an id such as `detector.onnx@trt8.5-sm72`."""
    return _IN_ID.sub("", id)


def predecessors(old: Sequence[Target], new: Sequence[Target]) -> dict[Target, Target]:
    """Return the old target that each new one takes the place of. An added one has none."""

    def distance(pair: tuple[Target, Target]) -> tuple[object, ...]:
        was, now = pair
        return (
            was.version != now.version,
            (was.major == 8) != (now.major == 8),  # Only TensorRT 8 has other bindings.
            was.compute_capability != now.compute_capability,
            was.platform != now.platform,
            was.version[:2] != now.version[:2],
            was.major != now.major,
        )

    found: dict[Target, Target] = {}
    for was, now in sorted(((was, now) for was in old for now in new), key=distance):
        if now not in found and was not in found.values():
            found[now] = was
    return found
