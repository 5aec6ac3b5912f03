"""What a model's files tell, with no worker and no GPU."""

from __future__ import annotations

import contextlib
import os
import tempfile
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.facts.captured import FileFacts
from pytest_trt.facts.expectations import Reference
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.manifest import Manifest
from pytest_trt.facts.snapshot import Labels, Snapshot
from pytest_trt.facts.text import quote
from pytest_trt.files import snapshots
from pytest_trt.files.headers import read_header
from pytest_trt.files.labels import embedded_labels, read_labels
from pytest_trt.files.onnx_graph import Graph, read_graph, weight_files
from pytest_trt.rules.contract.labels import judge_label_file
from pytest_trt.rules.failures.file import judge_file, reading_snapshots
from pytest_trt.rules.table import RULES
from pytest_trt.selection.models import Model
from pytest_trt.selection.sources import selector_of
from pytest_trt.session.fact import Fact
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import Project


def stored_snapshot(project: Project, model: str) -> Snapshot | None:
    path = project.snapshot_path(model)
    with reading_snapshots():
        return snapshots.read(path, project.label(path))


class ModelFiles:
    """A fact that cannot be had raises `Blocked`, which ends the check."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.name = model.name
        self.settings = model.settings
        self.project = model.project
        self._resources = contextlib.ExitStack()
        self._header = Fact(self._read_header)
        self._content = Fact(self._unpack)
        self._graph = Fact(self._read_graph)
        self._labels = Fact(self._read_labels)
        self._manifest = Fact(self._read_manifest)

    @property
    def snapshot_path(self) -> Path:
        return self.project.snapshot_path(self.model.snapshot_name)

    def run_command(self) -> object:
        """Have the model's file written, if a command does that. This can change `model`."""

    def header(self) -> FileFacts:
        self.run_command()
        return self._header.get()

    def file(self) -> FileFacts:
        """Return the header of a file that is what it should be."""
        beside = self.model.wrapped and self.model.wrapped.beside
        name = self.project.label(beside) if beside else self.model.id
        if finding := judge_file(name, self.header(), as_onnx=self.model.source == "onnx"):
            raise Blocked(finding)
        return self.header()

    def content(self) -> Path:
        """Return the selected file or, if that is a wrapper, the plan that it holds."""
        self.run_command()
        return self._content.get()

    def graph(self) -> Graph | None:
        """Return the outline of an ONNX model, unless it is damaged."""
        self.file()
        return self._graph.get()

    def labels(self) -> Labels | None:
        """Return the class names: those of the model's `labels` file, or else its own."""
        self.run_command()
        return self._labels.get()

    def snapshot(self) -> Snapshot | None:
        """Return the model's stored snapshot, if it has one."""
        return stored_snapshot(self.project, self.model.snapshot_name)

    def manifest(self) -> Manifest | None:
        """Return an engine file's manifest, if it has one. It has to be of this very engine."""
        return self._manifest.get() if self.model.manifest else None

    def refit_path(self) -> Path | None:
        refit = self.settings.serving.refit
        return None if refit is None else absolute(self.project.root, refit)

    def own_onnx(self) -> Path | None:
        """Return the ONNX model that the engine is built or refitted from, if that is known."""
        if weights := self.refit_path():
            return weights
        if self.model.source == "onnx":
            return self.content()
        if self.model.recorded and self.model.recorded.model:
            return Path(self.model.recorded.model)
        path = absolute(self.project.root, self.settings.onnx or "")
        paired = self.settings.onnx and self.settings.engine  # Then a missing file is an error.
        return path if (paired or path.is_file()) and path != self.model.path else None

    def reference(self) -> Reference | None:
        """Return what the answers are compared with. By default, that is the engine's own model."""
        if self.settings.reference not in (None, True):
            return self.settings.full_reference
        own = self.own_onnx()
        if own and own == self.refit_path() and not own.is_file():  # `serving` reports that.
            return None
        return Reference(os.path.relpath(own, self.project.root)) if own else None

    def reference_onnx(self) -> Path | None:
        """Return the model's `reference`, if that is an ONNX model."""
        reference = self.settings.full_reference
        path = reference and absolute(self.project.root, reference.path)
        return path if path and selector_of(path) == "onnx" else None

    def sources(self) -> list[Path]:
        """Return the files that the model's inputs and outputs come from."""
        models = [
            path for path in (self.own_onnx(), self.reference_onnx()) if path and path.is_file()
        ]
        weights = (file for model in models for file in weight_files(model))
        samples = (sample for sample in self.model.samples.values() if isinstance(sample, Path))
        beside = self.model.wrapped.beside if self.model.wrapped else None
        return [self.model.path, *filter(None, [beside]), *models, *weights, *samples]

    def _read_manifest(self) -> Manifest:
        from pytest_trt.session.stored_engine import read_manifest

        return read_manifest(self.model)

    def _read_header(self) -> FileFacts:
        if self.model.unbuilt and (manifest := self.manifest()):
            return manifest.header()
        if self.model.unbuilt:
            message = "The engine is not there, or has not been built."
            raise Blocked(RULES["gpu-missing"].finding(message))
        try:
            if self.model.path.exists() and not self.model.path.is_file():
                raise OSError(0, "it is not a regular file")  # A pipe would never end.
            return read_header(self.content())
        except OSError as error:
            message = f"{quote(self.model.id)} cannot be read: {error.strerror}."
            raise Blocked(RULES["file-unreadable"].finding(message)) from None

    def _unpack(self) -> Path:
        if (wrapped := self.model.wrapped) is None:
            return self.model.path
        folder = self._resources.enter_context(tempfile.TemporaryDirectory())
        try:
            return wrapped.extract(Path(folder, f"{self.model.path.stem}.engine"))
        except ValueError as error:
            message = f"The plan in {quote(self.model.id)} cannot be unpacked: {error}."
            raise Blocked(RULES["wrapper-invalid"].finding(message)) from None

    def _read_graph(self) -> Graph | None:
        with contextlib.suppress(ValueError):  # Whoever parses the model says more.
            recorded = self.model.recorded and self.model.recorded.model
            return read_graph(Path(recorded) if recorded else self.content())
        return None

    def _read_labels(self) -> Labels | None:
        own = None if self.model.unbuilt else embedded_labels(self.content(), self.file())
        if self.model.recorded and (onnx := self.model.recorded.model):  # As with no GPU.
            own = embedded_labels(Path(onnx), read_header(Path(onnx)))
        if self.settings.labels is None:
            return own
        path = absolute(self.project.root, self.settings.labels)
        label = self.project.label(path)
        try:
            given = read_labels(path)
        except ValueError as error:
            raise Blocked(RULES["labels-invalid"].finding(f"{label}: {error}.")) from None
        if finding := judge_label_file(given, own, label):
            raise Blocked(finding)
        return replace(given, own=own.names if own else ())
