"""The flags of trtexec 8.5 to 11.1, but for shapes, and the BuildOptions that each one sets."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pytest_trt.facts import bindings
from pytest_trt.facts.build import IOFormat
from pytest_trt.facts.text import nearest
from pytest_trt.trtexec.shapes import unquote

_T = TypeVar("_T")
Fields = dict[str, Any]
SIZE = re.compile(r"([0-9]{1,12}(?:\.[0-9]*)?)([BKMG]?)", re.IGNORECASE)


def _same(*names: str) -> dict[str, str]:
    return {name.lower(): name for name in names}


DTYPES = {"fp32": "FLOAT", "fp16": "HALF"} | _same(
    "BF16", "INT8", "FP8", "INT32", "INT64", "UINT8", "BOOL", "INT4"
)
FORMATS = {"chw": "LINEAR"} | _same(*bindings.FORMATS)
POOLS = {
    "workspace": "WORKSPACE",
    "tacticSharedMem": "TACTIC_SHARED_MEMORY",
    "dlaSRAM": "DLA_MANAGED_SRAM",
    "dlaLocalDRAM": "DLA_LOCAL_DRAM",
    "dlaGlobalDRAM": "DLA_GLOBAL_DRAM",
}
TACTIC_SOURCES = {"cublasLt": "CUBLAS_LT"} | _same(
    "CUBLAS", "CUBLAS_LT", "CUDNN", "EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS"
)
PREVIEW_FEATURES = {
    "fasterDynamicShapes0805": "FASTER_DYNAMIC_SHAPES_0805",
    "disableExternalTacticSourcesForCore0805": "DISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805",
    "profileSharing0806": "PROFILE_SHARING_0806",
    "aliasedPluginIO1003": "ALIASED_PLUGIN_IO_10_03",
    "runtimeActivationResize": "RUNTIME_ACTIVATION_RESIZE_10_10",
    "multiDeviceRuntime": "MULTIDEVICE_RUNTIME_10_16",
}
_VERBOSITY = {"default": "LAYER_NAMES_ONLY", "verbose": "DETAILED"} | _same(
    "LAYER_NAMES_ONLY", "DETAILED", "NONE"
)


def _on(*names: str) -> Fields:
    return {"flags": dict.fromkeys(names, True)}


def _look_up(word: str, table: Mapping[str, _T]) -> _T:
    for name, value in table.items():
        if name.lower() == word.lower():
            return value
    raise ValueError(f"{word!r} is not known. {nearest(word, table)}")


def _whole(text: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,18}", text):
        raise ValueError(f"{text!r} is not a whole number.")
    return int(text)


def size_in_bytes(text: str) -> int:
    """Return a pool's size, which is in MiB unless it ends in a unit."""
    match = SIZE.fullmatch(text)
    if match is None:
        raise ValueError(
            f"write {text!r} as a number with B, K, M or G, as in 2G. trtexec uses only the last "
            "letter, and so takes 2048MiB for 2048 bytes."
        )
    return int(float(match[1]) * (1 << 10 * "BKMG".index(match[2].upper() or "M")))


def _pairs(text: str) -> list[tuple[str, str]]:
    pairs = [entry.rpartition(":")[::2] for entry in text.split(",")]
    if not all(name and value for name, value in pairs):
        raise ValueError(f"{text!r} is not a list of NAME:VALUE.")
    return [(unquote(name), value) for name, value in pairs]


def _signed(text: str, table: Mapping[str, str]) -> dict[str, bool]:
    if not all(entry.startswith(("+", "-")) for entry in text.split(",")):
        raise ValueError("put + or - before each name.")
    return {_look_up(entry[1:], table): entry[0] == "+" for entry in text.split(",")}


def _formats(text: str) -> tuple[IOFormat, ...]:
    return tuple(
        IOFormat(
            _look_up(dtype, DTYPES) if dtype else None,
            tuple(_look_up(name, FORMATS) for name in formats.split("+")),
        )
        for dtype, _, formats in (entry.rpartition(":") for entry in text.split(","))
    )


def _sparsity(text: str) -> Fields:
    if text == "force":
        raise ValueError("force rewrites the weights, and is only for timing. Use enable.")
    return _look_up(text, {"enable": _on("SPARSE_WEIGHTS"), "disable": {}})


def _number(name: str) -> Callable[[str], Fields]:
    return lambda text: {name: _whole(text)}


