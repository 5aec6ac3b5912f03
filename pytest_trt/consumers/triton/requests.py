"""What loads in Triton and then fails requests, or misleads. The config has no error by now."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from pytest_trt.consumers.source import span
from pytest_trt.consumers.triton.bindings import Binding, Pairs, source_rank
from pytest_trt.consumers.triton.completion import Completion
from pytest_trt.consumers.triton.entries import (
    VECTORS,
    array,
    described,
    first_sizes,
    group_text,
    shape_fields,
    string,
)
from pytest_trt.consumers.triton.output_sizes import judge_output_sizes
from pytest_trt.consumers.triton.settings import graph_specs
from pytest_trt.consumers.triton.tensors import full_shape, is_scattered
from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.events import NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import DYNAMIC, TensorContract
from pytest_trt.facts.text import names, quote

_Spans = list[tuple[int, int]]
_UNBATCHED = "max_batch_size: 0 and every tensor's whole shape as its dims"


def judge_requests(completion: Completion, pairs: Pairs) -> Iterator[Finding | NotVerified]:
    inputs = [(binding, tensor) for binding, tensor in pairs if binding.mode == "INPUT"]
    if completion.batching and (
        found := _unbatched_output(completion, pairs) or _batch_gaps(completion, inputs)
    ):
        yield found
    yield from _open_axes(completion, inputs)
    for binding, tensor in inputs:
        for key, problem, remedy in _input(completion, binding, tensor):
            place, message = (*binding.place, key), f"{binding} {problem}."
            yield completion.source.finding(
                "triton-requests-fail", place, message, remedy, tensor.name
            )
    yield from judge_output_sizes(completion, pairs)
    every = range(completion.engine.profile_count)
    if unused := [str(profile) for profile in every if profile not in completion.profiles]:
        message = f"no instance group selects profile {names(unused)} of the engine."
        remedy = f"Write {group_text(every)}"
        yield completion.source.finding(
            "triton-profile-unused", ("instance_group",), message, remedy
        )
    yield from _graphs(completion, inputs)


def _merged(spans: Iterable[tuple[int, int]]) -> _Spans:
    merged: _Spans = []
    for low, high in sorted(ends for ends in spans if ends[0] <= ends[1]):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return merged


def _text(spans: _Spans) -> str:
    return ", ".join(span(*ends) for ends in spans) or "none"


def _batches(
    completion: Completion, binding: Binding, tensor: TensorContract, profile: int
) -> _Spans:
    """Return the batch sizes that the input allows, unless its size does not follow from them."""
    low, _, high = first_sizes(tensor, [profile])
    if binding.entry.allow_ragged_batch or binding.kind == "BATCH_MAX_ELEMENT_COUNT_AS_SHAPE":
        return []
    if binding.kind == "BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO":
        return [(low - 1, high - 1)]
    if binding.kind == "BATCH_ITEM_SHAPE_FLATTEN":
        batch = completion.config.batch_input[int(binding.place[1])]
        rank = max(source_rank(completion, batch), 1)
        return [(-(-low // rank), high // rank)]
    return [(low, high)]


def _batch_gaps(completion: Completion, inputs: Pairs) -> Finding | None:
    """A request goes to any active instance, so each group has to take every batch size."""
    most = completion.max_batch
    for index, group in enumerate(completion.groups):
        if any(written.passive for written in completion.written.instance_group[index : index + 1]):
            continue
        limits = [
            [(1, most), *(ends for pair in inputs for ends in _batches(completion, *pair, profile))]
            for profile in group
        ]
        taken = _merged((max(s[0] for s in spans), min(s[1] for s in spans)) for spans in limits)
        if taken == [(1, most)]:
            continue
        remedy = f"Rebuild with profiles for batches of {span(1, most)}, or write {_UNBATCHED}."
        if len(taken) == 1 and taken[0][0] == 1:
            remedy = f"Write max_batch_size: {taken[0][1]}"
        elif len(group) < completion.engine.profile_count:
            remedy = f"Select profiles for batches of {span(1, most)} in each instance group."
        who = f"instance group {index}" if len(completion.groups) > 1 else "the engine"
        return completion.source.finding(
            "triton-requests-fail",
            ("max_batch_size",) if len(completion.groups) == 1 else ("instance_group", index),
            f"{_batching(completion)}, and with profile {names(map(str, group))} {who} takes only "
            f"batches of {_text(taken)}.",
            remedy,
            next((t.name for b, t in inputs if b.follows_batch), None),
        )
    return None


def _batching(completion: Completion) -> str:
    if not completion.inferred:
        return f"max_batch_size is {completion.max_batch}"
    merging = "" if completion.config.dynamic_batching is None else " and turns dynamic batching on"
    return f"auto-complete sets max_batch_size to {completion.max_batch}{merging}"


def _unbatched_output(completion: Completion, pairs: Pairs) -> Finding | None:
    """Triton splits each output among the requests along its first axis, whatever that is."""
    batched = [(b, t) for b, t in pairs if b.follows_batch and not is_scattered(completion, b)]
    batches = [first_sizes(t, completion.profiles) for b, t in batched if b.mode == "INPUT"]
    firsts = [dict.fromkeys(sizes) for sizes in zip(*batches, strict=True)]
    for binding, tensor in batched if batches else ():
        if binding.mode == "INPUT" or tensor.shape_tensor or UNKNOWN in tensor.observed_shape[:1]:
            continue
        # The inputs' first sizes can differ at a point, and the output may follow any of them.
        for size, given in zip(first_sizes(tensor, completion.profiles), firsts, strict=True):
            if size not in given:
                has = "a size that the data decides" if size == DYNAMIC else f"size {size}"
                return completion.source.finding(
                    "triton-requests-fail",
                    binding.place,
                    f"{_batching(completion)}, but the first axis of {binding} is not a batch: "
                    f"it has {has} for a batch of {next(iter(given))}.",
                    f"Write {_UNBATCHED}.",
                    tensor.name,
                )
    return None


def _axes(completion: Completion, binding: Binding, tensor: TensorContract) -> dict[int, _Spans]:
    """Return what the profiles take on each axis that the config leaves to the client."""
    if tensor.shape_tensor or binding.role not in ("input", "state"):
        return {}
    ranges = [tensor.range(profile) for profile in completion.profiles]
    return {
        axis: _merged((allowed.min[axis], allowed.max[axis]) for allowed in ranges)
        for axis, size in enumerate(full_shape(completion, binding))
        if size == DYNAMIC and (axis or not completion.batching or not binding.follows_batch)
    }


def _is_range(spans: _Spans) -> bool:
    return len(spans) == 1 and spans[0][0] < spans[0][1]


def _open_axes(completion: Completion, inputs: Pairs) -> Iterator[Finding]:
    bounded = [
        (binding, axis, spans)
        for binding, tensor in inputs
        for axis, spans in _axes(completion, binding, tensor).items()
        if _is_range(spans)
    ]
    if not bounded:
        return
    rows = [
        f"  {binding}, {'elements in all' if binding.entry.allow_ragged_batch else f'axis {axis}'}"
        f": {_text(spans)}"
        for binding, axis, spans in bounded
    ]
    if len(completion.profiles) > 1:
        rows.append("A request has to fit one profile on all its axes at once.")
    message = "\n".join(("the dims allow any size, and requests fail outside of these:", *rows))
    yield completion.source.finding("triton-axis-bounded", (*bounded[0][0].place, "dims"), message)


def _input(
    completion: Completion, binding: Binding, tensor: TensorContract
) -> Iterator[tuple[str, str, str]]:
    axes = _axes(completion, binding, tensor)
    gapped = {axis: spans for axis, spans in axes.items() if len(spans) > 1}
    fixed = {a: s for a, s in axes.items() if a not in gapped and not _is_range(s) and s[0][0]}
    if chosen := gapped or fixed:
        takes = " and ".join(f"{_text(spans)} on axis {axis}" for axis, spans in chosen.items())
        remedy = (
            "Rebuild with profiles that leave no gap. If no client sends such a size, waive this."
        )
        if not gapped and (ideal := completion.ideal(tensor)):
            remedy = f"Write {' '.join(shape_fields(ideal))}"
        yield "dims", f"allows any size where the engine takes only {takes}", remedy
    if binding.role == "input" and (vector := VECTORS.get(tensor.format_in(0))):
        problems = []
        axis, width = max(len(tensor.shape) + vector[0], 0), vector[1]
        size = full_shape(completion, binding)[axis]
        if any(high // width * width >= low for low, high in axes.get(axis, [(size, size)])):
            problems.append(f"wants a whole vector of padding if axis {axis} divides by {width}")
        if completion.max_batch > 1 and completion.config.dynamic_batching is not None:
            problems.append("fails requests that the dynamic batcher has merged")
        if problems:
            problem = f"has the format {tensor.format_in(0)}, for which Triton's check of its size "
            yield "name", problem + ", and ".join(problems), "Rebuild with a linear format for it."


def _graphs(completion: Completion, inputs: Pairs) -> Iterator[Finding]:
    rule = "consumer-setting-misleading"
    shape_tensor = next((t for t in completion.engine.tensors if t.shape_tensor), None)
    if completion.config.cuda.graphs and shape_tensor:
        message = f"no CUDA graph is captured, since {described(shape_tensor)} is a shape tensor."
        place = ("optimization", "cuda", "graphs")
        yield completion.source.finding(rule, place, message, "Write graphs: false")
        return
    for at, spec in graph_specs(completion.config):
        for binding, tensor in inputs if spec.input else ():
            batch = (spec.batch_size,) * (completion.batching and binding.follows_batch)
            given = spec.input.get(tensor.name)
            if given is None or not any(
                tensor.range(profile).contains(batch + given.dim) for profile in completion.profiles
            ):
                sizes = array(tensor.range(completion.profiles[0]).opt[len(batch) :])
                yield completion.source.finding(
                    rule,
                    at,
                    f"this graph is not captured: it has no shape for {quote(tensor.name)} that a "
                    "selected profile takes.",
                    f"Write input {{ key: {string(tensor.name)} value {{ dim: {sizes} }} }}",
                    tensor.name,
                )
