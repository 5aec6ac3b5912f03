"""Judge the sizes that a config fixes for an output, and that the engine leaves open."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_trt.consumers.triton.bindings import Pairs
from pytest_trt.consumers.triton.completion import Completion
from pytest_trt.consumers.triton.entries import agree, array, shape_fields
from pytest_trt.consumers.triton.tensors import full_shape, is_scattered
from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.events import NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import DYNAMIC, POINTS
from pytest_trt.facts.text import dims

_Shape = Sequence[int]


def judge_output_sizes(completion: Completion, pairs: Pairs) -> Iterator[Finding | NotVerified]:
    """A contract has an output's shape only at the profiles' points, which a config may refuse."""
    inputs = [
        (full_shape(completion, binding), tensor)
        for binding, tensor in pairs
        if binding.mode == "INPUT"
        and binding.role in ("input", "state")
        and not tensor.shape_tensor
    ]
    points = [(profile, point) for profile in completion.profiles for point in POINTS]
    reached = [
        (profile, point)
        for profile, point in points
        if all(agree(full, tensor.range(profile).at(point)) for full, tensor in inputs)
    ]
    pinned = not any(DYNAMIC in full[completion.batching :] for full, _ in inputs)
    for binding, tensor in pairs:
        if binding.mode == "INPUT" or tensor.shape_tensor or is_scattered(completion, binding):
            continue
        full = full_shape(completion, binding)
        if UNKNOWN in tensor.observed_shape:  # Which is listed as not verified.
            sizes = zip(full, tensor.observed_shape, strict=False)
            full = tuple(DYNAMIC if seen is UNKNOWN else size for size, seen in sizes)
        given = {at: tensor.profiles[at[0]].at(at[1]) for at in points if tensor.profiles}
        others = {at: shape for at, shape in given.items() if not _holds(full, shape)}
        wrong = [others[at] for at in reached if at in others]
        if not others or (reached and pinned and not wrong):
            continue
        if not wrong and _is_between(full, list(given.values())):
            yield NotVerified(
                f"whether {binding} is {dims(full)} for the input sizes that the config fixes"
            )
            continue
        ideal = completion.ideal(tensor)
        remedy = " ".join(shape_fields(ideal)) if ideal else f"dims: {array(binding.entry.dims)}"
        other = dims((wrong or list(others.values()))[0])
        yield completion.source.finding(
            "triton-requests-fail",
            (*binding.place, "dims"),
            f"{binding} is promised as {dims(full)}, and the engine can give {other}.",
            f"Write {remedy}",
            tensor.name,
        )


def _holds(promised: _Shape, given: _Shape) -> bool:
    return all(size in (DYNAMIC, other) for size, other in zip(promised, given, strict=True))


def _is_between(promised: _Shape, given: Sequence[_Shape]) -> bool:
    axes = zip(promised, zip(*given, strict=True), strict=True)
    return all(size == DYNAMIC or min(seen) <= size <= max(seen) for size, seen in axes)
