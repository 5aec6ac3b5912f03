"""DeepStream as the consumer of one model: its nvinfer config, and the files that it names."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pytest_trt.consumers.deepstream import origin
from pytest_trt.consumers.deepstream.building import NvinferBuild
from pytest_trt.consumers.deepstream.config import NvinferConfig
from pytest_trt.consumers.deepstream.ignored import judge_ignored
from pytest_trt.consumers.deepstream.judge import judge_engine
from pytest_trt.consumers.deepstream.labels import judge_labels
from pytest_trt.consumers.deepstream.parse import read
from pytest_trt.consumers.source import unknown_fields
from pytest_trt.facts.events import NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import quote
from pytest_trt.files.onnx_graph import Graph

_KEY = "model-engine-file"
_RULE = "deepstream-engine-differs"


@dataclass(frozen=True)
class DeepStream:
    """`engines` are the model's engine files, where such are checked. The config names one."""

    path: Path
    label: Callable[[Path], str]
    engines: tuple[Path, ...] = ()
    built: NvinferBuild | None = None  # If the model is built as the config says.

    name = "DeepStream"

    @cached_property
    def config(self) -> NvinferConfig:
        return NvinferConfig.from_properties(read(self.path, self.label(self.path)))

    def build(self, graph: Graph | None) -> NvinferBuild | None:
        """Return how nvinfer builds this ONNX model, unless the config gives it none to build."""
        return NvinferBuild.of(self.config, self.folder, graph) if self.config.builds_onnx else None

    def judge_alone(self) -> Iterator[Finding | NotVerified]:
        yield from (*self.config.properties.notes, *judge_ignored(self.config))
        if found := self._judge_path():
            yield found

    def judge(self, engine: Snapshot) -> Iterator[Finding | NotVerified]:
        yield from judge_engine(self.config, engine, built=self.built is not None)
        yield from judge_labels(self.config, self.folder, engine)
        yield from map(NotVerified, unknown_fields(engine))
        if parser := self.config.parser:
            yield NotVerified(f"whether the custom parser {quote(parser)} suits the outputs")
        if "engine-create-func-name" in self.config.sources:
            builder = quote(self.config.properties.text("engine-create-func-name"))
            yield NotVerified(f"any engine that the custom function {builder} builds")

    def judge_origin(
        self, engine: Snapshot, models: Sequence[Path], plans: Iterable[Path] | None = None
    ) -> Iterator[Finding | NotVerified]:
        """Judge whether nvinfer would run this model, with these ONNX files and their engines."""
        config, folder = self.config, self.folder
        found: list[Finding | NotVerified | None] = []
        try:
            if config.onnx and models:
                found.append(origin.judge_onnx_file(config, folder, models))
            elif config.onnx:
                found.append(origin.judge_onnx_tensors(config, folder, engine))
            if config.engine and models and not self.engines:
                found.append(origin.judge_engine_file(config, folder, plans))
        except OSError as error:
            found.append(origin.unreadable(config, error))
        return filter(None, found)

    @property
    def folder(self) -> Path:
        return Path(os.path.realpath(self.path)).parent  # nvinfer follows the config's links.

    def _judge_path(self) -> Finding | NotVerified | None:
        config, folder = self.config, self.folder
        named = folder / config.engine
        right = os.path.relpath(os.path.realpath(self.engines[0]), folder) if self.engines else None
        remedy = config.write(_KEY, right or "PATH")
        if not config.engine:
            if config.sources and not self.engines:
                return None
            message = f"no {_KEY} is set, unless the application sets it."
        elif not self.engines:  # A snapshot, or an ONNX model, which `judge_origin` is for.
            return None
        elif os.path.isfile(named):  # noqa: PTH113  (it is false for a name that is too long)
            try:
                if any(e.exists() and filecmp.cmp(named, e, shallow=False) for e in self.engines):
                    return None
            except OSError as error:
                return origin.unreadable(config, error)
            message = f"{_KEY} is {quote(config.engine)}, which is not the checked engine."
            return config.finding(_RULE, _KEY, message, remedy)
        elif Path(config.engine).is_absolute() and named.name in (e.name for e in self.engines):
            return NotVerified(f"whether {quote(config.engine)} is this engine where it is run")
        else:
            message = f"{_KEY} is {quote(config.engine)}, which is not there."
        return origin.without_engine(config, folder, message, remedy)
