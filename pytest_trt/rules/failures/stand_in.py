"""With no GPU, only TensorRT-RTX builds. These say when it cannot stand in for full TensorRT."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pytest_trt.facts.build import BuildOptions
from pytest_trt.facts.captured import Failure
from pytest_trt.facts.text import names

RTX_MAJOR = 1
_NEEDS_A_GPU_OR_PLUGIN = ("NonMaxSuppression", "NonZero", "RoiAlign", "DeformConv", "DFT")
# Any other complaint about a model is one that full TensorRT has too.
_ITS_OWN_LACK = re.compile(
    r"has no runners that implement it|[Pp]lugin.* not found|failed to load \w+ plugin"
    r"|Unsupported reduction type"
)
# A weakly typed build converts a node's inputs to one type.
MIXES_TYPES = re.compile(r"same (?:input )?types?\b|rank of operands should be the same")


def known_lack(options: BuildOptions, major: int | None, operators: Iterable[str]) -> str | None:
    """Return what is sure to stop TensorRT-RTX, so that no weights need be read to find out."""
    if major == RTX_MAJOR:
        return None
    if major == 8:
        return "TensorRT-RTX gives other bindings than TensorRT 8"
    wanted = {
        "DLA": options.dla_core is not None,
        "hardware compatibility": options.hardware_compatibility_level not in (None, "NONE"),
        "version compatibility": options.flags.get("VERSION_COMPATIBLE", False),
    }
    lacking = [feature for feature, asked in wanted.items() if asked]
    lacking += options.precision_options if major != 10 else ()  # For 10, it builds without them.
    nodes = {name for name in operators if name in _NEEDS_A_GPU_OR_PLUGIN or name.endswith("_TRT")}
    if nodes:
        return f"TensorRT-RTX cannot build {names(sorted(nodes))}"
    return f"TensorRT-RTX has no {', '.join(lacking)}" if lacking else None


def is_its_own(log: str) -> bool:
    """Return whether TensorRT-RTX's complaint is a lack or a bug of its own."""
    first_error = re.search(r"(Internal|API Usage|Shape) Error", log)
    return bool(_ITS_OWN_LACK.search(log) or (first_error and first_error[1] == "Internal"))


def lack_in(failure: Failure, major: int | None) -> str | None:
    """Return why TensorRT-RTX has failed, if the target's TensorRT may well succeed."""
    if any("status == CUDA_SUCCESS" in line for line in failure.log):  # As with --refit.
        return "TensorRT-RTX needs one for this build"
    if major == RTX_MAJOR:
        return None
    if failure.kind == "options":
        return "TensorRT-RTX does not take these build flags"
    if any(map(MIXES_TYPES.search, failure.log)):
        return "TensorRT-RTX takes no node that mixes types"
    lacks = is_its_own("\n".join(failure.log))
    return "TensorRT-RTX lacks a layer or a plugin of this model" if lacks else None
