"""The part of TensorRT's Python API that we use, under TensorRT's own class names.

TensorRT ships no type stubs. mypy keeps our code within these protocols, and a test holds each
member against the API listings of real releases. Only `releases.py` may touch a member that some
release lacks. A protocol with a suffix, such as `IBuilderConfig_weak`, holds what a class has only
in the releases that `releases.Release` says have that feature.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

Dims = Sequence[int]


class Member(Protocol):
    """A member of one of TensorRT's enums."""

    name: str

    def __int__(self) -> int: ...


class Enum(Protocol):
    __name__: str
    __members__: Mapping[str, Member]


class IRuntimeCache_rtx(Protocol):
    def deserialize(self, blob: bytes, /) -> bool: ...
    def serialize(self) -> memoryview | None: ...


class IRuntimeConfig_rtx(Protocol):
    dynamic_shapes_kernel_specialization_strategy: Member

    def create_runtime_cache(self) -> IRuntimeCache_rtx | None: ...
    def set_runtime_cache(self, cache: IRuntimeCache_rtx, /) -> bool: ...


class IExecutionContext(Protocol):
    active_optimization_profile: int
    error_recorder: object
    nvtx_verbosity: Member
    profiler: object
    temporary_allocator: IVersionedInterface | None
    unfused_tensors_debug_state: bool

    def execute_async_v3(self, stream: int, /) -> bool: ...
    def get_input_consumed_event(self) -> int: ...
    def get_output_allocator(self, name: str, /) -> object: ...
    def get_runtime_config(self) -> object: ...
    def get_tensor_address(self, name: str, /) -> int: ...
    def get_tensor_shape(self, name: str, /) -> Dims: ...
    def get_tensor_strides(self, name: str, /) -> Dims: ...
    def infer_shapes(self) -> list[str]: ...
    def set_debug_listener(self, listener: object, /) -> bool: ...
    def set_input_shape(self, name: str, shape: Dims, /) -> bool: ...
    def set_optimization_profile_async(self, profile: int, stream: int, /) -> bool: ...
    def set_output_allocator(self, name: str, allocator: object, /) -> bool: ...
    def set_tensor_address(self, name: str, address: int, /) -> bool: ...


class IVersionedInterface(Protocol):
    interface_info: object


class EngineInspector(Protocol):
    execution_context: IExecutionContext | None

    def get_engine_information(self, form: Member, /) -> str: ...


class ICudaEngine(Protocol):
    device_memory_size: int
    device_memory_size_v2: int
    hardware_compatibility_level: Member
    name: str
    num_io_tensors: int
    num_optimization_profiles: int
    refittable: bool
    streamable_weights_size: int
    weight_streaming_budget_v2: int

    def create_execution_context(self, *config: object) -> IExecutionContext | None: ...
    def create_engine_inspector(self) -> EngineInspector: ...
    def create_runtime_config(self) -> IRuntimeConfig_rtx | None: ...
    def get_aliased_input_tensor(self, name: str, /) -> str | None: ...
    def get_engine_stat(self, stat: Member, /) -> int: ...
    def get_tensor_components_per_element(self, name: str, profile: int, /) -> int: ...
    def get_tensor_dtype(self, name: str, /) -> Member: ...
    def get_tensor_format(self, name: str, profile: int, /) -> Member: ...
    def get_tensor_format_desc(self, name: str, profile: int, /) -> str: ...
    def get_tensor_location(self, name: str, /) -> Member: ...
    def get_tensor_mode(self, name: str, /) -> Member: ...
    def get_tensor_name(self, index: int, /) -> str: ...
    def get_tensor_profile_shape(self, name: str, profile: int, /) -> list[Dims]: ...
    # The bindings label these two arguments the other way round.
    def get_tensor_profile_values(self, profile: int, name: str, /) -> list[Dims]: ...
    def get_tensor_shape(self, name: str, /) -> Dims: ...
    def get_tensor_vectorized_dim(self, name: str, profile: int, /) -> int: ...
    def is_shape_inference_io(self, name: str, /) -> bool: ...


