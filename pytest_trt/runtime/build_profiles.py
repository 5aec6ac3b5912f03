"""Fit a build's profiles to the network's inputs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Protocol

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.snapshot import DYNAMIC, MAX_PROFILES, POINTS, Range
from pytest_trt.facts.text import dims, matching_key, nearest, quote
from pytest_trt.runtime import api

__tracebackhide__ = True


class DeclaredInput(Protocol):
    """An input of a network or of a graph."""

    @property
    def name(self) -> str: ...
    @property
    def shape(self) -> Sequence[int]: ...
    @property
    def is_shape_tensor(self) -> bool: ...
    def get_dimension_name(self, axis: int, /) -> str | None: ...


def resolve(
    inputs: Sequence[DeclaredInput], profiles: tuple[dict[str, Range], ...]
) -> tuple[dict[str, Range], ...]:
    """Return the profiles by input name, with wildcards expanded.

    This refuses what trtexec would skip or guess: it builds a missing shape as all ones.
    """
    if len(profiles) > MAX_PROFILES:
        raise UsageError(
            f"There are {len(profiles):,} profiles, and {MAX_PROFILES:,} is the limit."
        )
    listed = "The inputs are " + ", ".join(f"{quote(t.name)} {dims(t.shape)}" for t in inputs) + "."
    known = [tensor.name for tensor in inputs]
    resolved = []
    for index, given in enumerate(profiles or ({},)):
        keys = {name: key for name in known if (key := matching_key(name, given)) is not None}
        for key in given.keys() - keys.values():
            raise UsageError(f"{quote(key)} is not an input. {nearest(key, known)} {listed}")
        resolved.append({name: given[key] for name, key in keys.items()})
        for tensor in inputs:
            name, allowed = quote(tensor.name), resolved[-1].get(tensor.name)
            if allowed is None and (tensor.is_shape_tensor or DYNAMIC in tuple(tensor.shape)):
                what = "values" if tensor.is_shape_tensor else "shapes"
                raise UsageError(
                    f"Profile {index} gives no {what} for {name}. Name it in --minShapes, "
                    f"--optShapes and --maxShapes. {listed}"
                )
            if allowed is None:
                continue
            if len(allowed.min) != len(allowed.max) or not allowed.contains(allowed.opt):
                raise UsageError(f"{name} needs one rank and min <= opt <= max, not {allowed}.")
            if not _suits(tensor, allowed):
                raise UsageError(
                    f"{name} cannot take {allowed}. {listed} If an axis should be dynamic (-1), "
                    "export it so"
                )
    return tuple(resolved) if profiles else ()


def _suits(tensor: DeclaredInput, allowed: Range) -> bool:
    shape = tuple(tensor.shape)
    if tensor.is_shape_tensor:
        return len(allowed.min) == math.prod(shape)
    return len(allowed.min) == len(shape) and all(
        low >= 0 and (size == DYNAMIC or low == size == high)
        for size, low, high in zip(shape, allowed.min, allowed.max, strict=True)
    )


def complete(inputs: Sequence[DeclaredInput], given: Mapping[str, Range]) -> dict[str, Range]:
    """Return every input's range. One fixed axis fixes all that share its name."""
    bounds: dict[str, list[list[int]]] = {}
    named: dict[str, list[list[int]]] = defaultdict(list)
    for tensor in inputs:
        shape = tuple(tensor.shape)
        allowed = given.get(tensor.name, Range(shape, shape, shape))
        axes = [list(axis) for axis in zip(allowed.min, allowed.opt, allowed.max, strict=True)]
        bounds[tensor.name] = axes
        for axis, size in enumerate(() if tensor.is_shape_tensor else shape):
            if size == DYNAMIC and (name := tensor.get_dimension_name(axis)):
                named[name].append(axes[axis])
    for axes in named.values():
        fixed = next((triple for triple in axes if triple[0] == triple[2]), None)
        for triple in axes:
            triple[:] = fixed or triple
    return {
        name: Range(*(tuple(axis[point] for axis in axes) for point in range(3)))
        for name, axes in bounds.items()
    }


def engine_shape(tensor: DeclaredInput, profiles: Sequence[Mapping[str, Range]]) -> tuple[int, ...]:
    """Return an input's shape in the engine, which fixes each axis that no profile varies."""
    if tensor.is_shape_tensor:
        return tuple(tensor.shape)
    shapes = [profile[tensor.name].at(point) for profile in profiles for point in POINTS]
    return tuple(s[0] if len(set(s)) == 1 else DYNAMIC for s in zip(*shapes, strict=True))


def create(
    builder: api.Builder, inputs: list[api.ITensor], ranges: dict[str, Range]
) -> api.IOptimizationProfile:
    profile = builder.create_optimization_profile()
    for tensor in inputs:
        if allowed := ranges.get(tensor.name):
            setter = profile.set_shape_input if tensor.is_shape_tensor else profile.set_shape
            setter(tensor.name, allowed.min, allowed.opt, allowed.max)
    return profile
