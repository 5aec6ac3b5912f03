"""What Triton's core refuses in a model of an ensemble, whatever its backend."""

from __future__ import annotations

import re

from pytest_trt.consumers.triton.config import NO_TYPE, Config, Entry, Faults
from pytest_trt.consumers.triton.crashes import crash_faults
from pytest_trt.consumers.triton.scheduling import batch_name_faults, scheduling_faults
from pytest_trt.consumers.triton.tensors import malformed
from pytest_trt.consumers.triton.warmup import warmup_faults
from pytest_trt.facts.text import quote

_ID_TYPES = ("TYPE_INT32", "TYPE_INT64", "TYPE_UINT32", "TYPE_UINT64", "TYPE_STRING")
# The platforms that select a backend without its name.
_PLATFORMS = re.compile(r"|ensemble|(onnxruntime|pytorch|tensorflow|torch)_\w+")


def member_faults(config: Config, *, auto_complete: bool) -> Faults:
    """Judge a model that is not TensorRT's. Its backend may fill in what is left out."""
    if not config.backend and not config.is_ensemble and not _PLATFORMS.fullmatch(config.platform):
        problem = f"platform is {quote(config.platform)}, which selects no backend."
        yield ("platform",), problem, "Name its backend."
    yield from scheduling_faults(config)
    yield from crash_faults(config)
    yield from _instances(config)
    yield from _generated_types(config)
    for side, entries in (("input", config.input), ("output", config.output)):
        for index, entry in enumerate(entries):
            if fault := _entry(entry, config, auto_complete=auto_complete):
                yield (side, index), f"{side} {quote(entry.name)} {fault}.", "Correct that entry."
    if not auto_complete or (config.input and config.output):
        yield from (fault[:3] for fault in batch_name_faults(config))
    yield from warmup_faults(config)


def _entry(entry: Entry, config: Config, *, auto_complete: bool) -> str | None:
    if not entry.name:
        return "has no name"
    if entry.is_shape_tensor or entry.is_non_linear_format_io:
        return "is a shape tensor or has a non-linear format, which only a TensorRT model can"
    if entry.data_type == NO_TYPE and not auto_complete:
        return "has no data_type"
    if not entry.dims and auto_complete:
        return None
    return malformed(entry, config.max_batch_size != 0)


def _instances(config: Config) -> Faults:
    for index, group in enumerate(() if config.is_ensemble else config.instance_group):
        place = ("instance_group", index)
        if group.profile:
            yield (*place, "profile"), "only a TensorRT model has profiles.", "Take profile out."
        if group.gpus and group.kind in ("KIND_CPU", "KIND_MODEL"):
            yield (*place, "gpus"), f"instances of {group.kind} list no gpus.", "Take gpus out."


def _generated_types(config: Config) -> Faults:
    """Judge the types of the inputs that Triton makes itself."""
    for index, batch in enumerate(config.batch_input):
        if batch.data_type not in ("TYPE_INT32", "TYPE_FP32"):
            remedy = "Write data_type: TYPE_INT32 or data_type: TYPE_FP32"
            yield ("batch_input", index), f"a batch_input is {batch.data_type}.", remedy
    for index, given in enumerate(config.sequence.control_input):
        for control in given.control:
            if control.is_id and control.data_type not in _ID_TYPES:
                place = ("sequence_batching", "control_input", index)
                problem = f"{control.kind} is {control.data_type}, which cannot hold an id."
                yield place, problem, "Write data_type: TYPE_UINT64"
