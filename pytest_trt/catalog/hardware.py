"""The GPUs that each release supports, and the precisions that each compute capability has.

These facts are in NVIDIA's documents and not in its code, so each names its source. What no source
confirms is left out, and passes.
"""

from __future__ import annotations

from pytest_trt.catalog import RELEASES, Version

# The first compute capability that has each precision, by TensorRT's name for the DataType.
# FP16 and INT8 build everywhere: a GPU that lacks them only draws a warning.
FIRST_WITH = {
    "BF16": "8.0",  # trtexec's --best, in samples/common/sampleOptions.cpp at v10.16.
    "INT4": "8.0",  # The support matrices of ModelOpt and TensorRT-RTX 1.4.
    "FP8": "8.9",  # The same, and the builder's own error in NVIDIA/Model-Optimizer#70.
    "FP4": "10.0",  # The same matrices.
}
# No source rules out that a GPU with FP8 emulates FP4, so only older ones are refused.
_MAY_EMULATE = {"FP4": "8.9"}
# HardwareCompatibilityLevel, in include/NvInfer.h at v11.1.
FIRST_WITH_LEVEL = {"AMPERE_PLUS": "8.0", "SAME_COMPUTE_CAPABILITY": "7.5"}
# Xavier and Orin, in the support matrix of 8.5.3. Thor has none: the migration guide of 11.4.1.
WITH_DLA = ("7.2", "8.7")
# From the migration guide for Jetson, in its versions 11.2.1, 11.3.0, 11.4.1 and 11.5.0.
WITHOUT_DLA = ((11, 0), (11, 1), (11, 2), (11, 3), (11, 5))
WITHOUT_ORIN = ((11, 2), (11, 3), (11, 5))
ORIN = "8.7"


def lacks(capability: str, precision: str) -> bool:
    """Return whether a GPU cannot build a precision. `FIRST_WITH` has the first one that can."""
    first = _MAY_EMULATE.get(precision) or FIRST_WITH.get(precision)
    return first is not None and float(capability) < float(first)


def first_release_for(capability: str) -> Version:
    """Return the first release that builds for a GPU."""
    return (10, 8) if float(capability) >= 10 else RELEASES[0]  # The release notes of 10.8.0.


def last_release_for(capability: str) -> Version | None:
    """Return the last release that builds for a GPU, or None if the newest one does."""
    if float(capability) < 5:  # The release notes of 8.5.2.
        return (8, 5)
    if capability == "7.0":  # The release notes of 10.5.0.
        return (10, 4)
    # GPU_ARCHS in CMakeLists.txt, at v8.6.1 and v10.0.1.
    return (8, 6) if float(capability) < 7.5 else None