class Runtime(Protocol):
    engine_host_code_allowed: bool

    def deserialize_cuda_engine(self, plan: memoryview, /) -> ICudaEngine | None: ...


class Refitter(Protocol):
    def get_all_weights(self) -> list[str]: ...
    def get_missing_weights(self) -> list[str]: ...
    def refit_cuda_engine(self) -> bool: ...
    def set_named_weights(self, name: str, weights: object, /) -> bool: ...


class IPluginRegistry(Protocol):
    all_creators: Sequence[object]

    def deregister_library(self, handle: object, /) -> None: ...
    def load_library(self, path: str, /) -> object: ...


class ITensor(Protocol):
    allowed_formats: int
    dtype: Member
    is_shape_tensor: bool
    name: str
    shape: Dims

    def get_dimension_name(self, axis: int, /) -> str | None: ...


class ILayer(Protocol):
    name: str
    num_inputs: int
    num_outputs: int
    type: Member

    def get_input(self, index: int, /) -> ITensor | None: ...
    def get_output(self, index: int, /) -> ITensor: ...
    def set_input(self, index: int, tensor: ITensor, /) -> None: ...


class INetworkDefinition(Protocol):
    name: str
    num_inputs: int
    num_layers: int
    num_outputs: int

    def add_constant(self, shape: Dims, weights: object, /) -> ILayer: ...
    def get_input(self, index: int, /) -> ITensor: ...
    def get_layer(self, index: int, /) -> ILayer: ...
    def get_output(self, index: int, /) -> ITensor: ...


class IOptimizationProfile(Protocol):
    def set_shape(self, name: str, low: Dims, usual: Dims, high: Dims, /) -> None: ...
    def set_shape_input(self, name: str, low: Dims, usual: Dims, high: Dims, /) -> None: ...


class ITimingCache(Protocol):
    def combine(self, other: ITimingCache, ignore_mismatch: bool, /) -> bool: ...
    def reset(self) -> bool: ...
    def serialize(self) -> memoryview | None: ...


class IBuilderConfig(Protocol):
    num_optimization_profiles: int
    plugins_to_serialize: list[str] | None
    profile_stream: int

    def add_optimization_profile(self, profile: IOptimizationProfile, /) -> int: ...
    def clear_flag(self, flag: Member, /) -> None: ...
    def create_timing_cache(self, data: bytes, /) -> ITimingCache | None: ...
    def get_flag(self, flag: Member, /) -> bool: ...
    def get_memory_pool_limit(self, pool: Member, /) -> int: ...
    def get_preview_feature(self, feature: Member, /) -> bool: ...
    def get_tactic_sources(self) -> int: ...
    def get_timing_cache(self) -> object: ...
    def set_flag(self, flag: Member, /) -> None: ...
    def set_memory_pool_limit(self, pool: Member, size: int, /) -> None: ...
    def set_preview_feature(self, feature: Member, on: bool, /) -> None: ...
    def set_tactic_sources(self, mask: int, /) -> bool: ...
    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool, /) -> bool: ...


class Builder(Protocol):
    def build_serialized_network(
        self, network: INetworkDefinition, config: IBuilderConfig, /
    ) -> memoryview | None: ...
    def create_builder_config(self) -> IBuilderConfig: ...
    def create_network(self, flags: int, /) -> INetworkDefinition: ...
    def create_optimization_profile(self) -> IOptimizationProfile: ...
    def get_plugin_registry(self) -> IPluginRegistry: ...


class ParserError(Protocol):
    def desc(self) -> str: ...
    def node(self) -> int: ...
    def node_name(self) -> str: ...
    def node_operator(self) -> str: ...


class OnnxParser(Protocol):
    flags: int
    num_errors: int

    def get_error(self, index: int, /) -> ParserError: ...
    def parse(self, model: bytes, path: str, /) -> bool: ...
    def get_used_vc_plugin_libraries(self) -> list[str]: ...
    def parse_from_file(self, path: str, /) -> bool: ...


class OnnxParserRefitter_parser(Protocol):
    num_errors: int

    def get_error(self, index: int, /) -> ParserError: ...
    def refit_from_file(self, path: str, /) -> bool: ...


