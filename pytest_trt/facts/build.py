"""A build: its options, the builder's configuration as read back, and its result."""

from __future__ import annotations

import re
from typing import Literal

from msgspec import field
from msgspec.structs import replace

from pytest_trt.facts.base import UNKNOWN, Record, Unknown, UsageError
from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.precision import Precision
from pytest_trt.facts.snapshot import BuilderSettings, Mode, Point, Range
from pytest_trt.facts.tactics import TacticRecord
from pytest_trt.facts.text import count

# The BuilderFlag names that only a weakly typed build uses.
PRECISION_FLAGS = (
    *("FP16", "BF16", "INT8", "FP8", "INT4", "FP4"),
    *("OBEY_PRECISION_CONSTRAINTS", "PREFER_PRECISION_CONSTRAINTS"),
)


def redact_value(value: str) -> str:
    """Return a value that may hold credentials without them. Only of a URL is anything left."""
    if "://" not in value:
        return value and "***"
    return re.sub(r"(?s)\?.*", "?***", re.sub(r"(?s)://.*@", "://***@", value))


class IOFormat(Record, frozen=True):
    """The DataType (None keeps the model's) and the allowed TensorFormats of an input or output."""

    dtype: str | None
    formats: tuple[str, ...]


class BuildOptions(Record, frozen=True, kw_only=True):
    """How to build. Enums go by name, sizes are in bytes, and None leaves TensorRT's default."""

    profiles: tuple[dict[str, Range], ...] = ()
    input_formats: tuple[IOFormat, ...] = ()
    output_formats: tuple[IOFormat, ...] = ()
    strongly_typed: bool = False
    best: bool = False  # Leave out the precisions in `flags` that this GPU or TensorRT lacks.
    flags: dict[str, bool] = field(default_factory=dict)
    tactic_sources: dict[str, bool] = field(default_factory=dict)
    preview_features: dict[str, bool] = field(default_factory=dict)
    memory_pools: dict[str, int] = field(default_factory=dict)
    average_timing_iterations: int | None = None
    default_device_type: Literal["GPU", "DLA"] | None = None
    dla_core: int | None = None
    engine_capability: Literal["STANDARD", "SAFETY", "DLA_STANDALONE"] | None = None
    hardware_compatibility_level: (
        Literal["NONE", "AMPERE_PLUS", "SAME_COMPUTE_CAPABILITY"] | None
    ) = None
    l2_limit_for_tiling: int | None = None
    max_aux_streams: int | None = None
    max_tactics: int | None = None
    optimization_level: int | None = None
    profile_stream: int | None = None
    profiling_verbosity: Literal["NONE", "LAYER_NAMES_ONLY", "DETAILED"] | None = None
    remote_auto_tuning_config: str | None = None
    runtime_platform: Literal["SAME_AS_BUILD", "WINDOWS_AMD64"] | None = None
    tiling_optimization_level: Literal["NONE", "FAST", "MODERATE", "FULL"] | None = None
    plugins: tuple[str, ...] = ()
    plugins_to_serialize: tuple[str, ...] = ()
    layer_precisions: dict[str, str] = field(default_factory=dict)
    layer_output_types: dict[str, tuple[str, ...]] = field(default_factory=dict)
    decomposable_attentions: tuple[str, ...] = ()  # By name, in which one `*` may stand.
    calibration_cache: str | None = None
    calibration_profile: int | None = None
    timing_cache: str | None = None
    save_engine: str | None = None

    @property
    def precision_options(self) -> list[str]:
        """The options that only a weakly typed build uses."""
        fields = (
            "layer_precisions",
            "layer_output_types",
            "calibration_cache",
            "calibration_profile",
        )
        given = [name for name in fields if getattr(self, name) not in (None, {})]
        return [flag for flag in PRECISION_FLAGS if self.flags.get(flag)] + given

    @property
    def implied_precision_flags(self) -> tuple[str, ...]:
        """The flags that trtexec adds for a DLA, which has no FP32, unless they are turned off."""
        if self.dla_core is None:
            return ()
        implied = "PREFER_PRECISION_CONSTRAINTS", "INT8" if self.flags.get("INT8") else "FP16"
        return tuple(flag for flag in implied if self.flags.get(flag, True))

    @property
    def embeds_host_code(self) -> bool:
        return bool(self.flags.get("VERSION_COMPATIBLE") or self.plugins_to_serialize)

    @property
    def foreign_runtime(self) -> str | None:
        """What alone can load the plan, if that is not the TensorRT which builds it."""
        if self.runtime_platform == "WINDOWS_AMD64":
            return "TensorRT on Windows"
        if self.engine_capability in (None, "STANDARD"):
            return None
        on_a_dla = self.engine_capability == "DLA_STANDALONE" or self.default_device_type == "DLA"
        return "cuDLA" if on_a_dla else "TensorRT's safety runtime"

    def formats_of(self, mode: Mode, tensors: int) -> list[IOFormat | None]:
        """Return what is asked of each input, or of each output."""
        entries = self.input_formats if mode == "INPUT" else self.output_formats
        if len(entries) not in (0, 1, tensors):
            flag, each = f"--{mode.lower()}IOFormats", count(tensors, "tensor")
            raise UsageError(f"{flag} needs one entry, or one for each of {each}.")
        return [entries[index % len(entries)] if entries else None for index in range(tensors)]

    def __repr__(self) -> str:
        default, remote = BuildOptions(), self.remote_auto_tuning_config
        shown = replace(self, remote_auto_tuning_config=remote and redact_value(remote))
        given = (
            f"{n}={getattr(shown, n)!r}"
            for n in self.__struct_fields__
            if getattr(self, n) != getattr(default, n)
        )
        return f"BuildOptions({', '.join(given)})"


