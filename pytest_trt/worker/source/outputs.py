"""Which of the source model's results is which output: by name, and the others in order."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from pytest_trt.facts.base import RunError
from pytest_trt.facts.text import count, names
from pytest_trt.files.arrays import Arrays, portable
from pytest_trt.worker.source.pytorch import as_array


def flatten(result: object) -> Arrays:
    """Return each array by its path, such as `hidden_states.0`, in the order of an export."""
    return {path or "0": array for path, array in _leaves(result, "")}


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    value = as_array(value)
    if isinstance(value, np.ndarray | np.generic | int | float):
        if portable(array := np.asarray(value)).dtype.kind in "biuf":
            yield path, array
        return
    for key, member in _members(value):
        yield from _leaves(member, f"{path}.{key}" if path else str(key))


def _members(value: Any) -> list[tuple[object, object]]:
    """Return what a container holds. Anything else, such as None or a text, holds nothing."""
    if hasattr(value, "to_legacy_cache"):  # A cache of Hugging Face's.
        value = value.to_legacy_cache()
    if isinstance(value, Mapping):
        return list(value.items())
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    if isinstance(value, tuple | list):
        return list(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    return []


def match(
    leaves: Arrays, outputs: Mapping[str, tuple[int, ...] | None], optional: Collection[str]
) -> dict[str, str]:
    """Return the path of each output. `outputs` has their shapes, where those are known.

    Values never decide, since then two outputs that have swapped their names would pass.
    """
    paths = {name: name for name in outputs if name in leaves and not name.isdigit()}
    free = [path for path in leaves if path not in paths]
    wanted = [name for name in outputs if name not in paths]
    if len(free) < len(wanted):
        wanted = [name for name in wanted if name not in optional]
    if len(free) < len(wanted):
        raise RunError(
            f"It returned {count(len(leaves), 'array')}, for the outputs {names(outputs)}",
            remedy="Return each output, or set compare = false for one that only the export has.",
        )
    for index, name in enumerate(wanted):
        # The later outputs have to keep a result each.
        possible, shape = free[: len(free) - len(wanted) + index + 1], outputs[name]
        same = [path for path in possible if leaves[path].shape == shape]
        alike = [path for path in possible if shape and leaves[path].ndim == len(shape)]
        paths[name] = (same or alike or possible)[0]
        free = free[free.index(paths[name]) + 1 :]
    return {name: paths[name] for name in outputs if name in paths}
