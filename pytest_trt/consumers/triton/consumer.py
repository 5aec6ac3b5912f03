"""Triton as the consumer of one model: its config and, in a repository, what lies around it."""

from __future__ import annotations

import contextlib
import glob
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from pytest_trt.consumers.source import ConfigError, read_text, unknown_fields
from pytest_trt.consumers.triton.config import Config, Document
from pytest_trt.consumers.triton.ensemble import EnsembleCheck
from pytest_trt.consumers.triton.judge import judge_engine
from pytest_trt.consumers.triton.names import FILE
from pytest_trt.consumers.triton.parse import parse, read
from pytest_trt.consumers.triton.repository import ModelFolder, plans, version_folders
from pytest_trt.consumers.triton.served import Served
from pytest_trt.consumers.triton.settings import judge_settings
from pytest_trt.facts.events import NotVerified
from pytest_trt.facts.findings import Finding, has_error
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import quote


def config_file(path: Path) -> Path:
    """Return the config that a user means by a file, or by a model's folder."""
    return path / FILE if os.path.isdir(path) else path  # noqa: PTH112  (it never raises)


@dataclass(frozen=True)
class Triton:
    """`holds_engine` says that the engine is taken from the config's own folder."""

    path: Path
    label: Callable[[Path], str]
    auto_complete: bool = True
    holds_engine: bool = False
    gpu: Callable[[], str | None] = lambda: None
    engine_in: Callable[[Path], Snapshot | None] = lambda folder: None  # Of another model.

    name = "Triton"

    @cached_property
    def layout(self) -> ModelFolder | None:
        """The model's folder, if the config stands in a repository."""
        folder = Path(os.path.abspath(self.path)).parent
        if self.holds_engine:
            return ModelFolder.read(folder, self.label(self.path))
        if self.path.name == FILE and version_folders(folder):
            return ModelFolder(folder, read(self.path, self.label(self.path)))
        return None

    @cached_property
    def document(self) -> Document:
        return self.layout.document if self.layout else read(self.path, self.label(self.path))

    def judge_alone(self) -> Iterator[Finding | NotVerified]:
        """Judge what needs no engine."""
        yield from (*self.document.notes, *judge_settings(self.document))
        if (layout := self.layout) and not self.document.config.is_for_another_backend:
            yield from layout.judge_name()
            # Repositories are often committed without their plans, which come at deployment.
            if self.holds_engine or plans(layout.folder):
                gpu = self.gpu() if layout.depends_on_gpu else None
                yield from layout.judge_files(gpu, auto_complete=self.auto_complete)

    def judge(self, engine: Snapshot) -> Iterator[Finding | NotVerified]:
        if not self.auto_complete and not self.path.exists():  # Which `judge_alone` reports.
            return
        findings = judge_engine(self.document, engine, auto_complete=self.auto_complete)
        yield from findings
        yield from map(NotVerified, unknown_fields(engine))
        layout = self.layout
        if layout is None or has_error(findings) or self.document.config.is_for_another_backend:
            return
        config = Served(self.document, engine, auto_complete=self.auto_complete).config
        configs = cache(lambda name: self._neighbour(layout.folder.parent / name))
        for found in self._ensembles(layout.folder):
            if isinstance(found, ModelFolder):
                check = EnsembleCheck(found, layout, config, configs)
                yield from check.findings()
                yield from map(NotVerified, check.gaps)
            else:
                yield found

    def _beside(self, folder: Path) -> str:
        """Return the label of another model's config, in the manner of this one's."""
        return self.label(Path(os.path.normpath(self.path.parent / ".." / folder.name / FILE)))

    def _ensembles(self, folder: Path) -> Iterator[ModelFolder | Finding | NotVerified]:
        """Yield the ensembles beside a model, and what keeps us from reading one."""
        for name in sorted(glob.glob(f"*/{FILE}", root_dir=folder.parent)):
            path, text = folder.parent / name, None
            label = self._beside(path.parent)
            try:
                text, _ = read_text(path, label, None)
                if "ensemble_scheduling" in text:
                    yield ModelFolder(path.parent, parse(text, label))
            except ConfigError as error:
                if text is None:
                    yield NotVerified(f"whether an ensemble uses {quote(folder.name)}: {error}")
                elif f'"{folder.name}"' in text or f"'{folder.name}'" in text:
                    yield error.finding

    def _neighbour(self, folder: Path) -> Config | None:
        with contextlib.suppress(ConfigError, ValueError):  # The name may be no path at all.
            layout = ModelFolder.read(folder, self._beside(folder))
            engine = self.engine_in(folder) if layout.is_tensorrt else None
            if engine is None:
                return layout.document.config
            return Served(layout.document, engine, auto_complete=self.auto_complete).config
        return None
