"""Every difference between TensorRT 10.0 to 11.4, RTX, lean and dispatch that concerns us."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from typing import cast

from pytest_trt.facts.base import UNKNOWN, Unknown, UnsupportedError, UsageError
from pytest_trt.facts.build import BuildOptions
from pytest_trt.facts.captured import Library
from pytest_trt.facts.requests import Kernels
from pytest_trt.facts.tactics import Method
from pytest_trt.facts.text import names
from pytest_trt.runtime import api

__tracebackhide__ = True

FULL, RTX, LEAN, DISPATCH = "tensorrt", "tensorrt_rtx", "tensorrt_lean", "tensorrt_dispatch"
MODULES = (FULL, RTX, LEAN, DISPATCH)
# Our name for a setting, its IBuilderConfig property and its enum. Older releases lack some.
CONFIG_PROPERTIES = {
    "average_timing_iterations": ("avg_timing_iterations", None),
    "default_device_type": ("default_device_type", "DeviceType"),
    "dla_core": ("DLA_core", None),
    "engine_capability": ("engine_capability", "EngineCapability"),
    "hardware_compatibility_level": ("hardware_compatibility_level", "HardwareCompatibilityLevel"),
    "l2_limit_for_tiling": ("l2_limit_for_tiling", None),
    "max_aux_streams": ("max_aux_streams", None),
    "max_tactics": ("max_num_tactics", None),
    "optimization_level": ("builder_optimization_level", None),
    "profiling_verbosity": ("profiling_verbosity", "ProfilingVerbosity"),
    "remote_auto_tuning_config": ("remote_auto_tuning_config", None),
    "runtime_platform": ("runtime_platform", "RuntimePlatform"),
    "tiling_optimization_level": ("tiling_optimization_level", "TilingOptimizationLevel"),
}
_NOT_IN_RTX = "hardware_compatibility_level"


def for_plan(rtx: bool) -> tuple[str, ...]:
    """Return the modules to try for a plan. The wrong product comes last, to name the mismatch."""
    return (RTX, FULL, LEAN, DISPATCH) if rtx else (FULL, LEAN, DISPATCH, RTX)


def builders(candidates: Sequence[str], gpu: bool) -> list[str]:
    """Return the candidates that can build. Only RTX does so without a GPU."""
    return [name for name in candidates if name == RTX or (gpu and name == FULL)]


class Line:
    """One imported TensorRT."""

    def __init__(self, trt: api.Module) -> None:
        self.trt = trt
        self.library = Library(trt.__name__, trt.__version__)
        # `hasattr` misleads here: lean has methods whose return types it does not bind.
        self._runtime_only = trt.__name__ in (LEAN, DISPATCH)
        full, release = trt.__name__ == FULL, tuple(map(int, trt.__version__.split(".")[:2]))
        self.weakly_typed = full and release < (11, 0)
        # RTX has the calls, which do nothing and report success.
        self.has_timing_caches = full
        self.no_timing_caches = (
            f"Timing caches do nothing in {self.library}. It compiles kernels when an engine "
            "runs, and pytest-trt caches those."
        )
        self.has_editable_caches = full and release >= (10, 8)
        self.tactic_method: Method | None = None
        if full:
            self.tactic_method = "timing-cache" if self.has_editable_caches else "selector"

    def load_stock_plugins(self, logger: object) -> bool:
        return self._runtime_only or self.trt.init_libnvinfer_plugins(logger, "")

    def format_name(self, engine: api.ICudaEngine, name: str, profile: int) -> str:
        if not self._runtime_only:
            return engine.get_tensor_format(name, profile).name
        # As in "Row major linear FP32 format (kLINEAR)".
        match = re.search(r"\(k([A-Z][A-Z0-9_]*)\)", engine.get_tensor_format_desc(name, profile))
        return match[1] if match else UNKNOWN.value

    def aliased_input(self, engine: api.ICudaEngine, output: str) -> str | None:
        if not hasattr(engine, "get_aliased_input_tensor"):  # Nor can such a release alias.
            return None
        return engine.get_aliased_input_tensor(output) or None

    def is_stripped(self, engine: api.ICudaEngine) -> bool | Unknown:
        if hasattr(engine, "get_engine_stat"):
            stat = self.trt.EngineStat.__members__["STRIPPED_WEIGHTS_SIZE"]
            return engine.get_engine_stat(stat) > 0
        return UNKNOWN if engine.refittable else False  # Only refittable weights are stripped.

    def device_memory(self, engine: api.ICudaEngine) -> int:
        """Return a context's scratch memory and, where the release tells them, the weights."""
        newer = hasattr(engine, "device_memory_size_v2")
        scratch = engine.device_memory_size_v2 if newer else engine.device_memory_size
        if not hasattr(engine, "get_engine_stat"):
            return scratch
        weights = engine.get_engine_stat(self.trt.EngineStat.__members__["TOTAL_WEIGHTS_SIZE"])
        return scratch + max(weights, 0)

    def config_for(
        self, kernels: Kernels, engine: api.ICudaEngine, cache: api.IRuntimeCache_rtx
    ) -> api.IRuntimeConfig_rtx | None:
        """Return a config under which RTX runs these kernels, from the first enqueue on."""
        name = "EAGER" if kernels == "specialized" else "NONE"
        strategies = cast(api.Module_rtx, self.trt).DynamicShapesKernelSpecializationStrategy
        if config := engine.create_runtime_config():
            config.dynamic_shapes_kernel_specialization_strategy = strategies.__members__[name]
            config.set_runtime_cache(cache)
        return config

    def runtime_cache(
        self, engine: api.ICudaEngine, stored: bytes | None
    ) -> tuple[api.IRuntimeConfig_rtx, api.IRuntimeCache_rtx] | None:
        """Return a config for new contexts, and its cache of the kernels that RTX compiles."""
        config = engine.create_runtime_config() if self.library.rtx else None
        cache = None if config is None else config.create_runtime_cache()
        if config is None or cache is None:
            return None
        if stored is not None and not cache.deserialize(stored):
            return self.runtime_cache(engine, None)
        return (config, cache) if config.set_runtime_cache(cache) else None

    def serialize_runtime_cache(self, cache: api.IRuntimeCache_rtx) -> bytes | None:
        blob = cache.serialize()
        return None if blob is None else bytes(blob)

    def has_runtime_config(self, context: api.IExecutionContext) -> bool:
        """Raises AttributeError before TensorRT 10.11."""
        return context.get_runtime_config() is not None

    def debugs_unfused_tensors(self, context: api.IExecutionContext) -> bool:
        """Raises AttributeError before TensorRT 10.12."""
        return context.unfused_tensors_debug_state

    def is_strongly_typed(self, options: BuildOptions) -> bool:
        return options.strongly_typed or not self.weakly_typed

    def network_flags(self, options: BuildOptions) -> int:
        # Enum numbers moved in TensorRT 11 and RTX 1.7, so masks are always made from names.
        flag = self.trt.NetworkDefinitionCreationFlag.__members__["STRONGLY_TYPED"]
        return self.is_strongly_typed(options) << int(flag)

    def precision_not_applied(
        self, options: BuildOptions, *, may_stand_in: bool
    ) -> tuple[str, ...]:
        """Return the precision options that this build has to leave out, or refuse to."""
        given = options.precision_options
        if not given or not self.is_strongly_typed(options):
            return ()
        if may_stand_in and not options.strongly_typed:
            return tuple(given)
        # RTX 1.4 still has these flags, and ignores them.
        raise UsageError(
            f"{names(given)} would do nothing in a strongly typed build with {self.library}: "
            "precision comes from the model's own types. Convert the ONNX model and drop the flag "
            'or, for a built-in check of the contract alone, set target = { tensorrt = "10" }.'
        )

    def heeds(self, flag: str) -> bool:
        """Return whether a BuilderFlag that this line lists has any effect."""
        return not (self.library.rtx and flag in ("VERSION_COMPATIBLE", "EXCLUDE_LEAN_RUNTIME"))

    def get_config(self, config: api.IBuilderConfig, field: str) -> object:
        attribute, enum = CONFIG_PROPERTIES[field]
        # RTX has this property, and logs an internal error when it is touched.
        if not hasattr(type(config), attribute) or (self.library.rtx and field == _NOT_IN_RTX):
            return UNKNOWN.value
        value = getattr(config, attribute)
        return value.name if enum else "" if value is None else value

    def set_config(self, config: api.IBuilderConfig, field: str, value: int | str) -> bool:
        """Return whether the property now has this value."""
        attribute, enum = CONFIG_PROPERTIES[field]
        if self.get_config(config, field) == UNKNOWN:
            return value in ("NONE", "SAME_AS_BUILD")  # Which is what a line without it does.
        member = getattr(self.trt, enum).__members__.get(value) if enum else value
        with contextlib.suppress(TypeError, ValueError, RuntimeError):
            setattr(config, attribute, member)
        return self.get_config(config, field) == value

    def has_calibration_profile(self, config: api.IBuilderConfig) -> bool:
        weak = cast(api.IBuilderConfig_weak, config)
        return self.weakly_typed and weak.get_calibration_profile() is not None

    def layer_information(self, engine: api.ICudaEngine) -> str:
        if self._runtime_only:
            raise UnsupportedError(
                f"{self.library} has no inspector, and so cannot tell its layers."
            )
        form = self.trt.LayerInformationFormat.__members__["JSON"]
        return engine.create_engine_inspector().get_engine_information(form)

    def set_io_dtype(self, tensor: api.ITensor, dtype: str, options: BuildOptions) -> None:
        if tensor.dtype.name == dtype:
            return
        if self.is_strongly_typed(options):
            raise UsageError(
                f"{tensor.name!r} is {tensor.dtype.name} in the model, and a strongly typed build "
                f"with {self.library} cannot make it {dtype}. Change the type in the ONNX model, "
                "or build with TensorRT 10."
            )
        tensor.dtype = self.trt.DataType.__members__[dtype]
