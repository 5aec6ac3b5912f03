"""A builder that keeps what it is asked for, and gives a plan that no TensorRT loads."""

from __future__ import annotations

from typing import Any, ClassVar

from ..journal import stand_in_plan
from .base import Kept, NoGpuError, Part, rtx
from .network import INetworkDefinition, PluginRegistry

# What a new config has, where that is not None. Enums go by their number.
_USUAL: dict[str, Any] = {
    **{"avg_timing_iterations": 1, "min_timing_iterations": 1, "builder_optimization_level": 3},
    **dict.fromkeys(("DLA_core", "max_aux_streams", "max_num_tactics", "l2_limit_for_tiling"), -1),
    **dict.fromkeys(("max_workspace_size", "profile_stream", "quantization_flags"), 0),
    **{"plugins_to_serialize": (), "remote_auto_tuning_config": ""},
}
_USUAL_MEMBERS = {
    "default_device_type": "DeviceType",
    "engine_capability": "EngineCapability",
    "hardware_compatibility_level": "HardwareCompatibilityLevel",
    "profiling_verbosity": "ProfilingVerbosity",
    "runtime_platform": "RuntimePlatform",
    "tiling_optimization_level": "TilingOptimizationLevel",
}
_OFF_SINCE_10 = ("CUBLAS", "CUBLAS_LT", "CUDNN")


class IHostMemory(bytes, Part):
    nbytes = property(len)


class ITimingCache(Part):
    """It gives back what it was given, so that a script which saves it loses nothing."""

    def __init__(self, data: Any) -> None:
        self._data = bytes(data)

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._data)

    def combine(self, input_cache: ITimingCache, ignore_mismatch: bool) -> bool:
        self._data = max(self._data, input_cache._data, key=len)
        return True


class IOptimizationProfile(Part):
    def __init__(self) -> None:
        self._shapes: dict[str, list[Any]] = {}

    def set_shape(self, input: str, min: Any, opt: Any, max: Any) -> None:
        self._shapes[input] = [rtx.Dims(tuple(shape)) for shape in (min, opt, max)]

    def set_shape_input(self, input: str, min: Any, opt: Any, max: Any) -> None:
        self._shapes[input] = [list(values) for values in (min, opt, max)]

    def get_shape(self, input: str) -> list[Any]:
        return self._shapes.get(input, [])

    get_shape_input = get_shape


class IBuilderConfig(Part):
    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        trt, sources = self._trt, self._trt.TacticSource.__members__
        off = () if trt.__version__.startswith("8.") else _OFF_SINCE_10
        vars(self).clear()
        vars(self).update(
            _flags=1 << int(trt.BuilderFlag.TF32),
            _values={"sources": sum(1 << int(each) for n, each in sources.items() if n not in off)},
            _profiles=[],
        )

    _values: dict[object, Any]
    _profiles: list[IOptimizationProfile]
    flags: Any = Kept("flags", None)
    num_optimization_profiles = property(lambda self: len(self._profiles))

    def __setattr__(self, name: str, value: object) -> None:
        getattr(type(self), name)  # TensorRT's objects take no new attributes.
        super().__setattr__(name, value)

    def reset(self) -> None:
        self._start()

    def set_flag(self, flag: Any) -> None:
        self.flags |= 1 << flag.value

    def clear_flag(self, flag: Any) -> None:
        self.flags &= ~(1 << flag.value)

    def get_flag(self, flag: Any) -> bool:
        return bool(self.flags >> flag.value & 1)

    def set_memory_pool_limit(self, pool: Any, pool_size: int) -> None:
        self._values[pool] = pool_size

    def get_memory_pool_limit(self, pool: Any) -> int:
        return int(self._values.get(pool, 0))

    def set_preview_feature(self, feature: Any, enable: bool) -> None:
        self._values[feature] = enable

    def get_preview_feature(self, feature: Any) -> bool:
        return bool(self._values.get(feature))

    def set_tactic_sources(self, tactic_sources: int) -> bool:
        self._values["sources"] = tactic_sources
        return True

    def get_tactic_sources(self) -> int:
        return int(self._values["sources"])

    def add_optimization_profile(self, profile: IOptimizationProfile) -> int:
        self._profiles.append(profile)
        return len(self._profiles) - 1

    def set_calibration_profile(self, profile: IOptimizationProfile) -> bool:
        self._values["calibration"] = profile
        return True

    def get_calibration_profile(self) -> Any:
        return self._values.get("calibration")

    def create_timing_cache(self, serialized_timing_cache: Any) -> ITimingCache:
        return ITimingCache(serialized_timing_cache)

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool) -> bool:
        self._values["timing_cache"] = cache
        return True

    def get_timing_cache(self) -> Any:
        return self._values.get("timing_cache")

    @classmethod
    def _missing(cls, name: str) -> Any:
        """No other setting shows in the contract."""
        if cls._known[f"IBuilderConfig.{name}"] == "method":
            answer = None if name.startswith(("get_", "is_")) else True
            return lambda *arguments, **keywords: answer
        if enum := _USUAL_MEMBERS.get(name):
            return Kept(name, lambda config: getattr(cls._trt, enum)(0))
        return Kept(name, lambda config: _USUAL.get(name))


