"""The binding report: all that an engine, its network or its graph says about its tensors."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from pytest_trt.facts.base import UNKNOWN, Record, Unknown
from pytest_trt.facts.context import Readiness
from pytest_trt.facts.snapshot import Location, Mode, Range, Shape, Snapshot, TensorContract
from pytest_trt.facts.text import count, dims, nearest, quote

# TensorRT's DataType names, and what NumPy or ml_dtypes calls them.
NUMPY_NAMES = {
    "FLOAT": "float32",
    "HALF": "float16",
    "BF16": "bfloat16",
    "FP8": "float8_e4m3fn",
    "FP4": "float4_e2m1fn",
    "E8M0": "float8_e8m0fnu",
    "INT4": "int4",
    "INT8": "int8",
    "UINT8": "uint8",
    "INT32": "int32",
    "INT64": "int64",
    "BOOL": "bool",
}
BITS = {"INT64": 64, "FLOAT": 32, "INT32": 32, "HALF": 16, "BF16": 16, "INT4": 4, "FP4": 4}  # Or 8.
FORMATS = (
    *("LINEAR", "CHW2", "CHW4", "CHW16", "CHW32", "CDHW32", "HWC", "HWC8", "HWC16"),
    *("DHWC", "DHWC8", "DLA_LINEAR", "DLA_HWC4"),
)


class Layout(Record, frozen=True):
    """How a tensor lies in memory in one profile."""

    format: str
    vectorized_dim: int | Unknown | None
    components_per_element: int | Unknown

    @classmethod
    def of(cls, format: str) -> Layout:
        """Return a format's layout, as far as it is known without an engine."""
        return cls(format, None, 1) if format == "LINEAR" else cls(format, UNKNOWN, UNKNOWN)

    def __str__(self) -> str:
        if self.vectorized_dim is None:
            return self.format
        return (
            f"{self.format} ({self.components_per_element} per vector, axis {self.vectorized_dim})"
        )


class TensorBinding(Record, frozen=True):
    """One input or output. `format` and the vector fields are those of the report's profile."""

    index: int
    name: str
    mode: Mode
    dtype: str
    shape: Shape
    location: Location
    is_shape_tensor: bool
    format: str
    vectorized_dim: int | Unknown | None
    components_per_element: int | Unknown
    layouts: tuple[Layout, ...]  # One per profile.
    profiles: tuple[Range, ...]  # One per profile. An output's is -1 where the data decides.
    aliased_input: str | None

    @classmethod
    def predicted(
        cls,
        *,
        index: int,
        name: str,
        mode: Mode,
        dtype: str,
        shape: Shape,
        profiles: tuple[Range, ...],
        layout: Layout,
        is_shape_tensor: bool = False,
        aliased_input: str | None = None,
    ) -> TensorBinding:
        """Return the binding that an engine will have, with one layout in all its profiles."""
        return cls(
            index=index,
            name=name,
            mode=mode,
            dtype=dtype,
            shape=shape,
            location="HOST" if is_shape_tensor else "DEVICE",
            is_shape_tensor=is_shape_tensor,
            format=layout.format,
            vectorized_dim=layout.vectorized_dim,
            components_per_element=layout.components_per_element,
            layouts=(layout,) * len(profiles),
            profiles=profiles,
            aliased_input=aliased_input,
        )

    @property
    def contract(self) -> TensorContract:
        formats = tuple(layout.format for layout in self.layouts)
        tensor = TensorContract(
            name=self.name,
            mode=self.mode,
            dtype=self.dtype,
            shape=self.shape,
            location=self.location,
            shape_tensor=self.is_shape_tensor,
            format=formats[0] if len(set(formats)) == 1 else formats,
            aliases=self.aliased_input,
        )
        return replace(tensor, profiles=self.profiles) if tensor.has_ranges else tensor

    def __str__(self) -> str:
        notes = [self.format, self.location]
        if self.is_shape_tensor:
            notes.append("shape tensor")
        if self.aliased_input is not None:
            notes.append(f"aliases {quote(self.aliased_input)}")
        return (
            f"{self.index} {self.mode.lower()} {quote(self.name)} {self.dtype} "
            f"{dims(self.shape)} {' '.join(notes)}"
        )


class Resolved(Record, frozen=True):
    """Whether a model can run a request, and its outputs' shapes or else why not."""

    taken: bool
    outputs: dict[str, Shape]
    log: tuple[str, ...] = ()


def first_taken(answers: Iterable[Resolved]) -> Resolved:
    """Return the first answer that takes its request, or else the first of all."""
    first = next(answers := iter(answers))
    return first if first.taken else next((each for each in answers if each.taken), first)


class BindingReport(Record, frozen=True, dict=True):
    """An engine's inputs and outputs, and optionally one context's readiness."""

    engine_name: str
    profile_index: int
    tensors: tuple[TensorBinding, ...]
    readiness: Readiness | None = None
    profile_count: int = 1
    source: Literal["engine", "network", "graph"] = "engine"
    line: str = "unknown"
    diagnostics: tuple[str, ...] = ()

    @property
    def inputs(self) -> tuple[TensorBinding, ...]:
        return tuple(tensor for tensor in self.tensors if tensor.mode == "INPUT")

    @property
    def outputs(self) -> tuple[TensorBinding, ...]:
        return tuple(tensor for tensor in self.tensors if tensor.mode == "OUTPUT")

    @property
    def is_ready_for_enqueue(self) -> bool:
        """Whether a context's readiness is attached, and says ready."""
        return self.readiness is not None and self.readiness.is_ready

    @cached_property
    def by_name(self) -> dict[str, TensorBinding]:
        return {tensor.name: tensor for tensor in reversed(self.tensors)}

    @cached_property
    def contract(self) -> Snapshot:
        """The part of the report that a snapshot stores."""
        return Snapshot(1, self.profile_count, tuple(tensor.contract for tensor in self.tensors))

    def tensor(self, name: str) -> TensorBinding:
        """Return the binding called `name`, or raise a KeyError that suggests the nearest."""
        __tracebackhide__ = True
        if name in self.by_name:
            return self.by_name[name]
        choices = (tensor.name for tensor in self.tensors)
        raise KeyError(f"no tensor is called {quote(name)}. {nearest(name, choices)}")

    def for_profile(self, index: int) -> BindingReport:
        """Return the report as profile `index` sees it, with no readiness."""
        __tracebackhide__ = True
        if not 0 <= index < self.profile_count:
            have = count(self.profile_count, "profile")
            raise IndexError(f"there is no profile {index}: the engine has {have}")
        tensors = tuple(
            replace(
                tensor,
                format=tensor.layouts[index].format,
                vectorized_dim=tensor.layouts[index].vectorized_dim,
                components_per_element=tensor.layouts[index].components_per_element,
            )
            for tensor in self.tensors
        )
        return replace(self, profile_index=index, tensors=tensors, readiness=None)

    def __str__(self) -> str:
        state = self.readiness or f"profile {self.profile_index}"
        return f"{quote(self.engine_name)}: {self.contract}; {state}"
