"""Judge the types that a build needs: the builder has to allow them, and the GPU to have them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from pytest_trt.catalog import asked_for, hardware, has_weak_typing, spelled
from pytest_trt.facts.build import BuildOptions
from pytest_trt.facts.features import FeatureUse
from pytest_trt.facts.findings import Finding
from pytest_trt.rules.table import RULES
from pytest_trt.settings.project import Target

_INVALID = RULES["build-options-invalid"]
_FLAG_FOR = {"HALF": "FP16", "BF16": "BF16", "INT8": "INT8"}
_QUANTIZING = ("the operator QuantizeLinear", "the operator DequantizeLinear")
_PRECISIONS = {
    "the type BFLOAT16": "BF16",
    "the type FLOAT8E4M3FN": "FP8",
    "the operator TRT_FP8QuantizeLinear": "FP8",
    "the type INT4": "INT4",
    "the operator TRT_INT4DequantizeLinear": "INT4",
    "the type FLOAT4E2M1": "FP4",
}


def judge_types(
    used: Mapping[str, FeatureUse], options: BuildOptions, target: Target
) -> Iterator[Finding]:
    """`used` has the features of the model's nodes."""
    is_weak = not options.strongly_typed and has_weak_typing(target.major)
    if is_weak:
        yield from _not_allowed(used, options, target)
    needed = {name: used[feature] for feature, name in _PRECISIONS.items() if feature in used}
    for name, use in needed.items():
        falls_back = name == "BF16" and is_weak  # To FP32.
        if (gpu := target.compute_capability) and hardware.lacks(gpu, name) and not falls_back:
            yield RULES["target-lacks-feature"].finding(
                f"The model computes in {name}, which compute capability {gpu} does not have. "
                f"It needs {hardware.FIRST_WITH[name]} or later.\n{use.first} uses that.",
                remedy=f"Export the model for that GPU in FP16{' or INT8' * (name != 'BF16')}.",
            )


def _not_allowed(
    used: Mapping[str, FeatureUse], options: BuildOptions, target: Target
) -> Iterator[Finding]:
    allowed = {*options.precision_options, *options.implied_precision_flags}
    pinned = {*options.layer_precisions.values()}.union(*options.layer_output_types.values())
    for flag in sorted({_FLAG_FOR[dtype] for dtype in pinned & _FLAG_FOR.keys()} - allowed):
        yield _INVALID.finding(
            f"A layer is pinned to {flag}, and the build does not allow {flag}.",
            remedy=f"Add --{flag.lower()}, or set BuilderFlag.{flag}.",
        )
    if not target.tensorrt:
        return
    who = f"TensorRT {spelled(asked_for(target.tensorrt))}"
    quantizing = next((used[feature] for feature in _QUANTIZING if feature in used), None)
    if quantizing and target.major == 8 and "INT8" not in allowed:
        yield _INVALID.finding(
            f"{who} builds Q/DQ nodes only if INT8 is allowed.\n{quantizing.first} is one.",
            remedy="Add --int8, or set BuilderFlag.INT8.",
        )
    if target.major == 10 and options.flags.get("WEIGHT_STREAMING"):
        yield _INVALID.finding(
            f"{who} streams weights only in a strongly typed build.",
            remedy="Add --stronglyTyped, or create the network with STRONGLY_TYPED.",
        )
