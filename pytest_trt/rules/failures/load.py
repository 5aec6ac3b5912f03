"""Turn what stopped a start, a build or a load into one cause and one remedy."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pytest_trt.facts.base import InputError
from pytest_trt.facts.captured import Environment, Failure, FileFacts, Library, Loaded, Obstacle
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.requests import Setup
from pytest_trt.facts.text import count, quote
from pytest_trt.rules.table import RULES

OUT_OF_MEMORY = re.compile(
    r"GPU memory \(\d+ bytes\) could not be allocated|Out[_ ]?Of[_ ]?Memory"
    r"|CUDA initialization failure with error: 2\b",
    re.IGNORECASE,
)

_RUNNER = (
    r"CUDA initialization failure|CUDA driver version is insufficient|Unsupported SM"
    r"|incompatible CUDA driver version|does not support this compute capability"
    r"|cu(DevicePrimaryCtxRetain|CtxSetCurrent) failed"
)
_VERSION = (
    r"Version tag does not match|(safe|std)VersionRead|not compatible with this version of TensorRT"
    r"|old deserialization call|major version does not match"
)
# A pattern in TensorRT's log, the rule, a message with the pattern's groups, and any remedy.
_CAUSES: tuple[tuple[str, str, str, str | None], ...] = (
    (
        r"expecting compute (\d+\.\d+) got compute (\d+\.\d+)",
        "device-mismatch",
        "The plan was built for compute capability {1}, and this GPU has {0}.",
        None,
    ),
    (
        r"incompatible device|not compatible with this hardware-compatible|cannot run on this GPU",
        "device-mismatch",
        "The plan was not built for this GPU's compute capability.",
        "Rebuild it for this GPU.",
    ),
    (
        r"only supports (\d+) multiprocessors",
        "device-mismatch",
        "The plan needs more multiprocessors than this GPU's {0}.",
        "Build it on the smallest GPU that will run it.",
    ),
    (
        r"expectedPlatformTag|Platform specific tag mismatch",
        "device-mismatch",
        "The plan was built for another operating system or processor.",
        "Build it on the platform that will run it.",
    ),
    (
        r"(?:Cannot find plugin:|could not find plugin:?) ([^\s,]+)",
        "plugin-missing",
        "The plan needs the plugin {0}, which is not registered.",
        None,
    ),
    (
        r"not found in Plugin Registry",
        "plugin-missing",
        "The plan needs a plugin that is not registered.",
        None,
    ),
    (
        r"does not match archive size|header\.size == blobSize|cursor < blobSize"
        r"|kEND_OF_PLAN_MARKER|Failed to read header",
        "file-truncated",
        "The plan was cut short or altered.",
        None,
    ),
    (
        r"Cannot deserialize safety engine|kDLA_STANDALONE",
        "load-failed",
        "The plan is a safety engine or a standalone DLA loadable.",
        "Check it with TensorRT's safety runtime or cuDLA, or build it as a standard engine.",
    ),
    (
        r"NVIDIA_TF32_OVERRIDE",
        "load-failed",
        "NVIDIA_TF32_OVERRIDE differs between the build and this run.",
        "Set it alike in both places.",
    ),
)
_OBSTACLES = {
    "no-gpu": ("gpu-missing", "There is no GPU: {}."),
    "no-cuda-bindings": ("gpu-missing", "No GPU can be reached: {}."),
    "driver": ("runner-broken", "The NVIDIA driver fails: {}."),
    "no-tensorrt": ("tensorrt-missing", "There is no TensorRT to use: {}."),
    "plugin": ("plugin-unloadable", "{}"),
    "hook": ("hook-failed", "{}"),
}


def judge_obstacle(obstacle: Obstacle) -> Finding:
    rule, message = _OBSTACLES[obstacle.kind]
    remedy = "Install cuda-bindings, in the major version of this machine's CUDA."
    return RULES[rule].finding(
        message.format(obstacle.reason),
        remedy=remedy if obstacle.kind == "no-cuda-bindings" else None,
    )


def lacks_memory(failure: Failure) -> bool:
    return OUT_OF_MEMORY.search("\n".join((failure.summary, *failure.log))) is not None


def may_lack_memory(failure: Failure | None) -> bool:
    """On a full GPU, the builder only says that it could not make a stream."""
    streamless = failure is not None and any("ScopedCudaStream" in line for line in failure.log)
    return streamless or (failure is not None and lacks_memory(failure))


def judge_disk(error: str) -> Finding:
    return RULES["disk-unusable"].finding(f"A working file cannot be written or read: {error}")


def judge_death(failure: Failure, doing: str) -> Finding | None:
    """Return the finding of a worker that cannot go on with what it was `doing`."""
    if failure.kind == "disk":
        return judge_disk(failure.summary)
    if failure.kind == "internal":
        message = f"pytest-trt failed while {doing}.\n{failure.summary}"
        return RULES["internal-error"].finding(message)
    if failure.kind not in ("crashed", "timed-out"):
        return None
    verb = "died" if failure.kind == "crashed" else "hung"
    message = f"The worker {verb} while {doing}: {failure.summary}."
    return RULES[f"worker-{failure.kind}"].finding(message, log=failure.log)


def judge_mishap(failure: Failure, doing: str, earlier: Sequence[Setup]) -> Finding:
    """Return the finding of a worker that failed after `earlier` models, where a new one works."""
    message = (
        f"A worker had checked {count(len(earlier), 'other model')}, up to "
        f"{quote(earlier[-1].model)}.\nIt failed while {doing}: {failure.summary}."
    )
    return RULES["worker-replaced"].finding(message, log=failure.log)


def judge_error(error: Exception) -> Finding:
    """Return the finding of an exception that ended a check in this process."""
    if isinstance(error, InputError):
        return RULES["inputs-invalid"].finding(str(error))
    failure = Failure.of(error)
    usual = {"options": "usage-error", "unsupported": "unsupported"}.get(failure.kind)
    if usual is not None:
        return RULES[usual].finding(failure.summary)
    return judge_death(failure, "checking") or judge_known(failure, "enqueue-failed")


def judge_known(failure: Failure, usual: str, message: str | None = None) -> Finding:
    """Return a finding of the failure's own rule or, if it has none, of the `usual` one."""
    rule = "gpu-memory-exhausted" if may_lack_memory(failure) else failure.rule or usual
    remedy = failure.remedy if rule == failure.rule else None
    return RULES[rule].finding(message or sentence(failure.summary), remedy=remedy, log=failure.log)


