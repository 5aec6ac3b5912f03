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
_NOT_STOOD_IN = re.compile(r"trtexec.*(not found|No such)|No module named 'tensorrt'")
_GPU = r"(CUDA|GPUs?|NVIDIA)( [\w-]+)?"
_LIBRARY = r"(lib|-l)(cuda|cudart|cudnn|cublas|nvinfer|nvonnxparser|nvidia-ml)"
# What CUDA, its tools and the libraries on top of it say, and how scripts ask for a GPU.
_LACKS_CUDA = re.compile(
    "|".join(
        (
            rf"\bno (usable |available )?{_GPU}",
            rf"\b{_GPU} (is |are |was )?(not (available|found|enabled|installed)|required)",
            rf"\b(requires?|needs?|must (be|run) on) (an? |at least one )?{_GPU}",
            r"not compiled with CUDA|invalid CUDA '|has no attribute '_cuda_",
            rf"cuda\.is_available\(\)|\b{_GPU} (is )?unavailable|CUDA_ERROR_NO_DEVICE",
            r"driver version is insufficient|cudaError(InsufficientDriver|NoDevice)",
            r"CUDA initialization failure|cuInit failed|NVML Shared Library|Driver Not Loaded",
            r"No module named '(pycuda|cupy|cuda|pynvml)[.']",
            rf"{_LIBRARY}\S*\.so\S* cannot open|(dlopen|cannot find) {_LIBRARY}",
            r"\b(nvcc|nvidia-smi|NvInfer\.h|cuda_runtime\w*\.h): (command not|not found|No such)",
            r"No such file or directory: '\S*(nvcc|nvidia-smi)'",
        )
    ),
    re.IGNORECASE,
)


def need_of_cuda(output: Sequence[str]) -> str | None:
    """Return the line that says so, if a command has ended for lack of a GPU or of CUDA.

    Only its last error counts, since a broken command may have warned about the GPU before.
    """
    lines = [line for line in output if not _NO_CAUSE.match(line)][-12:]
    after = list(itertools.takewhile(lambda line: not _EXCEPTION.match(line), reversed(lines)))
    last = lines[-len(after) - 1 :] if len(after) < len(lines) else lines[-1:]
    if last == ["AssertionError"]:  # Only the source line says what was asserted.
        last = [line for line in output if line.lstrip().startswith("assert ")][-1:]
    return next(filter(_LACKS_CUDA.search, last), None)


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
    if run.stood_in_for and not needed and not written[0].is_plan:
        message = f"The command wrote {quote(pattern)}, and that is no plan."
        remedy = "Name the file that the builder itself has saved as `engine`."
        return RULES["engine-not-written"].finding(message, log=run.output, remedy=remedy)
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
    if run.stood_in_for and _NOT_STOOD_IN.search("\n".join(run.output[-3:])):
        remedy += (
            "\nWith no GPU, trtexec and `tensorrt` are stand-ins, and no file. Call the trtexec on "
            "PATH, and start a script with bash, not with sh."
        )
    return RULES["command-failed"].finding(message, log=run.output, remedy=remedy)