_Builder = Builder
_Refitter = Refitter
_OnnxParser = OnnxParser
_Runtime = Runtime


class Module(Protocol):
    """`tensorrt`, `tensorrt_rtx`, `tensorrt_lean` or `tensorrt_dispatch`."""

    __name__: str
    __version__: str
    BuilderFlag: Enum
    DataType: Enum
    EngineStat: Enum
    IAttentionInputLayer: Any
    ILogger: Any
    IOutputAllocator: Any
    IProfiler: Any
    LayerInformationFormat: Enum
    MemoryPoolType: Enum
    NetworkDefinitionCreationFlag: Enum
    OnnxParserFlag: Enum
    PreviewFeature: Enum
    TacticSource: Enum
    TensorFormat: Enum

    def Builder(self, logger: object, /) -> _Builder: ...
    def OnnxParser(self, network: INetworkDefinition, logger: object, /) -> _OnnxParser: ...
    def Refitter(self, engine: ICudaEngine, logger: object, /) -> _Refitter: ...
    def Runtime(self, logger: object, /) -> _Runtime: ...
    def get_plugin_registry(self) -> IPluginRegistry: ...
    def init_libnvinfer_plugins(self, logger: object, namespace: str, /) -> bool: ...


class Module_parser(Protocol):
    def OnnxParserRefitter(
        self, refitter: Refitter, logger: object, /
    ) -> OnnxParserRefitter_parser: ...


class Module_monitor(Protocol):
    IProgressMonitor: Any


class IBuilderConfig_monitor(Protocol):
    progress_monitor: object


class Module_8(Protocol):
    IErrorRecorder: Any


class IPluginRegistry_8(Protocol):
    error_recorder: object
    plugin_creator_list: Sequence[object]


class ICudaEngine_8(Protocol):
    has_implicit_batch_dimension: bool

    def get_binding_components_per_element(self, index: int, /) -> int: ...
    def get_binding_format(self, index: int, /) -> Member: ...
    def get_binding_index(self, name: str, /) -> int: ...
    def get_binding_vectorized_dim(self, index: int, /) -> int: ...


class Module_rtx(Protocol):
    DynamicShapesKernelSpecializationStrategy: Enum


class Module_weak(Protocol):
    IInt8EntropyCalibrator: Any
    IInt8EntropyCalibrator2: Any
    IInt8MinMaxCalibrator: Any


class IBuilderConfig_weak(Protocol):
    int8_calibrator: object

    def get_calibration_profile(self) -> object: ...
    def set_calibration_profile(self, profile: IOptimizationProfile, /) -> bool: ...


class ILayer_weak(Protocol):
    name: str
    num_outputs: int
    precision: Member

    def set_output_type(self, index: int, dtype: Member, /) -> None: ...


class TimingCacheKey_editable(Protocol):
    def parse(self, text: str, /) -> object: ...


class TimingCacheValue_editable(Protocol):
    tacticHash: int
    timingMSec: float


class ITimingCache_editable(Protocol):
    def query(self, key: object, /) -> TimingCacheValue_editable: ...
    def queryKeys(self) -> list[object]: ...
    def update(self, key: object, value: object, /) -> bool: ...


class Module_editable(Protocol):
    TimingCacheKey: TimingCacheKey_editable

    def TimingCacheValue(self, tactic: int, milliseconds: float, /) -> object: ...


class Module_selector(Protocol):
    IAlgorithmSelector: Any


class IBuilderConfig_selector(Protocol):
    algorithm_selector: object


class IAlgorithmContext_selector(Protocol):
    name: str
    num_inputs: int
    num_outputs: int


class IAlgorithmIOInfo_selector(Protocol):
    dtype: Member
    strides: Dims


class IAlgorithmVariant_selector(Protocol):
    implementation: int
    tactic: int


class IAlgorithm_selector(Protocol):
    algorithm_variant: IAlgorithmVariant_selector

    def get_algorithm_io_info(self, index: int, /) -> IAlgorithmIOInfo_selector: ...
