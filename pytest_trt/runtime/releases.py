"""The differences between TensorRT 8.5 to 11.4, TensorRT-RTX, and the lean and dispatch runtimes.

`Release` is written for TensorRT 10 and later. `Release8` overrides what 8.5 and 8.6 do otherwise.
"""

from __future__ import annotations

import contextlib
import ctypes
import re
from collections.abc import Sequence
from typing import Any, cast

from pytest_trt.facts.base import UNKNOWN, RunError, Unknown, UnsupportedError, UsageError
from pytest_trt.facts.bindings import Layout
from pytest_trt.facts.build import PRECISION_FLAGS, BuildOptions
from pytest_trt.facts.captured import Device, Library
from pytest_trt.facts.costs import Limit
from pytest_trt.facts.requests import Kernels
from pytest_trt.facts.tactics import Method
from pytest_trt.facts.text import matching_key, names, quote
from pytest_trt.runtime import api
from pytest_trt.runtime.modules import DISPATCH, FULL, LEAN

__tracebackhide__ = True

OLDEST = (8, 5)
# Our name for a setting, its IBuilderConfig property and its enum.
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
# TensorRT 8 answers with the older of two names for an EngineCapability.
_CAPABILITIES = {"DEFAULT": "STANDARD", "SAFE_GPU": "SAFETY", "SAFE_DLA": "DLA_STANDALONE"}


def release_of(trt: api.Module) -> Release:
    release = Release(trt)
    if release.library.rtx or release.number >= (10, 0):
        return release
    if not OLDEST <= release.number < (9, 0):
        raise UnsupportedError(f"{release.library} is installed, and not 8.5, 8.6, 10 or later")
    return Release8(trt)


