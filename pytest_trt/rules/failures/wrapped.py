"""Hold what a wrapper says about its plan to the plan itself."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.captured import Device, FileFacts, Loaded
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import DYNAMIC, Shape, Snapshot, TensorContract
from pytest_trt.facts.text import dims, names, quote
from pytest_trt.facts.wrapped import Claims, Wrapped
from pytest_trt.rules.failures.load import same_release
from pytest_trt.rules.table import RULES

_RULE = RULES["wrapper-mismatch"]


def needs_runtime(wrapped: Wrapped, task: str, remedy: str | None = None) -> Finding:
    """With a `remedy`, the user can close the gap, so it is an error."""
    finding = RULES["needs-own-runtime"].finding(
        f"Only {wrapped.runtime} can {task}.", remedy=remedy
    )
    return replace(finding, level="error") if remedy else finding


def needs_plugins(wrapped: Wrapped) -> Finding:
    remedy = "Name its plugin library in the model's `plugins`, or with --trt-plugin=LIB.so."
    return needs_runtime(wrapped, "supply the plan's plugins", remedy)


def needs_samples(wrapped: Wrapped, contract: Snapshot) -> Finding:
    """No sample can hold an address, as the inputs of a paged cache do."""
    if any("pointers" in name for name in contract.inputs):
        return needs_runtime(wrapped, "make the inputs of a model that takes addresses")
    remedy = "Give the model `samples` that were taken from that runtime."
    return needs_runtime(wrapped, "make the inputs of a model with no `samples`", remedy)


def judge_version(claims: Claims, file: FileFacts) -> Iterator[Finding]:
    if claims.tensorrt and file.tensorrt and not same_release(file.tensorrt, claims.tensorrt):
        yield _RULE.finding(f"The wrapper says version {claims.tensorrt}, and holds {file}.")


def judge_bindings(claims: Claims, contract: Snapshot, source: str) -> Iterator[Finding]:
    """`source` is what has this contract: the plan, or its snapshot."""
    for side, claimed, real in (
        ("input", claims.inputs, contract.inputs),
        ("output", claims.outputs, contract.outputs),
    ):
        if claimed is None:
            continue
        spare = [] if claims.spare_inputs and side == "input" else claimed
        differing = [n for n in real if n not in claimed] + [n for n in spare if n not in real]
        if differing:
            message = f"The wrapper's {side}s are {names(claimed)}, and {source} has {names(real)}."
            yield _RULE.finding(message, tensor=differing[0])
    for tensor in contract.tensors:
        name, dtypes = tensor.name, claims.dtypes.get(tensor.name)
        if dtypes and tensor.dtype not in (*dtypes, UNKNOWN):
            message = (
                f"{quote(name)} is {dtypes[0]} in the wrapper, and {tensor.dtype} in {source}."
            )
            yield _RULE.finding(message, tensor=name)
        shape = claims.shapes.get(name)
        if shape is not None and not tensor.shape_tensor and not _takes(contract, tensor, shape):
            message = f"{quote(name)} is {dims(shape)} in the wrapper. No profile of {source} fits."
            yield _RULE.finding(message, tensor=name)


def judge_order(claims: Claims, stored: Snapshot, label: str) -> Iterator[Finding]:
    if (now := claims.in_order(stored)) != stored:
        order = names(tensor.name for tensor in now.tensors)
        yield _RULE.finding(f"The wrapper's tensors are in another order than in {label}: {order}.")


def _takes(contract: Snapshot, tensor: TensorContract, shape: Shape) -> bool:
    return any(
        len(allowed.min) == len(shape)
        and all(
            size in (DYNAMIC, UNKNOWN) or low <= int(size) <= high
            for size, low, high in zip(shape, allowed.min, allowed.max, strict=True)
        )
        for allowed in map(tensor.range, range(contract.profile_count))
    )


def judge_gpu(claims: Claims, device: Device, loaded: Loaded) -> Iterator[Finding]:
    """Judge the wrapper's GPU by a plan of full TensorRT that has loaded on `device`."""
    if claims.hardware_compatible and loaded.hardware_compatibility == "NONE":
        yield _RULE.finding("The wrapper says that the plan is hardware-compatible, and it is not.")
    elif not claims.allows_gpu(device.compute_capability):
        claimed = claims.compute_capability or "8.0 and later"
        yield _RULE.finding(
            f"The wrapper is for compute capability {claimed}, and its plan loads on {device}."
        )