class BuilderConfigSummary(Record, frozen=True):
    line: str
    optimization_profile_count: int
    settings: BuilderSettings
    diagnostic_count: int

    def __str__(self) -> str:
        shown = (
            f"{name}={','.join(value) if isinstance(value, tuple) else value}"
            for name, value in self.settings.items()
        )
        return f"{self.line} builder config: {' '.join(shown) or 'all defaults'}"


class BuilderConfig(Record, frozen=True):
    """An IBuilderConfig as read back. A size that TensorRT takes from the GPU is `default`."""

    line: str
    flags: tuple[str, ...]
    tactic_sources: tuple[str, ...]
    preview_features: tuple[str, ...]
    memory_pools: dict[str, int | Literal["default"]]
    average_timing_iterations: int | Unknown
    default_device_type: str
    dla_core: int | Unknown
    engine_capability: str
    hardware_compatibility_level: str
    l2_limit_for_tiling: int | Literal["default", "unknown"]
    max_aux_streams: int | Unknown
    max_tactics: int | Unknown
    optimization_level: int | Unknown
    profiling_verbosity: str
    remote_auto_tuning_config: str  # Redacted.
    runtime_platform: str
    tiling_optimization_level: str
    plugins_to_serialize: tuple[str, ...]
    optimization_profile_count: int
    has_calibration_profile: bool
    has_progress_monitor: bool
    has_timing_cache: bool
    is_profile_stream_set: bool
    # What shapes the engine and differs from the defaults. A snapshot stores this.
    settings: BuilderSettings
    diagnostics: tuple[str, ...]

    @property
    def workspace_limit(self) -> int | str:
        return self.memory_pools.get("WORKSPACE", UNKNOWN)

    @property
    def plugin_to_serialize_count(self) -> int:
        return len(self.plugins_to_serialize)

    def summary(self) -> BuilderConfigSummary:
        profiles = self.optimization_profile_count
        return BuilderConfigSummary(self.line, profiles, self.settings, len(self.diagnostics))

    def __str__(self) -> str:
        return str(self.summary())


class Recipe(Record, frozen=True):
    """All that decides a build, beside the model."""

    options: BuildOptions
    # The engine only has to tell the contract that TensorRT 10 would build.
    may_stand_in: bool = False
    record_tactics: bool = False
    replay: TacticRecord | None = None


class BadPoint(Record, frozen=True):
    """A min, opt or max of a profile that the graph cannot take. `log` has TensorRT's reason."""

    profile: int
    point: Point
    shapes: dict[str, tuple[int, ...]]
    log: tuple[str, ...]


class NanWeights(Record, frozen=True):
    """A tensor of weights with `nan` NaN among its `size` elements, which spoil `outputs`."""

    name: str
    nan: int
    size: int
    outputs: tuple[str, ...]


class Built(Record, frozen=True, tag=True):
    bindings: BindingReport  # As the network tells them.
    config: BuilderConfig
    tactics: TacticRecord | None = None
    not_applied: tuple[str, ...] = ()  # Precision options. If any, the engine is only a stand-in.
    timing_cache_ignored: str | None = None  # Why.
    precision: Precision | None = None  # The coarsest type in the network.
    unrecorded: tuple[str, ...] = ()  # The convolutions that `tactics` does not cover.
    bad_points: tuple[BadPoint, ...] = ()  # Only with no GPU. With one, the `run` checks find them.
    nan_weights: tuple[NanWeights, ...] = ()


class Derived(Record, frozen=True, tag=True):
    """What a graph tells of its engine, where no builder stands in for the user's."""

    bindings: BindingReport
    ordered: bool  # Whether the engine's outputs are sure to be in the graph's order.
    bad_points: tuple[BadPoint, ...]
    nan_weights: tuple[NanWeights, ...] | None  # None if the weights were not read.


class TimingCacheValue(Record, frozen=True):
    tactic_hash: int
    milliseconds: float

    def __str__(self) -> str:
        return f"tactic {self.tactic_hash:#x}, {self.milliseconds:.4g} ms"