def _choice(name: str, table: Mapping[str, str]) -> Callable[[str], Fields]:
    return lambda text: {name: _look_up(text, table)}


SWITCHES: dict[str, Fields] = {
    **{f"--{name.lower()}": _on(name) for name in ("FP16", "BF16", "INT8", "FP8", "INT4")},
    "--best": _on("FP16", "BF16", "INT8") | {"best": True},
    "--noTF32": {"flags": {"TF32": False}},
    "--stronglyTyped": {"strongly_typed": True},
    "--refit": _on("REFIT"),
    "--stripWeights": _on("STRIP_PLAN"),
    "--weightless": _on("STRIP_PLAN"),
    "--stripAllWeights": _on("REFIT", "STRIP_PLAN"),
    "--versionCompatible": _on("VERSION_COMPATIBLE"),
    "--vc": _on("VERSION_COMPATIBLE"),
    "--excludeLeanRuntime": _on("EXCLUDE_LEAN_RUNTIME"),
    "--allowWeightStreaming": _on("WEIGHT_STREAMING"),
    "--heuristic": _on("ENABLE_TACTIC_HEURISTIC"),
    "--directIO": _on("DIRECT_IO"),
    "--distributiveIndependence": _on("DISTRIBUTIVE_INDEPENDENCE"),
    "--noBuilderCache": _on("DISABLE_TIMING_CACHE"),
    "--noCompilationCache": _on("DISABLE_COMPILATION_CACHE"),
    "--errorOnTimingCacheMiss": _on("ERROR_ON_TIMING_CACHE_MISS"),
    "--allowGPUFallback": _on("GPU_FALLBACK"),
    "--restricted": _on("SAFETY_SCOPE"),
    "--safe": {"engine_capability": "SAFETY"},
    "--buildDLAStandalone": {"engine_capability": "DLA_STANDALONE"},
    # Always so since TensorRT 10.
    "--explicitBatch": {},
    "--explicitPrecision": {},
    "--nativeInstanceNorm": {},
    "--ni": {},
}
VALUED: dict[str, Callable[[str], Fields]] = {
    "--inputIOFormats": lambda text: {"input_formats": _formats(text)},
    "--outputIOFormats": lambda text: {"output_formats": _formats(text)},
    "--memPoolSize": lambda text: {
        "memory_pools": {_look_up(pool, POOLS): size_in_bytes(size) for pool, size in _pairs(text)}
    },
    "--workspace": lambda text: {"memory_pools": {"WORKSPACE": size_in_bytes(text)}},
    "--builderOptimizationLevel": _number("optimization_level"),
    "--avgTiming": _number("average_timing_iterations"),
    "--maxTactics": _number("max_tactics"),
    "--maxAuxStreams": _number("max_aux_streams"),
    "--l2LimitForTiling": _number("l2_limit_for_tiling"),
    "--calibProfile": _number("calibration_profile"),
    "--tilingOptimizationLevel": _choice(
        "tiling_optimization_level", {"0": "NONE", "1": "FAST", "2": "MODERATE", "3": "FULL"}
    ),
    "--profilingVerbosity": _choice("profiling_verbosity", _VERBOSITY),
    "--nvtxMode": _choice("profiling_verbosity", _VERBOSITY),
    "--hardwareCompatibilityLevel": _choice(
        "hardware_compatibility_level",
        {
            "none": "NONE",
            "ampere+": "AMPERE_PLUS",
            "sameComputeCapability": "SAME_COMPUTE_CAPABILITY",
        },
    ),
    "--runtimePlatform": _choice(
        "runtime_platform", {"SameAsBuild": "SAME_AS_BUILD", "WindowsAMD64": "WINDOWS_AMD64"}
    ),
    "--useDLACore": lambda text: (
        {} if _whole(text) < 0 else {"dla_core": int(text), "default_device_type": "DLA"}
    ),
    "--tacticSources": lambda text: {"tactic_sources": _signed(text, TACTIC_SOURCES)},
    "--preview": lambda text: {"preview_features": _signed(text, PREVIEW_FEATURES)},
    "--sparsity": _sparsity,
    "--precisionConstraints": lambda text: _look_up(
        text,
        {
            "none": {},
            "obey": _on("OBEY_PRECISION_CONSTRAINTS"),
            "prefer": _on("PREFER_PRECISION_CONSTRAINTS"),
        },
    ),
    "--layerPrecisions": lambda text: {
        "layer_precisions": {layer: _look_up(dtype, DTYPES) for layer, dtype in _pairs(text)}
    },
    "--layerOutputTypes": lambda text: {
        "layer_output_types": {
            layer: tuple(_look_up(dtype, DTYPES) for dtype in dtypes.split("+"))
            for layer, dtypes in _pairs(text)
        }
    },
    "--decomposableAttentions": lambda text: {
        "decomposable_attentions": tuple(map(unquote, text.split(",")))
    },
    "--remoteAutoTuningConfig": lambda text: {"remote_auto_tuning_config": text},
}
PATHS = {
    "--saveEngine": ("save_engine",),
    "--timingCacheFile": ("timing_cache",),
    "--calib": ("calibration_cache",),
    "--staticPlugins": ("plugins",),
    "--dynamicPlugins": ("plugins",),
    "--plugins": ("plugins",),
    "--setPluginsToSerialize": ("plugins_to_serialize",),
}
# The model is named elsewhere. The rest concern running, timing or logging, and not the engine.
IGNORED = re.findall(
    r"\S+",
    """
    --onnx --skipInference --buildOnly --device --verbose -v --monitorMemory --iterations --warmUp
    --duration --sleepTime --idleTime --avgRuns --percentile --streams --infStreams --threads
    --exposeDMA --noDataTransfers --includeDataTransfers --useManagedMemory --useSpinWait
    --noSpinWait --useCudaGraph --noCudaGraph --separateProfileRun --timeDeserialize --timeRefit
    --useProfile --loadInputs --persistentCacheRatio --allocationStrategy --weightStreamingBudget
    --asyncFileReader --tempdir --tempfileControls --leanDLLPath --dumpOutput --dumpProfile
    --dumpLayerInfo --dumpRefit --dumpOptimizationProfile --dumpRawBindingsToFile --dumpKernelText
    --exportTimes --exportOutput --exportProfile --exportLayerInfo --saveDebugTensors
    --saveAllDebugTensors --loadRefOutputs --refPair --atol --rtol --accuracyAlgorithm
    --accuracyThreshold --reportCapabilityDLA --runtimeCacheFile --minTiming
    """,
)
ELSEWHERE = re.findall(
    r"\S+",
    """
    --layerDeviceTypes --markDebug --markUnfusedTensorsAsDebugTensors
    --pluginInstanceNorm --pi --adjustForDLA --uint8AsymmetricQuantizationDLA --enablePluginOverride
    --ignoreParsedPluginLibs --minShapesCalib --optShapesCalib --maxShapesCalib --consistency
    --cpuOnly --safetyPlugins --setBuildRoute --tuneBuildRoutes --tuneBuildRouteFile --refitFromOnnx
    --useRuntime --computeCapabilities --useGpu --saveAllEngines --continue --dryRun
    --tuningCacheFile --tuningResultFile --tuningSearch --tuningTimeOut
    """,
)
REFUSED = {
    **dict.fromkeys(ELSEWHERE, "Build with trtexec, and check its engine with --trt-engine."),
    **dict.fromkeys(
        ("--uff", "--uffInput", "--uffNHWC", "--deploy", "--model", "--output"),
        "It is for UFF and Caffe models. Export the model as ONNX.",
    ),
    **dict.fromkeys(
        ("--maxBatch", "--batch"),
        "No trtexec takes it with an ONNX model. Use --minShapes and --maxShapes.",
    ),
    **dict.fromkeys(
        ("--help", "-h", "--helpBuildRoute", "--getPlanVersionOnly"),
        "With it, trtexec builds nothing. Take it out.",
    ),
    "--fp32": "trtexec has none, since FP32 is the default. Take it out.",
    "--strictTypes": "trtexec 8.5 and later have none. Use --precisionConstraints=obey.",
    "--loadEngine": "Check an existing engine with --trt-engine.",
}
# What trtexec refuses, though each flag is right.
NEEDS = {
    "--dumpKernelText": "--safe",
    "--remoteAutoTuningConfig": "--safe",
    "--reportCapabilityDLA": "--useDLACore",
    "--weightStreamingBudget": "--allowWeightStreaming",
}
EXCLUSIVE = (("--allowGPUFallback", "--buildDLAStandalone"), ("--fp8", "--int8"))
