"""Judge a build's options and the target's TensorRT by the target's GPU and platform."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_trt.catalog import Version, asked_for, builder, hardware, listed, spelled
from pytest_trt.facts.findings import Finding
from pytest_trt.rules.failures.stand_in import RTX_MAJOR
from pytest_trt.rules.table import RULES
from pytest_trt.settings.project import Target
from pytest_trt.trtexec import Line

_LEVELS = {"AMPERE_PLUS": "ampere+", "SAME_COMPUTE_CAPABILITY": "sameComputeCapability"}
_Problem = tuple[str, str]  # A message and its remedy.


def judge_hardware(line: Line, target: Target, *, by_trtexec: bool) -> list[Finding]:
    """Return what the target's GPU cannot build. What its release lacks is left to the caller."""
    if target.major == RTX_MAJOR:  # Its own builder judges, and needs no GPU.
        return []
    version = asked_for(target.tensorrt) if target.tensorrt else None
    gpu = target.compute_capability
    problems = [
        *(_release_on(gpu, version) if gpu and version else ()),
        *_precisions(line, gpu, version, by_trtexec),
        *_compatibility(line, gpu, version, by_trtexec),
        *_dla(line, target, version, by_trtexec),
    ]
    rule = RULES["target-lacks-feature"]
    return [rule.finding(message, remedy=remedy) for message, remedy in problems]


def _has(version: Version | None, name: str) -> bool:
    return version is None or listed(version) in builder.releases_with(name)


def _release_on(gpu: str, version: Version) -> Iterator[_Problem]:
    lack = f"TensorRT {spelled(version)} does not support compute capability {gpu}."
    first, last = hardware.first_release_for(gpu), hardware.last_release_for(gpu)
    if listed(version) < first:
        use = f"Use TensorRT {spelled(first)} or later on that GPU."
        yield f"{lack} No release before {spelled(first)} does.", use
    elif last and listed(version) > last:
        use = f"Use TensorRT {spelled(last)} on that GPU, or correct `target`."
        yield f"{lack} The last release that does is {spelled(last)}.", use
    elif gpu == hardware.ORIN and version in hardware.WITHOUT_ORIN:
        yield f"{lack} No JetPack has it.", "Use the TensorRT of your JetPack."


def _asked_precisions(line: Line, version: Version | None, by_trtexec: bool) -> dict[str, str]:
    """Return each precision that a weakly typed build is asked for, with what asks for it."""
    options = line.options
    if options.strongly_typed or not _has(version, "BuilderFlag.FP16"):
        return {}
    types = {
        "--layerPrecisions": options.layer_precisions.values(),
        "--layerOutputTypes": [t for each in options.layer_output_types.values() for t in each],
        "--inputIOFormats": [each.dtype for each in options.input_formats],
        "--outputIOFormats": [each.dtype for each in options.output_formats],
    }
    asked = {
        dtype: flag if by_trtexec else "The build"
        for flag, dtypes in types.items()
        for dtype in dtypes
        if dtype and _has(version, f"DataType.{dtype}")
    }
    for name, on in options.flags.items():
        flag = f"--{name.lower()}"
        is_optional = options.best and flag not in line.words  # --best leaves out what a GPU lacks.
        if on and not is_optional and _has(version, f"BuilderFlag.{name}"):
            asked[name] = flag if by_trtexec else "The build"
    return asked


def _precisions(
    line: Line, gpu: str | None, version: Version | None, by_trtexec: bool
) -> Iterator[_Problem]:
    for name, who in _asked_precisions(line, version, by_trtexec).items():
        if gpu and hardware.lacks(gpu, name):
            first = hardware.FIRST_WITH[name]
            yield (
                f"{who} asks for {name}, which compute capability {gpu} does not have. "
                f"It needs {first} or later.",
                f"Build for that GPU in {'FP16' if name == 'BF16' else 'FP16 or INT8'}.",
            )
        # The next two are in the description of BuilderFlag::kFP8, in NvInfer.h.
        elif name == "FP8" and version == (8, 6):
            yield (
                f"{who} asks for FP8, which TensorRT 8.6 lists and does not support. "
                "The first release with it is 10.0.",
                "Build in FP16 or INT8, or use TensorRT 10.",
            )
        elif name == "FP8" and line.options.hardware_compatibility_level == "AMPERE_PLUS":
            yield (
                f"{who} asks for FP8, and the engine is also to run on Ampere, which has none.",
                "Take out FP8, or the hardware compatibility level.",
            )


def _compatibility(
    line: Line, gpu: str | None, version: Version | None, by_trtexec: bool
) -> Iterator[_Problem]:
    level = line.options.hardware_compatibility_level or ""
    first, name = hardware.FIRST_WITH_LEVEL.get(level), f"HardwareCompatibilityLevel.{level}"
    if gpu and first and float(gpu) < float(first) and _has(version, name):
        shown = f"--hardwareCompatibilityLevel={_LEVELS[level]}" if by_trtexec else name
        yield (
            f"{shown} needs compute capability {first} or later, and the target has {gpu}.",
            "Take it out, and build the engine on that kind of GPU.",
        )


def _dla(
    line: Line, target: Target, version: Version | None, by_trtexec: bool
) -> Iterator[_Problem]:
    if line.options.default_device_type != "DLA":
        return
    asks = f"{'--useDLACore' if by_trtexec else 'The build'} asks for a DLA"
    gpu, on_the_gpu = target.compute_capability, "Build for the GPU"
    if gpu and gpu not in hardware.WITH_DLA:
        boards = " and ".join(hardware.WITH_DLA)
        yield f"{asks}. Compute capability {gpu} has none: only {boards} do.", f"{on_the_gpu}."
    elif target.platform not in (None, "linux-aarch64"):
        yield f"{asks}. {target.platform} has none: only linux-aarch64 does.", f"{on_the_gpu}."
    elif version and version in hardware.WITHOUT_DLA:
        yield (
            f"{asks}, which TensorRT {spelled(version)} does not support. "
            "Of TensorRT 11, only 11.4.1 does.",
            f"{on_the_gpu}, or use the TensorRT of your JetPack.",
        )