def sentence(summary: str) -> str:
    """Return a failure's summary as a sentence. A name at its start keeps its case."""
    text = re.sub(r"^(the|a|profile) ", lambda word: word[0].capitalize(), summary).rstrip(".")
    return text if text.endswith("?") else f"{text}."


def version_parts(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version)[:4])


def same_release(one: str, other: str) -> bool:
    """Return whether two versions agree as far as both go: TensorRT 10.3 calls itself 10.3.0."""
    return all(a == b for a, b in zip(version_parts(one), version_parts(other), strict=False))


def judge_load(failure: Failure, file: FileFacts | None, environment: Environment) -> Finding:
    """Return the cause of a refused plan. `file` is None for one that was built just now."""
    said = "\n".join((failure.summary, *failure.log))
    library = environment.library

    def found(rule: str, message: str, remedy: str | None = None) -> Finding:
        return RULES[rule].finding(message, remedy=remedy, log=failure.log)

    if OUT_OF_MEMORY.search(said):
        return found("gpu-memory-exhausted", f"{environment.device} has no room for the engine.")
    if failure.rule is not None:
        return judge_known(failure, failure.rule)
    if re.search(_RUNNER, said):
        message = f"{library} cannot use {environment.device} with this driver."
        return found("runner-broken", f"{message}\n{sentence(failure.summary)}")
    if "HostCodeAllowed" in said:
        return found("host-code-refused", "The plan embeds native code, which loading would run.")
    mismatch = None if file is None or library is None else _version_mismatch(file, library)
    if re.search(_VERSION, said):
        return found("version-mismatch", *(mismatch or (f"The plan is not for {library}.",)))
    for pattern, rule, message, remedy in _CAUSES:
        # A plan of TensorRT 8 or older trips whichever assertion comes first.
        if (match := re.search(pattern, said)) and not (mismatch and rule == "file-truncated"):
            return found(rule, message.format(*match.groups()), remedy)
    if mismatch:
        return found("version-mismatch", *mismatch)
    return found("load-failed", sentence(failure.summary))


def _version_mismatch(file: FileFacts, library: Library) -> tuple[str, str] | None:
    """Return a message and a remedy. The header is asked, since the log calls older plans newer."""
    if file.rtx != library.rtx:
        product = "TensorRT-RTX" if file.rtx else "TensorRT"
        return (
            f"This is {file}, and the runner has {library}.\n"
            "TensorRT and TensorRT-RTX do not load each other's plans.",
            f"Install {product} {file.tensorrt or ''}".strip() + f", or rebuild it with {library}.",
        )
    if file.tensorrt is not None and same_release(file.tensorrt, library.version):
        return None
    built = version_parts(file.tensorrt or "5")
    age = "older" if built < version_parts(library.version) else "newer"
    remedy = f"Rebuild it with version {library.version}"
    if library.rtx or built >= (8, 5):
        remedy += f", or check it with version {file.tensorrt}"
    return f"This is {file}, which is {age} than the runner's {library}.", f"{remedy}."


def judge_loaded(loaded: Loaded) -> list[Finding]:
    said = [warning for warning in loaded.warnings if "different models of devices" in warning]
    message = "The plan was built on another model of GPU."
    return [RULES["device-differs"].finding(message, log=said)] if said else []
