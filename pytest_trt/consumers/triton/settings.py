"""What Triton refuses in a config before it looks at the engine."""

from __future__ import annotations

import re
from collections.abc import Iterator
from operator import le

from pytest_trt.consumers.source import Place
from pytest_trt.consumers.triton.config import Config, Document, Faults, GraphSpec
from pytest_trt.consumers.triton.crashes import crash_faults
from pytest_trt.consumers.triton.entries import array, string
from pytest_trt.consumers.triton.names import PLAN
from pytest_trt.consumers.triton.scheduling import batch_name_faults, scheduling_faults
from pytest_trt.consumers.triton.warmup import warmup_faults, warmup_samples
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import names, quote

_PLATFORM = 'Write platform: "tensorrt_plan"'


def judge_settings(document: Document) -> list[Finding]:
    config = document.config
    checks = (_backend, _instances, _optional, scheduling_faults, crash_faults, _graphs)
    return [
        document.source.finding("triton-setting-refused", *fault)
        for check in (checks[:1] if config.is_for_another_backend else checks)
        for fault in check(config)
    ]


def _backend(config: Config) -> Faults:
    if config.platform == "ensemble":
        models = names(dict.fromkeys(step.model_name for step in config.steps))
        remedy = f"Name the config of a model that it runs, which checks that step too: {models}."
        yield ("platform",), "this is an ensemble, which has no engine of its own.", remedy
        return
    if config.ensemble_scheduling:
        problem = "only a model whose platform is ensemble can have ensemble_scheduling."
        yield ("ensemble_scheduling",), problem, "Take it out."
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


def _instances(config: Config) -> Faults:
    key = "execution_context_allocation_strategy"
    if key in config.parameters and config.parameter(key) not in ("STATIC", "ON_PROFILE_CHANGE"):
        remedy = 'Write string_value: "STATIC" or string_value: "ON_PROFILE_CHANGE"'
        yield ("parameters", key), f"{key} is {quote(config.parameter(key))}.", remedy
    if config.instance_group and all(group.passive for group in config.instance_group):
        problem = "every instance is passive. Triton loads the model, and cannot answer a request."
        yield ("instance_group", 0, "passive"), problem, "Write passive: false"
    for index, group in enumerate(config.instance_group):
        if len(group.secondary_devices) > 1:
            place = ("instance_group", index, "secondary_devices")
            yield place, "an instance can have only one secondary device.", "Keep one."
    if config.enables("enable_multi_device"):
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
        elif min(group.gpus, default=0) < 0:
            problem = f"gpus is {array(group.gpus)}, and no GPU has a negative id."
            yield ("instance_group", index, "gpus"), problem, "Take gpus out, to use every GPU."


def _optional(config: Config) -> Faults:
    for index, entry in enumerate(config.input):
        if entry.optional:
            problem = f"input {quote(entry.name)} is optional, which the TensorRT backend refuses."
            yield ("input", index, "optional"), problem, "Write optional: false"


def _graphs(config: Config) -> Faults:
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
    cuda = config.cuda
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
    for named in batch_name_faults(config):
        yield document.source.finding("triton-setting-refused", *named)
    for fault in (*warmup_faults(config), *_warmup_batches(config)):
        yield document.source.finding("triton-setting-refused", *fault)


def _warmup_batches(config: Config) -> Faults:
    """The core hands a sample to the backend as one batch, and adds no control or state to it."""
    most = max(config.max_batch_size, 1)
    needed = [given.name for given in config.sequence.control_input if given.control]
    needed += (state.input_name for state in config.sequence.state)
    for place, sample in warmup_samples(config):
        what = f"the warm-up sample {quote(sample.name)}"
        if sample.batch_size > most:
            problem = (
                f"{what} has batch_size {sample.batch_size}, "
                f"and max_batch_size is {config.max_batch_size}."
            )
            yield (*place, "batch_size"), problem, f"Write batch_size: {most}"
        if lacking := [name for name in needed if name not in sample.inputs]:
            problem = f"{what} lacks {names(lacking)}. No scheduler supplies inputs in a warm-up."
            yield place, problem, "Add the controls and states to its inputs."
