"""The files beside the plans that a config names: labels, warm-up data and initial states."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator

from pytest_trt.consumers.source import Place
from pytest_trt.consumers.triton.config import Agents, Config, InitialState, WarmupInput
from pytest_trt.consumers.triton.repository import ModelFolder
from pytest_trt.consumers.triton.scheduling import BATCH_STRATEGY
from pytest_trt.consumers.triton.warmup import warmup_samples
from pytest_trt.facts.events import NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import count, quote


def judge_data_files(
    layout: ModelFolder, *, deployed: bool, in_repository: bool = True
) -> Iterator[Finding | NotVerified]:
    """Unless the plans are `deployed`, a missing file may still come with them."""
    source = layout.document.source
    for place, name, least in _named(layout.document.config):
        path, shown = f"{layout.folder}/{name}", quote(f"{layout.folder.name}/{name}")
        if not os.path.isfile(path):  # noqa: PTH113  (it never raises)
            if deployed or in_repository:
                rule = "triton-layout-invalid" if deployed else "consumer-file-unverified"
                message = f"Triton reads {shown}, which is not there."
                remedy = "Put the file there, or correct its name."
                yield source.finding(rule, place, message, remedy)
            else:
                yield NotVerified(f"whether {shown} is there where the config is deployed")
        elif (size := os.path.getsize(path)) < least:  # noqa: PTH202
            message = f"{shown} has {count(size, 'byte')}, and its type and dims need {least:,}."
            remedy = "Save the raw elements of the whole tensor in it."
            yield source.finding("triton-layout-invalid", place, message, remedy)


def server_files(layout: ModelFolder) -> Iterator[NotVerified]:
    """Yield the libraries that a config names, and that only the server's machine can show."""
    config, label = layout.document.config, layout.document.source.label
    agents = (config.model_repository_agents or Agents()).agents
    needs = [f"repository agent {quote(agent.name)}" for agent in agents]
    if config.runtime not in ("", f"libtriton_{config.backend or 'tensorrt'}.so"):
        needs.append(f"runtime {quote(config.runtime)}")
    if BATCH_STRATEGY in config.parameters:
        needs.append(f"batching library {quote(config.parameter(BATCH_STRATEGY))}")
    for need in needs:
        yield NotVerified(f"whether the server has the {need}, which {label} names")


def _named(config: Config) -> Iterator[tuple[Place, str, int]]:
    """Yield where each file is named, its path in the model's folder, and its least size."""
    for index, entry in enumerate(config.output):
        if entry.label_filename:
            yield ("output", index, "label_filename"), entry.label_filename, 0
    for place, sample in warmup_samples(config):
        for name, given in sorted(sample.inputs.items()):
            if given.input_data_file is not None:
                yield (*place, "inputs", name), f"warmup/{given.input_data_file}", _size(given)
    for index, state in enumerate(config.sequence.state):
        for initial in state.initial_state:
            if initial.data_file is not None:
                place = ("sequence_batching", "state", index, "initial_state", "data_file")
                yield place, f"initial_state/{initial.data_file}", _size(initial)


def _size(tensor: WarmupInput | InitialState) -> int:
    """Return the tensor's bytes. Strings have no fixed size."""
    bits = re.search(r"\d+", tensor.data_type)
    each = int(bits[0]) // 8 if bits else int(tensor.data_type == "TYPE_BOOL")
    return each * math.prod(tensor.dims) if tensor.dims else 0
