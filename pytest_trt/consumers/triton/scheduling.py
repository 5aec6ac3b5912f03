"""What Triton's core refuses in the schedulers and batch tensors of any backend's model."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_trt.consumers.source import MAX_HINTS, Place, span
from pytest_trt.consumers.triton.config import BatchInput, BatchOutput, Config, Faults, State
from pytest_trt.consumers.triton.entries import array, string
from pytest_trt.facts.snapshot import DYNAMIC
from pytest_trt.facts.text import nearest, quote

BATCH_STRATEGY = "TRITON_BATCH_STRATEGY_PATH"


def scheduling_faults(config: Config) -> Faults:
    checks = (_batch_sizes, _priorities, _sequences, _cache, _batch_tensors, _controls, _states)
    for check in checks:
        yield from check(config)


def _batch_sizes(config: Config) -> Faults:
    most = config.max_batch_size
    if most < 0:
        yield ("max_batch_size",), f"max_batch_size is {most}.", "Write max_batch_size: 0"
        return
    for place, batcher in (
        (("dynamic_batching",), config.dynamic_batching),
        (("sequence_batching", "oldest"), config.sequence.oldest),
    ):
        sizes = batcher.preferred_batch_size if batcher else ()
        kept = [size for size in sizes if 1 <= size <= most]
        if len(kept) < len(sizes):
            early = "" if most else " Triton checks this before it auto-completes."
            yield (
                (*place, "preferred_batch_size"),
                f"preferred_batch_size is {array(sizes)}, and max_batch_size is {most}.{early}",
                f"Write preferred_batch_size: {array(kept or [most])}"
                if most
                else f"Write max_batch_size: {max(*sizes, 1)}, or take preferred_batch_size out.",
            )


def _priorities(config: Config) -> Faults:
    if (batcher := config.dynamic_batching) is None:
        return
    place, levels = ("dynamic_batching",), batcher.priority_levels
    policies = {
        (*place, "priority_queue_policy"): batcher.priority_queue_policy.values(),
        (*place, "default_queue_policy"): [batcher.default_queue_policy],
    }
    if levels and not 1 <= batcher.default_priority_level <= levels:
        yield (
            (*place, "default_priority_level"),
            f"default_priority_level is {batcher.default_priority_level}, "
            f"and the levels are {span(1, levels)}.",
            f"Write default_priority_level: {levels}",
        )
    for level in sorted(batcher.priority_queue_policy) if levels else ():
        if not 1 <= level <= levels:
            problem = f"a queue policy is for level {level}, and the levels are {span(1, levels)}."
            yield (*place, "priority_queue_policy"), problem, "Correct its key, or take it out."
    if not batcher.preserve_ordering:
        return
    remedy = "Write preserve_ordering: false"
    if levels > 1:
        problem = f"preserve_ordering allows one priority level, and there are {levels}."
        yield (*place, "preserve_ordering"), problem, remedy
    for at, given in policies.items():
        if any(p.default_timeout_microseconds and p.timeout_action == "DELAY" for p in given):
            yield at, "preserve_ordering does not allow the timeout_action DELAY.", remedy


def _sequences(config: Config) -> Faults:
    share = config.sequence.direct.minimum_slot_utilization
    if share < 0 or share > 1:
        place = ("sequence_batching", "direct", "minimum_slot_utilization")
        yield place, f"minimum_slot_utilization is {share}.", "Write a share from 0 to 1."
    if config.sequence_batching and BATCH_STRATEGY in config.parameters:
        problem = f"a model with sequence_batching cannot have {BATCH_STRATEGY}."
        yield ("parameters", BATCH_STRATEGY), problem, "Take that parameter out."


def _cache(config: Config) -> Faults:
    for used, what in (
        (config.sequence_batching, "a model with sequence_batching"),
        (config.model_transaction_policy.decoupled, "a decoupled model"),
    ):
        if used and config.response_cache.enable:
            yield ("response_cache",), f"{what} cannot use the response cache.", "Take it out."


def _batch_tensors(config: Config) -> Faults:
    places: list[tuple[Place, BatchInput | BatchOutput]] = [
        *((("batch_input", i), entry) for i, entry in enumerate(config.batch_input)),
        *((("batch_output", i), entry) for i, entry in enumerate(config.batch_output)),
    ]
    for place, entry in places:
        if len(entry.source_input) != 1:
            example = (*entry.source_input, *(given.name for given in config.input), "NAME")[0]
            problem = f"a {place[0]} needs one source_input, and has {len(entry.source_input)}."
            yield (*place, "source_input"), problem, f"Write source_input: {string(example)}"
        once = dict.fromkeys(entry.target_name)
        if isinstance(entry, BatchOutput) and len(once) < len(entry.target_name):
            remedy = f"Write target_name: {array(map(string, once))}"
            yield (*place, "target_name"), "a batch_output names a target twice.", remedy


def batch_name_faults(config: Config) -> Iterator[tuple[Place, str, str, str]]:
    """Yield each fault with its tensor. `config` has to be complete."""
    inputs, outputs = (
        dict.fromkeys(e.name for e in side) for side in (config.input, config.output)
    )
    references = [
        *((("batch_input", i), e.source_input, inputs) for i, e in enumerate(config.batch_input)),
        *((("batch_output", i), e.source_input, inputs) for i, e in enumerate(config.batch_output)),
        *((("batch_output", i), e.target_name, outputs) for i, e in enumerate(config.batch_output)),
    ]
    found = 0
    for entry, given, known in references:
        key, side = ("source_input", "input") if known is inputs else ("target_name", "output")
        for name in (name for name in given if name not in known):
            problem = f"{key} {quote(name)} is not an {side} of the config."
            found += 1
            remedy = nearest(name, known) if found <= MAX_HINTS else "Correct the name."
            yield (*entry, key), problem, remedy, name


def _controls(config: Config) -> Faults:
    kinds, seen = set(), set()
    for index, given in enumerate(config.sequence.control_input):
        place = ("sequence_batching", "control_input", index)
        if not given.name or given.name in seen:
            problem = f"is the second called {quote(given.name)}" if given.name else "has no name"
            yield place, f"this control_input {problem}.", "Give each one its tensor's name."
        seen.add(given.name)
        for control in given.control:
            what = f"{control.kind} on {quote(given.name)}"
            if control.kind in kinds:
                yield place, f"{what} is the second control of its kind.", "Keep one of them."
            elif control.is_id and control.values:
                remedy = "Write data_type: TYPE_INT64, or the engine's type, in their place."
                yield place, f"{what} cannot have values for false and true.", remedy
            elif not control.is_id and [len(pair) for pair in control.values.values()] != [2]:
                remedy = "Write one of int32_false_true, fp32_false_true and bool_false_true, "
                remedy += "such as int32_false_true: [ 0, 1 ]"
                yield place, f"{what} needs exactly one pair of values.", remedy
            kinds.add(control.kind)


def _states(config: Config) -> Faults:
    seen = set()
    for index, state in enumerate(config.sequence.state):
        if state.initial_state and state.input_name in seen:
            problem = f"the state {quote(state.input_name)} is given more than once."
            yield ("sequence_batching", "state", index), problem, "Keep one."
        elif state.initial_state:
            seen.add(state.input_name)
        if fault := _initial_state(state):
            sizes = array(max(size, 1) for size in state.dims)
            yield (
                ("sequence_batching", "state", index, "initial_state"),
                f"the initial_state of {quote(state.input_name)} {fault}.",
                f'Write initial_state {{ name: "zeros" data_type: {state.data_type} '
                f"dims: {sizes} zero_data: true }}",
            )


def _initial_state(state: State) -> str | None:
    if len(state.initial_state) != 1:
        return "is given more than once" if state.initial_state else None
    initial = state.initial_state[0]
    if initial.data_type != state.data_type:
        return f"is {initial.data_type}, and the state is {state.data_type}"
    if len(initial.dims) != len(state.dims) or any(
        size == DYNAMIC or wanted not in (size, DYNAMIC)
        for size, wanted in zip(initial.dims, state.dims, strict=True)
    ):
        return f"has dims {array(initial.dims)}, and needs fixed ones within {array(state.dims)}"
    if not initial.name or (initial.zero_data is None and initial.data_file is None):
        return "needs a name, and zero_data or a data_file"
    return None