class Release:
    """One imported TensorRT."""

    has_progress_monitor = True
    # Whether several contexts of an engine can use one profile at the same time.
    shares_profiles = True
    # Whether a network works out its outputs' shapes again after an input's has changed.
    updates_network_shapes = True
    # What this release logs as an error while all is well.
    harmless_error: str | None = None

    def __init__(self, trt: api.Module) -> None:
        self.trt = trt
        self.library = Library(trt.__name__, trt.__version__)
        self.number = tuple(map(int, trt.__version__.split(".")[:2]))
        # `hasattr` misleads here: lean has methods whose return types it does not bind.
        self._runtime_only = trt.__name__ in (LEAN, DISPATCH)
        full = trt.__name__ == FULL
        self.has_parser_refitter = self.library.rtx or (full and self.number >= (10, 0))
        self.weakly_typed = full and self.number < (11, 0)
        # RTX has the calls, which do nothing and report success.
        self.has_timing_caches = full
        self.no_timing_caches = (
            f"Timing caches do nothing in {self.library}. It compiles kernels when an engine "
            "runs, and pytest-trt caches those."
        )
        self.has_editable_caches = full and self.number >= (10, 8)
        self.tactic_method: Method | None = None
        if full:
            self.tactic_method = "timing-cache" if self.has_editable_caches else "selector"

    def needs(self, name: str) -> str:
        """Return a sentence that says which TensorRT has a name in `catalog.builder`."""
        from pytest_trt.catalog.builder import releases_with

        first = min(releases_with(name), default=None)
        if first is None or self.library.rtx or first <= self.number:
            return "Take it out, or build with the TensorRT that production uses."
        return f"It needs TensorRT {first[0]}.{first[1]} or later."

    # Plugins

    def load_stock_plugins(self, logger: object) -> bool:
        return self._runtime_only or self.trt.init_libnvinfer_plugins(logger, "")

    def count_plugins(self) -> int:
        return len(self.trt.get_plugin_registry().all_creators or ())

    def load_plugin_library(self, path: str) -> object:
        """Return the handle of a library that lists its plugins, or None if it is refused."""
        registry = self.trt.get_plugin_registry()
        if not hasattr(registry, "load_library"):
            raise RunError(f"The library only lists its plugins. {self.needs('load_library')}")
        return registry.load_library(path)

    def unload_plugin_library(self, handle: object) -> None:
        self.trt.get_plugin_registry().deregister_library(handle)

    def load_parsed_plugins(self, builder: api.Builder, parser: api.OnnxParser) -> list[str]:
        """Load and return the libraries that the parser needs in a version-compatible engine."""
        if not hasattr(parser, "get_used_vc_plugin_libraries"):  # 8.5 refuses such a build.
            return []
        paths = parser.get_used_vc_plugin_libraries()
        for path in paths:
            builder.get_plugin_registry().load_library(path)
        return paths

    # Engines

    def deserialize(
        self, runtime: api.Runtime, plan: memoryview, allow_host_code: bool
    ) -> api.ICudaEngine | None:
        if hasattr(runtime, "engine_host_code_allowed"):  # No plan of 8.5 holds any.
            runtime.engine_host_code_allowed = allow_host_code
        return runtime.deserialize_cuda_engine(plan)

    def hardware_compatibility(self, engine: api.ICudaEngine) -> str:
        if not hasattr(engine, "hardware_compatibility_level"):
            return "NONE"
        return engine.hardware_compatibility_level.name

    def layout(self, engine: api.ICudaEngine, name: str, profile: int) -> Layout:
        if self._runtime_only:  # Its description reads "Row major linear FP32 format (kLINEAR)".
            match = re.search(r"\(k([A-Z]\w*)\)", engine.get_tensor_format_desc(name, profile))
            format_name = match[1] if match else UNKNOWN.value
        else:
            format_name = engine.get_tensor_format(name, profile).name
        if (axis := engine.get_tensor_vectorized_dim(name, profile)) < 0:
            return Layout(format_name, None, 1)
        return Layout(format_name, axis, engine.get_tensor_components_per_element(name, profile))

    def shape_values(
        self, engine: api.ICudaEngine, name: str, profile: int, length: int
    ) -> list[api.Dims]:
        """Return a shape tensor's min, opt and max values, or [] if the profile has none."""
        return engine.get_tensor_profile_values(profile, name)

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

    def layer_information(
        self, engine: api.ICudaEngine, context: api.IExecutionContext | None = None
    ) -> str:
        if self._runtime_only:
            raise UnsupportedError(f"{self.library} has no inspector, so it cannot list layers.")
        inspector = engine.create_engine_inspector()
        if context is not None:
            inspector.execution_context = context
        return inspector.get_engine_information(self.trt.LayerInformationFormat.__members__["JSON"])

    def parser_refitter(
        self, refitter: api.Refitter, logger: object
    ) -> api.OnnxParserRefitter_parser | None:
        if not self.has_parser_refitter:
            return None
        return cast(api.Module_parser, self.trt).OnnxParserRefitter(refitter, logger)

    def stream_weights(self, engine: api.ICudaEngine, limit: Limit) -> tuple[int, int]:
        """Limit the weights on the GPU, before there is a context. Return their bytes, of all."""
        if not hasattr(engine, "weight_streaming_budget_v2"):
            needs = self.needs("weight_streaming_budget_v2")
            raise UnsupportedError(f"{self.library} cannot stream weights within a budget. {needs}")
        if (total := engine.streamable_weights_size) <= 0:
            raise RunError("the engine has no weights to stream", rule="weights-not-streamed")
        budget = min(int(limit.amount * (total / 100 if limit.relative else 1)), total)
        engine.weight_streaming_budget_v2 = budget  # A property, which does not say if it failed.
        if engine.weight_streaming_budget_v2 > budget:
            raise RunError(
                f"the budget of {budget:,} bytes is refused", rule="weights-not-streamed"
            )
        return engine.weight_streaming_budget_v2, total

    # Execution contexts

    def select_profile(self, context: api.IExecutionContext, profile: int, stream: int) -> None:
        context.set_optimization_profile_async(profile, stream)  # It raises if it fails.

    def infer_shapes(self, context: api.IExecutionContext) -> None:
        """Have TensorRT object to input shapes that contradict each other, where that is safe.

        Full TensorRT's `infer_shapes` raises its error without holding Python's interpreter lock,
        which crashes the process. There, asking for the outputs' shapes has to do.
        """
        if self.library.rtx:
            context.infer_shapes()

    def set_debug_listener(self, context: api.IExecutionContext, listener: object) -> bool:
        if not hasattr(context, "set_debug_listener"):
            needs = self.needs("set_debug_listener")
            raise UnsupportedError(f"{self.library} cannot take a debug listener. {needs}")
        return context.set_debug_listener(listener)

    def has_runtime_config(self, context: api.IExecutionContext) -> bool:
        """Raises AttributeError before TensorRT 10.11."""
        return context.get_runtime_config() is not None

    def debugs_unfused_tensors(self, context: api.IExecutionContext) -> bool:
        """Raises AttributeError before TensorRT 10.12."""
        return context.unfused_tensors_debug_state

    def allocator_has_interface_info(self, context: api.IExecutionContext) -> bool:
        """Raises AttributeError on TensorRT 8, if there is an allocator."""
        allocator = context.temporary_allocator
        return allocator is not None and allocator.interface_info is not None

    # The kernels that TensorRT-RTX compiles when an engine runs

    def kernel_cache(self, engine: api.ICudaEngine, stored: bytes | None) -> api.IRuntimeCache_rtx:
        cache = self._runtime_config(engine).create_runtime_cache()
        if cache is None:
            raise RunError(f"{self.library} gives no runtime cache", rule="runner-broken")
        if stored is not None and not cache.deserialize(stored):
            return self.kernel_cache(engine, None)
        return cache

    def kernel_config(
        self, engine: api.ICudaEngine, cache: api.IRuntimeCache_rtx, kernels: Kernels | None
    ) -> api.IRuntimeConfig_rtx:
        """Return a config under which a context runs these kernels, from its first enqueue on."""
        config = self._runtime_config(engine)
        taken = config.set_runtime_cache(cache)
        if kernels is not None:
            name = "EAGER" if kernels == "specialized" else "NONE"
            strategies = cast(api.Module_rtx, self.trt).DynamicShapesKernelSpecializationStrategy
            config.dynamic_shapes_kernel_specialization_strategy = strategies.__members__[name]
            taken = taken and config.dynamic_shapes_kernel_specialization_strategy.name == name
        if not taken:
            raise RunError(f"{self.library} refused the runtime config", rule="runner-broken")
        return config

    def _runtime_config(self, engine: api.ICudaEngine) -> api.IRuntimeConfig_rtx:
        if (config := engine.create_runtime_config()) is None:
            raise RunError(f"{self.library} gives no runtime config", rule="runner-broken")
        return config

    # Builds

    def is_strongly_typed(self, options: BuildOptions) -> bool:
        return options.strongly_typed or not self.weakly_typed

    def network_flags(self, options: BuildOptions) -> int:
        # Enum numbers moved in TensorRT 11 and RTX 1.7, so masks are always made from names.
        flag = self.trt.NetworkDefinitionCreationFlag.__members__["STRONGLY_TYPED"]
        return self.is_strongly_typed(options) << int(flag)

    def prepare_parser(self, parser: api.OnnxParser, options: BuildOptions) -> None:
        """Set the parser's flags as trtexec does. Since TensorRT 10, they are the defaults."""

    def decompose_attentions(self, network: api.INetworkDefinition, wanted: Sequence[str]) -> None:
        """Let the builder split the attentions of these names, where it has no fused kernel."""
        if not hasattr(self.trt, "IAttentionInputLayer"):
            needs = self.needs("IAttentionInputLayer")
            raise UsageError(f"{self.library} cannot honour --decomposableAttentions. {needs}")
        attentions = []
        for layer in map(network.get_layer, range(network.num_layers)):
            if layer.type.name == "ATTENTION_INPUT":
                layer.__class__ = self.trt.IAttentionInputLayer  # How the bindings downcast.
                attentions.append(cast(Any, layer).attention)
        for attention in (each for each in attentions if matching_key(each.name, wanted)):
            attention.decomposable = True
        known = [attention.name for attention in attentions]
        if unused := [name for name in wanted if "*" not in name and name not in known]:
            raise UsageError(
                f"--decomposableAttentions names {names(unused)}. "
                f"The model's attentions are: {names(known)}."
            )

    def node_name(self, error: api.ParserError) -> str:
        """Raises AttributeError on TensorRT 8."""
        return error.node_name()

    def describe_node(self, error: api.ParserError) -> str:
        return f"node {error.node()} {quote(error.node_name())} ({error.node_operator()})"

    def needs_a_profile(self, outputs: Sequence[api.ITensor]) -> bool:
        """Return whether a network with these outputs needs a profile although no input does."""
        return False

    def precision_flags(self, options: BuildOptions, device: Device | None) -> list[str]:
        """Return the BuilderFlags for precision that trtexec sets in a weakly typed build."""
        flags = {flag for flag in PRECISION_FLAGS if options.flags.get(flag)}
        capability = device.compute_capability if device else "8.0"
        if options.best and (self.number < (10, 0) or float(capability) < 8):
            flags.discard("BF16")
        if options.best and capability == "10.3":
            flags.discard("INT8")
        return sorted(flags.union(options.implied_precision_flags))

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
            "precision comes from the model's own types. Convert the ONNX model and drop the flag, "
            "or build with TensorRT 8 or 10."
        )

    def ignores(self, flag: str) -> bool:
        """Return whether a BuilderFlag that this release lists has no effect."""
        return self.library.rtx and flag in ("VERSION_COMPATIBLE", "EXCLUDE_LEAN_RUNTIME")

    def get_config(self, config: api.IBuilderConfig, field: str) -> object:
        attribute, enum = CONFIG_PROPERTIES[field]
        # RTX has this property, and logs an internal error when it is touched.
        broken = self.library.rtx and field == "hardware_compatibility_level"
        if broken or not hasattr(type(config), attribute):
            return UNKNOWN.value
        value = getattr(config, attribute)
        if enum == "EngineCapability":
            return _CAPABILITIES.get(value.name, value.name)
        return value.name if enum else "" if value is None else value

    def set_config(self, config: api.IBuilderConfig, field: str, value: int | str) -> bool:
        """Return whether the property now has this value."""
        attribute, enum = CONFIG_PROPERTIES[field]
        if self.get_config(config, field) == UNKNOWN:
            return value in ("NONE", "SAME_AS_BUILD")  # Which is what a release without it does.
        member = getattr(self.trt, enum).__members__.get(value) if enum else value
        with contextlib.suppress(TypeError, ValueError, RuntimeError):
            setattr(config, attribute, member)
        return self.get_config(config, field) == value

    def serialized_plugins(self, config: api.IBuilderConfig) -> list[str]:
        return list(getattr(config, "plugins_to_serialize", None) or ())

    def serialize_plugins(self, config: api.IBuilderConfig, paths: Sequence[str]) -> bool:
        if supported := hasattr(type(config), "plugins_to_serialize"):
            config.plugins_to_serialize = list(paths)
        return supported

    def has_calibration_profile(self, config: api.IBuilderConfig) -> bool:
        weak = cast(api.IBuilderConfig_weak, config)
        return self.weakly_typed and weak.get_calibration_profile() is not None

    def set_io_dtype(self, tensor: api.ITensor, dtype: str, options: BuildOptions) -> None:
        if tensor.dtype.name == dtype:
            return
        if self.is_strongly_typed(options):
            raise UsageError(
                f"{tensor.name!r} is {tensor.dtype.name} in the model, and a strongly typed build "
                f"with {self.library} cannot make it {dtype}. Change the type in the ONNX model, "
                "or build with TensorRT 10."
            )
        tensor.dtype = self.member(self.trt.DataType, dtype, "data type")

    def member(self, enum: api.Enum, name: str, kind: str) -> api.Member:
        """Return the member of an enum that a build option names."""
        if name not in enum.__members__:
            needs = self.needs(f"{enum.__name__}.{name}")
            raise UsageError(f"{self.library} cannot honour the {kind} {name}. {needs}")
        return enum.__members__[name]


