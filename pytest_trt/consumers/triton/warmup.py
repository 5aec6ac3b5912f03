"""What Triton's core refuses in `model_warmup`. A sample that fails stops the model's load."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_trt.consumers.source import Place
from pytest_trt.consumers.triton.config import NO_TYPE, Config, Entry, Faults, Warmup, WarmupInput
from pytest_trt.consumers.triton.entries import agree, array, string
from pytest_trt.facts.text import dims, names, quote


def warmup_samples(config: Config) -> Iterator[tuple[Place, Warmup]]:
    """Triton skips a sample whose batch_size is 0."""
    for index, sample in enumerate(config.model_warmup):
        if sample.batch_size:
            yield ("model_warmup", index), sample


def warmup_faults(config: Config) -> Faults:
    """`config` has to be complete."""
    entries = {entry.name: entry for entry in reversed(config.input)}
    for place, sample in warmup_samples(config):
        what = f"the warm-up sample {quote(sample.name)}"
        if lacking := [e for e in config.input if not e.optional and e.name not in sample.inputs]:
            problem = f"{what} lacks input {names(entry.name for entry in lacking)}."
            key, value = string(lacking[0].name), _described(lacking[0])
            yield place, problem, f"Add inputs {{ key: {key} value {{ {value} zero_data: true }} }}"
        for name, given in sorted(sample.inputs.items()):
            if fault := _input(given, entries.get(name)):
                yield (*place, "inputs", name), f"in {what}, {quote(name)} {fault[0]}.", fault[1]


def _described(entry: Entry | WarmupInput) -> str:
    return f"data_type: {entry.data_type} dims: {array(max(size, 1) for size in entry.dims)}"


def _input(given: WarmupInput, entry: Entry | None) -> tuple[str, str] | None:
    """An input that the config does not list may be a control or a state."""
    if (given.zero_data, given.random_data, given.input_data_file) == (None, None, None):
        return "has no data", "Write zero_data: true, random_data: true or an input_data_file."
    remedy = f"Write {_described(entry or given)}"
    if min(given.dims, default=0) < 0:
        return f"has dims {dims(given.dims)}, and needs fixed ones", remedy
    if entry and entry.data_type not in (given.data_type, NO_TYPE):
        return f"is {given.data_type}, and the config's input is {entry.data_type}", remedy
    if entry and entry.dims and not agree(given.dims, entry.dims):
        return f"has dims {dims(given.dims)}, and the config's input {dims(entry.dims)}", remedy
    return None
