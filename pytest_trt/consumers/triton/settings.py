"""What Triton refuses in a config before it looks at the engine."""

from __future__ import annotations

import re
from collections.abc import Iterator
from operator import le

from pytest_trt.consumers.source import Place
from pytest_trt.consumers.triton.config import (
    BatchInput,
    BatchOutput,
    Config,
    Document,
    GraphSpec,
    State,
)
from pytest_trt.consumers.triton.entries import array, string
from pytest_trt.consumers.triton.names import PLAN
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import DYNAMIC
from pytest_trt.facts.text import names, nearest, quote

# Where, what is wrong, and the remedy.
_Faults = Iterator[tuple[Place, str, str]]
_PLATFORM = 'Write platform: "tensorrt_plan"'


def judge_settings(document: Document) -> list[Finding]:
    config = document.config
    checks = (_backend, _instances, _batch_sizes, _batch_tensors, _controls, _states, _graphs)
    return [
        document.source.finding("triton-setting-refused", *fault)
        for check in (checks[:1] if config.is_for_another_backend else checks)
        for fault in check(config)
    ]


def _backend(config: Config) -> _Faults:
    if config.platform == "ensemble":
        models = names(dict.fromkeys(step.model_name for step in config.ensemble_scheduling.step))
        remedy = f"Name the config of a model that it runs, which checks that step too: {models}."
        yield ("platform",), "this is an ensemble, which has no engine of its own.", remedy
        return
    for key, given, right in (
        ("backend", config.backend, "tensorrt"),
        ("platform", config.platform, "tensorrt_plan"),
    ):
        if given not in ("", right):
            problem = f"{key} is {quote(given)}, which does not select Triton's TensorRT backend."
            yield (key,), problem, f'Write {key}: "{right}"'
            return
    if not (config.backend or config.platform) and config.default_model_filename not in ("", PLAN):
        problem = f"with neither platform nor backend, only a file called {PLAN} selects TensorRT."
        yield ("default_model_filename",), problem, _PLATFORM


def _instances(config: Config) -> _Faults:
    key = "execution_context_allocation_strategy"
    if key in config.parameters and config.parameter(key) not in ("STATIC", "ON_PROFILE_CHANGE"):
        remedy = 'Write string_value: "STATIC" or string_value: "ON_PROFILE_CHANGE"'
        yield ("parameters", key), f"{key} is {quote(config.parameter(key))}.", remedy
    multi_device = config.enables("enable_multi_device")
    if multi_device:
        ids = [part.strip() for part in config.parameter("multi_device_gpus").split(",")]
        if sum(map(bool, ids)) < 2 or not all(re.match(r"\+?\d|$", part) for part in ids):
            yield (
                ("parameters", "enable_multi_device"),
                "enable_multi_device needs at least two GPU ids in multi_device_gpus.",
                'Write parameters { key: "multi_device_gpus" value { string_value: "0,1" } }',
            )
        if not config.instance_group or any(
            group.kind != "KIND_MODEL" or group.gpus for group in config.instance_group
        ):
            problem = "enable_multi_device needs instances of KIND_MODEL that list no gpus."
            yield ("instance_group",), problem, "Write instance_group [ { kind: KIND_MODEL } ]"
        return
    for index, group in enumerate(config.instance_group):
        if group.kind not in ("KIND_AUTO", "KIND_GPU"):
            problem = f"the instances are {group.kind}, and TensorRT runs only on a GPU."
            yield ("instance_group", index, "kind"), problem, "Write kind: KIND_GPU"


def _batch_sizes(config: Config) -> _Faults:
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


def _batch_tensors(config: Config) -> _Faults:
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


def _controls(config: Config) -> _Faults:
    kinds = set()
    for index, given in enumerate(config.sequence.control_input):
        for control in given.control:
            place = ("sequence_batching", "control_input", index)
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


def _states(config: Config) -> _Faults:
    for index, state in enumerate(config.sequence.state):
        if problem := _initial_state(state):
            sizes = array(max(size, 1) for size in state.dims)
            yield (
                ("sequence_batching", "state", index, "initial_state"),
                f"the initial_state of {quote(state.input_name)} {problem}.",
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


def _graphs(config: Config) -> _Faults:
    for place, spec in graph_specs(config):
        lower = spec.graph_lower_bound or spec
        if lower.batch_size > spec.batch_size:
            problem = f"the lower bound's batch_size is above the graph's {spec.batch_size}."
            remedy = f"Write batch_size: {spec.batch_size}"
            yield (*place, "graph_lower_bound", "batch_size"), problem, remedy
        for name, shape in sorted(spec.input.items()):
            least = lower.input[name].dim if name in lower.input else None
            sizes = array(max(size, 1) for size in shape.dim)
            remedy = f"Write input {{ key: {string(name)} value {{ dim: {sizes} }} }}"
            if min(shape.dim, default=0) < 0:
                yield (*place, "input", name), "a graph's sizes cannot be negative.", remedy
            elif (
                least is None
                or len(least) != len(shape.dim)
                or not all(map(le, least, shape.dim))
                or min(least, default=0) < 0
            ):
                problem = f"the lower bound needs sizes up to {sizes} for {quote(name)}."
                yield (*place, "graph_lower_bound"), problem, remedy


def graph_specs(config: Config) -> Iterator[tuple[Place, GraphSpec]]:
    """Triton reads them only if graphs are on."""
    cuda = config.optimization.cuda
    for index, spec in enumerate(cuda.graph_spec if cuda.graphs else ()):
        yield ("optimization", "cuda", "graph_spec", index), spec


def judge_completed(document: Document, config: Config) -> Iterator[Finding]:
    """Judge the settings that refer to what auto-complete fills in. `config` is the result."""
    most = config.max_batch_size
    for place, spec in graph_specs(config):
        for size in {spec.batch_size, (spec.graph_lower_bound or spec).batch_size}:
            if not min(most, 1) <= size <= most:
                yield document.source.finding(
                    "triton-setting-refused",
                    (*place, "batch_size"),
                    f"a graph has batch_size {size}, and max_batch_size is {most}.",
                    f"Write batch_size: {min(max(size, 1), most)}",
                )
                break
    inputs, outputs = ([entry.name for entry in side] for side in (config.input, config.output))
    references = [
        *((("batch_input", i), e.source_input, inputs) for i, e in enumerate(config.batch_input)),
        *((("batch_output", i), e.source_input, inputs) for i, e in enumerate(config.batch_output)),
        *((("batch_output", i), e.target_name, outputs) for i, e in enumerate(config.batch_output)),
    ]
    for entry, given, known in references:
        key, side = ("source_input", "input") if known is inputs else ("target_name", "output")
        for name in (name for name in given if name not in known):
            problem = f"{key} {quote(name)} is not an {side} of the config."
            yield document.source.finding(
                "triton-setting-refused", (*entry, key), problem, nearest(name, known), name
            )
