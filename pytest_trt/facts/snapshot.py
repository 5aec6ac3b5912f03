"""The binding contract: what a caller of the engine relies on, and nothing else."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import le
from typing import Annotated, Literal

from msgspec import Meta

from pytest_trt.facts.base import UNKNOWN, Record, Unknown
from pytest_trt.facts.text import count, dims, names, quote

DYNAMIC = -1
MAX_PROFILES = 4096

Mode = Literal["INPUT", "OUTPUT"]
Location = Literal["DEVICE", "HOST"]
OpenField = Literal["dtype", "shape"]
Point = Literal["min", "opt", "max"]
POINTS: tuple[Point, ...] = ("min", "opt", "max")
Shape = tuple[Annotated[int, Meta(ge=DYNAMIC)] | Unknown, ...]
BuilderSettings = dict[str, int | str | tuple[str, ...]]
Request = Mapping[str, Sequence[int]]
Shapes = dict[str, tuple[int, ...]]


class Range(Record, frozen=True, gc=False):
    """A tensor's shape, or a shape-tensor input's values, at the three points of one profile."""

    min: tuple[int, ...]
    opt: tuple[int, ...]
    max: tuple[int, ...]

    def at(self, point: Point) -> tuple[int, ...]:
        return self.min if point == "min" else self.opt if point == "opt" else self.max

    def contains(self, sizes: Sequence[int]) -> bool:
        ranked = len(sizes) == len(self.min)
        return ranked and all(map(le, self.min, sizes)) and all(map(le, sizes, self.max))

    def __str__(self) -> str:
        if self.min == self.max:
            return dims(self.min)
        return f"{dims(self.min)}..{dims(self.max)}, opt {dims(self.opt)}"


class TensorContract(Record, frozen=True, omit_defaults=True):
    """One input or output. Its position in the snapshot is its binding index."""

    name: str
    mode: Mode
    dtype: str
    shape: Shape
    location: Location
    shape_tensor: bool
    format: str | tuple[str, ...]  # One per profile only where they differ.
    aliases: str | None = None
    profiles: tuple[Range, ...] = ()  # Left out where the shape says it all.
    allowed_formats: tuple[str, ...] = ()  # Where the build flags leave the builder a choice.
    engine_only: tuple[OpenField, ...] = ()  # Known here, and unknown in the model's graph.

    @property
    def unknown_fields(self) -> tuple[OpenField, ...]:
        """Which of the type and the sizes are unknown."""
        fields: dict[OpenField, bool] = {
            "dtype": self.dtype == UNKNOWN,
            "shape": UNKNOWN in self.shape and UNKNOWN in self.observed_shape,
        }
        return tuple(field for field, unknown in fields.items() if unknown)

    @property
    def has_ranges(self) -> bool:
        open_ended = DYNAMIC in self.shape or UNKNOWN in self.shape
        return open_ended or (self.mode == "INPUT" and self.shape_tensor)

    @property
    def observed_shape(self) -> Shape:
        """The shape, with each size filled in that is the same at every point of every profile."""
        if self.mode == "INPUT" or not self.profiles:
            return self.shape
        shapes = [allowed.at(point) for allowed in self.profiles for point in POINTS]
        axes = zip(self.shape, map(set, zip(*shapes, strict=True)), strict=True)
        return tuple(
            DYNAMIC if len(sizes) > 1 else declared if DYNAMIC in sizes else min(sizes)
            for declared, sizes in axes
        )

    def range(self, profile: int) -> Range:
        """Return what `profile` allows for this input."""
        if self.profiles:
            return self.profiles[profile]
        sizes = tuple(size for size in self.shape if size is not UNKNOWN)
        return Range(sizes, sizes, sizes)

    def format_in(self, profile: int) -> str:
        return self.format if isinstance(self.format, str) else self.format[profile]

    def __str__(self) -> str:
        return f"{self.mode.lower()} {quote(self.name)} {self.dtype} {dims(self.shape)}"


class Labels(Record, frozen=True, omit_defaults=True):
    """Class names by index, and where they were read: a file, ONNX metadata or a plan's prefix."""

    source: Literal["file", "onnx", "prefix"]
    names: tuple[str, ...]
    own: tuple[str, ...] = ()  # The model's own names, where a file takes their place.


class Snapshot(Record, frozen=True, omit_defaults=True):
    """A model's binding contract, as stored in `trt-snapshots/<model>.json`."""

    format_version: Literal[1]
    profile_count: Annotated[int, Meta(ge=1, le=MAX_PROFILES)]
    tensors: tuple[TensorContract, ...]
    # What differs from the builder's defaults. None for an engine that was built elsewhere.
    builder_config: BuilderSettings | None = None
    labels: Labels | None = None
    output_order: Literal["known", "unknown"] = "known"
    graph_order: tuple[str, ...] = ()  # The ONNX model's outputs, if the engine has another order.
    # Version 1 leaves out some settings, such as the precisions of layers.
    builder_config_version: Literal[1, 2] = 1

    @property
    def inputs(self) -> dict[str, TensorContract]:
        return {tensor.name: tensor for tensor in self.tensors if tensor.mode == "INPUT"}

    @property
    def outputs(self) -> dict[str, TensorContract]:
        return {tensor.name: tensor for tensor in self.tensors if tensor.mode == "OUTPUT"}

    @property
    def has_ranges(self) -> bool:
        return any(tensor.has_ranges for tensor in self.inputs.values())

    def request_at(self, profile: int, point: Point) -> dict[str, tuple[int, ...]]:
        """Return every input's shape (a shape tensor's values) at one point of a profile."""
        return {name: tensor.range(profile).at(point) for name, tensor in self.inputs.items()}

    def profiles_accepting(self, request: Request) -> list[int]:
        """Return the profiles that take all of `request` at once."""
        inputs = self.inputs
        if not request.keys() <= inputs.keys():
            return []
        return [
            profile
            for profile in range(self.profile_count)
            if all(inputs[name].range(profile).contains(request[name]) for name in request)
        ]

    def refusal(self, request: Request, profile: int) -> tuple[str, str] | None:
        """Return the first input of `request` that `profile` refuses, and why; or None."""
        inputs = self.inputs
        for name, sizes in request.items():
            if name not in inputs:
                return name, f"{quote(name)} is not an input; the inputs are {names(inputs)}"
            allowed = inputs[name].range(profile)
            if not allowed.contains(sizes):
                what = "values" if inputs[name].shape_tensor else "shape"
                given = f"{quote(name)} has {what} {dims(sizes)}"
                return name, f"{given}, and profile {profile} takes {allowed}"
        return None

    def __str__(self) -> str:
        return (
            f"{count(len(self.inputs), 'input')}, {count(len(self.outputs), 'output')}, "
            f"{count(self.profile_count, 'profile')}"
        )
