"""Triton as the consumer of one model: its config and, in a repository, what lies around it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pytest_trt.consumers.source import unknown_fields
from pytest_trt.consumers.triton.config import Document
from pytest_trt.consumers.triton.data_files import judge_data_files, server_files
from pytest_trt.consumers.triton.judge import judge_engine, loads
from pytest_trt.consumers.triton.labels import judge_labels
from pytest_trt.consumers.triton.names import FILE
from pytest_trt.consumers.triton.neighbours import Neighbours
from pytest_trt.consumers.triton.parse import read
from pytest_trt.consumers.triton.pipelines import Pipelines
from pytest_trt.consumers.triton.repository import ModelFolder, plans, version_folders
from pytest_trt.consumers.triton.settings import judge_settings
from pytest_trt.facts.events import NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import names, quote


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
    # Of another model's folder: its contract, and whether it has a check of its own in this run.
    engine_in: Callable[[Path], Snapshot | None] = lambda folder: None
    is_checked: Callable[[Path], bool] = lambda folder: False

    name = "Triton"

    @cached_property
    def _own(self) -> ModelFolder:
        folder, label = Path(os.path.abspath(self.path)).parent, self.label(self.path)
        if self.holds_engine:
            return ModelFolder.read(folder, label)
        return ModelFolder(folder, read(self.path, label))

    @cached_property
    def _neighbours(self) -> Neighbours:
        def label(name: str) -> str:
            return self.label(Path(os.path.normpath(self.path.parent / ".." / name / FILE)))

        return Neighbours(self._own.folder.parent, label)

    @cached_property
    def layout(self) -> ModelFolder | None:
        """The model's folder, if the config stands in a repository."""
        own = self._own
        in_repository = self.holds_engine or (
            self.path.name == FILE
            and (
                version_folders(own.folder)
                or own.has_misnamed_versions
                or self._neighbours.ensembles  # A fresh checkout may have no version folders.
            )
        )
        return own if in_repository else None

    @property
    def document(self) -> Document:
        return self._own.document

    def judge_alone(self) -> Iterator[Finding | NotVerified]:
        """Judge what needs no engine."""
        yield from (*self.document.notes, *judge_settings(self.document))
        if self.document.config.is_for_another_backend:
            return
        layout = self.layout
        # Repositories are often committed without their plans, which come at deployment.
        deployed = layout is not None and (self.holds_engine or bool(plans(layout.folder)))
        if layout:
            yield from layout.judge_name()
        elif self.path.name == FILE and any(self._own.judge_name()):
            yield NotVerified(
                f"whether {self.document.source.label} is deployed in a folder called "
                f"{quote(self.document.config.name)}, as its name requires"
            )
        if layout and deployed:
            gpu = self.gpu() if layout.depends_on_gpu else None
            yield from layout.judge_files(gpu, auto_complete=self.auto_complete)
        elif self.document.config.version_policy.is_empty or (
            layout and layout.has_misnamed_versions
        ):
            yield from self._own.judge_versions(auto_complete=self.auto_complete)
        yield from judge_data_files(self._own, deployed=deployed, in_repository=bool(layout))
        yield from server_files(self._own)

    def judge(self, engine: Snapshot) -> Iterator[Finding | NotVerified]:
        if not self.auto_complete and not self.path.exists():  # Which `judge_alone` reports.
            return
        findings = judge_engine(self.document, engine, auto_complete=self.auto_complete)
        yield from findings
        yield from map(NotVerified, unknown_fields(engine))
        if self.document.config.is_for_another_backend:
            return
        yield from judge_labels(self._own, engine)
        if not loads(findings):
            if self.layout and (users := self._neighbours.users_of(self._own.folder.name)):
                yield NotVerified(f"{names(users)}, since an ensemble needs this model to load")
            return
        if self.layout:
            yield from Pipelines(
                self.layout,
                engine,
                self._neighbours,
                self.auto_complete,
                self.engine_in,
                self.is_checked,
            ).events()
        elif self.path.name == FILE:
            yield from self._neighbours.unreadable(self._own.folder.name)
