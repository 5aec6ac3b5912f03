"""Judge how a model's `command` has ended."""

from __future__ import annotations

import itertools
import re
import signal
from collections.abc import Sequence

from pytest_trt.facts.commands import CommandRun
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import names, quote
from pytest_trt.rules.table import RULES

# These only say that something else has failed, or that nothing has.
_NO_CAUSE = re.compile(
    r"\s|g?make(\[\d+\])?: |&&&& |Traceback |\S*CalledProcessError|compilation terminated"
    r"|collect2: |.*(Warning: |\[W\]|WARN|Segmentation fault|Aborted)"
)
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception)\b")
_A_BUG = re.compile(r"(Name|Syntax|Type|Key|Index|Attribute)Error(?!.*'_cuda_)")
_OF_THE_GPU = re.compile(
    r"\b((py)?cuda(Error\w+|rt)?|CUDA_\w+|gpus?|nvidia|nvcc|nvml|cupy|NvInfer\w*\.h)\b(?![\w-]*\.(?!so))"
    r"|\b(lib|-l)(cuda|nvinfer|nvonnx|nvidia|cudnn|cublas)|'_cuda_|nvidia-smi",
    re.IGNORECASE,
)
_LACKING = re.compile(
    r"\bno\b|not\b|n't|unavailable|insufficient|invalid|requir|must|need|fail|NoDevice|NO_DEVICE"
    r"|error\W+(code\W+)?(35|100)\b",
    re.IGNORECASE,
)


def need_of_cuda(output: Sequence[str]) -> str | None:
    """Return the line that says so, if a command has ended for lack of a GPU or of CUDA.

    Only its last error counts, since a broken command may have warned about the GPU before.
    """
    lines = [line for line in output if not _NO_CAUSE.match(line)][-12:]
    after = list(itertools.takewhile(lambda line: not _EXCEPTION.match(line), reversed(lines)))
    last = lines[-len(after) - 1 :] if len(after) < len(lines) else lines[-1:]
    if last and _A_BUG.match(last[0]):
        return None
    for line in last:
        words = re.sub(r"[^\s'\"]*/|--\S+", "", line)  # A folder or an option can have any name.
        if _OF_THE_GPU.search(words) and _LACKING.search(words):
            return line
    return None


def judge_run(run: CommandRun, pattern: str, has_target: bool) -> Finding | None:
    """Return why the run gives no engine to check for a model's `engine`, if it does not."""
    written = run.engines[pattern]
    if run.status is None:
        message = f"The command did not end in {run.seconds:.0f} seconds, and was stopped."
        remedy = "If the build needs longer, raise --trt-timeout."
        return RULES["command-failed"].finding(message, log=run.output, remedy=remedy)
    if run.ill_equipped and not any(w.build and w.build.model for w in written):
        message = f"There is no GPU, and {run.ill_equipped} lacks what stands in for TensorRT."
        remedy = "Install pytest-trt with its extra `rtx` for that Python."
        return RULES["tensorrt-missing"].finding(message, remedy=remedy)
    needed = run.stood_in_for and (run.status or not written) and need_of_cuda(run.output)
    if needed and not written:
        return RULES["gpu-missing"].finding(f"There is no GPU, and the command needs one: {needed}")
    if run.status and not needed:
        return _failed(run, has_target)
    if not written:
        message = f"The command ended well, and did not write {quote(pattern)}."
        message += f"\nIt wrote {names(run.other_plans)}." if run.other_plans else ""
        return RULES["engine-not-written"].finding(message, log=run.output)
    if len(written) > 1:
        files = names(each.path.rpartition("/")[2] for each in written)
        message = f"The command wrote several files that match {quote(pattern)}: {files}."
        return RULES["usage-error"].finding(message, remedy="Give each its own model and `engine`.")
    return None


def _failed(run: CommandRun, has_target: bool) -> Finding:
    assert run.status is not None
    ending = f"exited with status {run.status}"
    if run.status < 0:
        ending = f"was ended by signal {-run.status} ({signal.strsignal(-run.status)})"
    message, remedy = f"The command {ending}.", RULES["command-failed"].remedy
    if run.stood_in_for and run.names:
        message += f"\nWith no GPU, `tensorrt` had the names of TensorRT {run.stood_in_for}."
        remedy += "" if has_target else "\nIf the build is for another release, set `target`."
    if run.stood_in_for and re.search(r"/trtexec: (not found|No such)", "".join(run.output[-3:])):
        remedy = "With no GPU, pytest-trt stands in for the trtexec on PATH. Call that one."
    return RULES["command-failed"].finding(message, log=run.output, remedy=remedy)
