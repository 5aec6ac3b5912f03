"""Judge the names of TensorRT's Python API that a command has used."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from pytest_trt.catalog.api import full_version, names_in
from pytest_trt.facts.commands import CommandRun
from pytest_trt.facts.findings import Finding
from pytest_trt.rules.table import RULES

_IN_THE_MODEL = "Take it out. The precision has to be in the ONNX model's own types."
_QUANTIZE = "Take it out. INT8 needs a model with Q/DQ nodes."
# From NVIDIA's migration guides, for 8 to 10 and for 10 to 11.
_INSTEAD = {
    "Builder.build_engine": "Builder.build_serialized_network",
    "IBuilderConfig.max_workspace_size": "set_memory_pool_limit(MemoryPoolType.WORKSPACE, size)",
    "IBuilderConfig.min_timing_iterations": "IBuilderConfig.avg_timing_iterations",
    "ICudaEngine.binding_is_input": "ICudaEngine.get_tensor_mode",
    "ICudaEngine.device_memory_size": "ICudaEngine.device_memory_size_v2",
    "ICudaEngine.get_binding_dtype": "ICudaEngine.get_tensor_dtype",
    "ICudaEngine.get_binding_name": "ICudaEngine.get_tensor_name",
    "ICudaEngine.get_binding_shape": "ICudaEngine.get_tensor_shape",
    "ICudaEngine.num_bindings": "ICudaEngine.num_io_tensors",
    "NetworkDefinitionCreationFlag.EXPLICIT_BATCH": (
        "create_network() with no such flag. TensorRT 8 needs it, so a script for both has to ask "
        'hasattr(trt.NetworkDefinitionCreationFlag, "EXPLICIT_BATCH")'
    ),
}


def judge_names(run: CommandRun, version: str, label: Callable[[str], str]) -> Iterator[Finding]:
    """Yield each name that the run's own release has and `version` lacks, at its first use."""
    had, has = names_in(run.stood_in_for or version), names_in(full_version(version))
    for name, (file, line) in sorted(run.names.items(), key=lambda item: item[1]):
        if name in had and name not in has:
            place = label(file)
            message = f"{place}:{line} uses {name}, which TensorRT {version} does not have."
            is_foreign = "-packages/" in file
            remedy = "Upgrade the package that this file is in." if is_foreign else _remedy(name)
            yield replace(
                RULES["api-removed"].finding(message, remedy=remedy, change=name),
                file=place,
                line=line,
            )


def repeats(event: object, removed: Sequence[Finding]) -> bool:
    """Return whether a finding on the recorded options tells of a name that has its own."""
    is_option = isinstance(event, Finding) and event.rule == "target-lacks-feature"
    return is_option and any(f" {each.change}," in str(event) for each in removed)


def _remedy(name: str) -> str | None:
    word = name.lower()
    if name in _INSTEAD:
        return f"Use {_INSTEAD[name]}."
    if any(part in word for part in ("int8", "calibrat", "dynamic_range")):
        return _QUANTIZE
    is_typing = any(part in word for part in ("fp16", "bf16", "fp8", "precision", "output_type"))
    return _IN_THE_MODEL if is_typing else None
