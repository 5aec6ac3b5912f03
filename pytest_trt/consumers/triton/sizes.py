"""The sizes that one engine of an ensemble gives another. With -1 in `dims`, Triton lets any by."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from pytest_trt.consumers.triton.config import Entry
from pytest_trt.consumers.triton.wiring import End
from pytest_trt.facts.events import NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.pipelines import PipelineLink
from pytest_trt.facts.snapshot import DYNAMIC, POINTS, Range
from pytest_trt.rules.contract.links import Handover, Stage


@dataclass(frozen=True)
class EngineEnd:
    """A tensor's end at a step whose engine is known. `max_batch` is that model's."""

    end: End
    entry: Entry
    stage: Stage
    max_batch: int

    @property
    def is_plain(self) -> bool:
        """Whether the engine has the tensor in the shape in which the ensemble hands it on."""
        entry, tensor = self.entry, self.stage.tensors.get(self.end.name)
        if not tensor or tensor.shape_tensor or entry.reshape or entry.allow_ragged_batch:
            return False
        return bool(entry.dims) and len(entry.dims) + (self.max_batch > 0) == len(tensor.shape)


def judge_sizes(
    writer: EngineEnd, reader: EngineEnd, max_batch: int
) -> Iterator[Finding | NotVerified]:
    """`max_batch` is the ensemble's. A size that the writer's config fixes is judged elsewhere."""
    link = PipelineLink(writer.end.model, writer.end.name, reader.end.model, reader.end.name)
    axes = enumerate(writer.entry.dims, start=writer.max_batch > 0)
    fixed, producer = [(link, index) for index, size in axes if size != DYNAMIC], writer.stage
    if max_batch > 0:
        limits = (max_batch, writer.max_batch, reader.max_batch)
        producer = _at_batch(producer, link.output, min(limit for limit in limits if limit > 0))
    events = Handover(producer, reader.stage, [link]).judge(fixed)
    return (event for event in events if isinstance(event, Finding | NotVerified))


def _at_batch(stage: Stage, output: str, limit: int) -> Stage:
    """Return a step at its largest batch up to `limit`. Other rules judge the smaller ones."""

    def at_limit(allowed: Range) -> Range:
        batch = min(allowed.max[0], limit)
        return Range(*((batch, *allowed.at(point)[1:]) for point in POINTS))

    tensor = stage.tensors[output]
    if not tensor.profiles:
        return stage
    limited = replace(tensor, profiles=tuple(map(at_limit, tensor.profiles)))
    tensors = (*stage.contract.inputs.values(), limited)
    profiles = [p for p in stage.profiles if tensor.range(p).min[0] <= limit]
    return Stage(stage.name, replace(stage.contract, tensors=tensors), profiles or stage.profiles)