class ICudaEngine(Part):
    """It can be saved, and lists its tensors. It cannot run."""

    _by_plan: ClassVar[dict[bytes, ICudaEngine]] = {}

    def __init__(self, network: INetworkDefinition, config: IBuilderConfig) -> None:
        self._plan, self._tensors = IHostMemory(stand_in_plan()), network._tensors()
        self._profiles = list(config._profiles)
        self._by_plan[self._plan] = self

    num_io_tensors = num_bindings = property(lambda self: len(self._tensors))
    num_optimization_profiles = property(lambda self: len(self._profiles) or 1)

    def serialize(self) -> IHostMemory:
        return self._plan

    def get_tensor_name(self, index: int) -> str:
        return list(self._tensors)[index]

    get_binding_name = get_tensor_name

    def get_binding_shape(self, binding: int | str) -> Any:
        return self._tensor(binding).shape

    def get_binding_dtype(self, binding: int | str) -> Any:
        return self._tensor(binding).dtype

    def binding_is_input(self, binding: int | str) -> bool:
        return bool(self._tensor(binding).is_network_input)

    def _tensor(self, binding: int | str) -> Any:
        return self._tensors[binding if isinstance(binding, str) else list(self._tensors)[binding]]

    def get_tensor_shape(self, name: str) -> Any:
        return self._tensors[name].shape

    def get_tensor_dtype(self, name: str) -> Any:
        return self._tensors[name].dtype

    def get_tensor_mode(self, name: str) -> Any:
        modes = self._trt.TensorIOMode
        return modes.INPUT if self._tensors[name].is_network_input else modes.OUTPUT


class Runtime(Part):
    def __init__(self, logger: object) -> None:
        self._logger = logger

    def deserialize_cuda_engine(self, serialized_engine: Any) -> ICudaEngine:
        is_ours = isinstance(serialized_engine, bytes) and serialized_engine in ICudaEngine._by_plan
        if not is_ours:
            raise NoGpuError("loading an engine")
        return ICudaEngine._by_plan[serialized_engine]


class Builder(Part):
    # As on any GPU of the last years. Scripts ask before they set a precision.
    platform_has_fast_fp16 = platform_has_fast_int8 = platform_has_tf32 = True
    max_batch_size = max_threads = 1

    def __init__(self, logger: object) -> None:
        self._logger = logger

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(int(flags))

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig()

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile()

    def get_plugin_registry(self) -> PluginRegistry:
        return PluginRegistry()

    def is_network_supported(self, network: INetworkDefinition, config: IBuilderConfig) -> bool:
        return bool(network._source.num_outputs)

    def build_engine(self, network: INetworkDefinition, config: IBuilderConfig) -> Any:
        return _build(network, config)

    build_engine_with_config = build_engine

    def build_serialized_network(self, network: INetworkDefinition, config: IBuilderConfig) -> Any:
        return (engine := _build(network, config)) and engine._plan


def _build(network: INetworkDefinition, config: IBuilderConfig) -> ICudaEngine | None:
    """Whether the network builds is judged after the command, from what was recorded."""
    return ICudaEngine(network, config) if network._source.num_outputs else None