class Release8(Release):
    """TensorRT 8.5 and 8.6, in which each profile has its own numbered copy of every binding."""

    has_progress_monitor = False
    shares_profiles = False
    updates_network_shapes = False
    # It cannot read back the part of its own timing cache that belongs to its Myelin compiler.
    # The layers' timings are used all the same.
    harmless_error = r"myelinCache\.h::deserializeFromBuffer"

    def count_plugins(self) -> int:
        registry = cast(api.IPluginRegistry_8, self.trt.get_plugin_registry())
        return len(registry.plugin_creator_list or ())

    def deserialize(
        self, runtime: api.Runtime, plan: memoryview, allow_host_code: bool
    ) -> api.ICudaEngine | None:
        # The name of a missing plugin is not logged. It only reaches the registry's error recorder.
        registry = cast(api.IPluginRegistry_8, self.trt.get_plugin_registry())
        missing: list[str] = []

        class Recorder(cast(api.Module_8, self.trt).IErrorRecorder):  # type: ignore[misc]
            def report_error(self, code: object, description: str) -> bool:
                missing.append(description)
                return False

        theirs, registry.error_recorder = registry.error_recorder, Recorder()
        try:
            engine = super().deserialize(runtime, plan, allow_host_code)
        finally:
            registry.error_recorder = theirs
        if engine is None and missing:
            raise RunError("TensorRT refused the plan", tuple(missing))
        if engine is not None and cast(api.ICudaEngine_8, engine).has_implicit_batch_dimension:
            raise RunError("the plan has an implicit batch axis", rule="implicit-batch")
        return engine

    def layout(self, engine: api.ICudaEngine, name: str, profile: int) -> Layout:
        old, index = _binding(engine, name, profile)
        format_name = old.get_binding_format(index).name
        if (axis := old.get_binding_vectorized_dim(index)) < 0:
            return Layout(format_name, None, 1)
        return Layout(format_name, axis, old.get_binding_components_per_element(index))

    def shape_values(
        self, engine: api.ICudaEngine, name: str, profile: int, length: int
    ) -> list[api.Dims]:
        # Python's get_profile_shape_input copies as many values as the tensor has axes: one of a
        # vector, and none of a scalar. So this calls the C++ method behind it, whose place in
        # NvInferImpl.h is the same throughout TensorRT 8. The header swaps its first arguments.
        def pointer(address: int, slot: int = 0) -> int:
            return int(ctypes.cast(address, ctypes.POINTER(ctypes.c_size_t))[slot])

        integer, index = ctypes.c_int32, _binding(engine, name, profile)[1]
        wrapper = pointer(id(engine) + object.__basicsize__)
        implementation = pointer(wrapper, 1)
        signature = ctypes.CFUNCTYPE(ctypes.POINTER(integer), ctypes.c_void_p, *[integer] * 3)
        get_profile_shape_values = signature(pointer(pointer(implementation), 24))
        points = [get_profile_shape_values(implementation, index, profile, p) for p in range(3)]
        return [values[:length] for values in points] if all(points) else []

    def is_stripped(self, engine: api.ICudaEngine) -> bool:
        return False

    def select_profile(self, context: api.IExecutionContext, profile: int, stream: int) -> None:
        # set_optimization_profile_async crashes when it fails, as it does for a profile in use.
        try:
            context.active_optimization_profile = profile
        except RuntimeError:
            raise UnsupportedError(
                f"Another context uses profile {profile}, and {self.library} gives a profile to "
                "one context at a time. Close that context, or use it. TensorRT 10 shares profiles."
            ) from None

    def network_flags(self, options: BuildOptions) -> int:
        flags = self.trt.NetworkDefinitionCreationFlag
        name = "STRONGLY_TYPED" if options.strongly_typed else "EXPLICIT_BATCH"
        return 1 << int(self.member(flags, name, "network flag"))

    def prepare_parser(self, parser: api.OnnxParser, options: BuildOptions) -> None:
        # A plan that is compatible with other releases or GPUs cannot use the plugin for it.
        level = options.hardware_compatibility_level
        portable = options.flags.get("VERSION_COMPATIBLE") or level not in (None, "NONE")
        if portable and hasattr(parser, "flags"):
            parser.flags = 1 << int(self.trt.OnnxParserFlag.__members__["NATIVE_INSTANCENORM"])

    def describe_node(self, error: api.ParserError) -> str:
        return f"node {error.node()}"

    def needs_a_profile(self, outputs: Sequence[api.ITensor]) -> bool:
        return any(-1 in tuple(tensor.shape) for tensor in outputs)  # trtexec adds one too.


def _binding(engine: api.ICudaEngine, name: str, profile: int) -> tuple[api.ICudaEngine_8, int]:
    old = cast(api.ICudaEngine_8, engine)
    return old, old.get_binding_index(name) + profile * engine.num_io_tensors
