"""What a model's files tell, with no worker and no GPU."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from pytest_trt.facts.captured import FileFacts
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.snapshot import Labels, Snapshot
from pytest_trt.facts.text import escaped, quote
from pytest_trt.files import snapshots
from pytest_trt.files.headers import read_header
from pytest_trt.files.labels import embedded_labels, read_labels
from pytest_trt.files.onnx_graph import Graph, read_graph
from pytest_trt.rules.contract.labels import judge_label_file
from pytest_trt.rules.failures.file import judge_file
from pytest_trt.rules.failures.load import judge_disk
from pytest_trt.rules.table import RULES
from pytest_trt.selection.models import Model
from pytest_trt.settings.options import absolute

_T = TypeVar("_T")


class ModelFiles:
    """A fact that cannot be had raises `Blocked`, which ends the check."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.name = model.name
        self.settings = model.settings
        self.project = model.project
        self.snapshot_path = model.project.snapshot_path(model.name)
        self._facts: dict[object, Any] = {}
        self._resources = contextlib.ExitStack()

    def once(self, key: object, capture: Callable[[], _T]) -> _T:
        """Return what `capture` gave the first time, or raise what blocked it then."""
        if key not in self._facts:
            try:
                self._facts[key] = capture()
            except Blocked as blocked:
                self._facts[key] = blocked
            except OSError as error:
                self._facts[key] = Blocked(judge_disk(str(error)))
        fact: _T | Blocked = self._facts[key]
        if isinstance(fact, Blocked):
            raise fact
        return fact

    def known(self, key: object) -> Any:
        """Return a fact if it has been captured, and else None."""
        fact = self._facts.get(key)
        return None if isinstance(fact, Blocked) else fact

    def header(self) -> FileFacts:
        return self.once("header", self._read_header)

    def file(self) -> FileFacts:
        """Return the header of a file that is what it should be."""
        beside = self.model.wrapped and self.model.wrapped.beside
        name = self.project.label(beside) if beside else self.model.id
        if finding := judge_file(name, self.header(), as_onnx=self.model.source == "onnx"):
            raise Blocked(finding)
        return self.header()

    def content(self) -> Path:
        """Return the selected file or, if that is a wrapper, the plan that it holds."""
        if (wrapped := self.model.wrapped) is None:
            return self.model.path

        def unpacked() -> Path:
            folder = self._resources.enter_context(tempfile.TemporaryDirectory())
            try:
                return wrapped.extract(Path(folder, f"{self.model.path.stem}.engine"))
            except ValueError as error:
                message = f"The plan in {quote(self.model.id)} cannot be unpacked: {error}."
                raise Blocked(RULES["wrapper-invalid"].finding(message)) from None

        return self.once("content", unpacked)

    def graph(self) -> Graph | None:
        """Return the outline of an ONNX model, unless it is damaged."""

        def read() -> Graph | None:
            with contextlib.suppress(ValueError):  # Whoever parses the model says more.
                return read_graph(self.content())
            return None

        self.file()
        return self.once("graph", read)

    def labels(self) -> Labels | None:
        """Return the class names: those of the model's `labels` file, or else its own."""
        return self.once("labels", self._read_labels)

    def snapshot(self) -> Snapshot | None:
        """Return the model's stored snapshot, if it has one."""
        label = self.project.label(self.snapshot_path)
        try:
            return snapshots.read(self.snapshot_path, label)
        except snapshots.SnapshotError as error:
            finding = RULES["snapshot-invalid"].finding(str(error), remedy=error.remedy)
            raise Blocked(replace(finding, file=label, line=error.line)) from None

    def refit_path(self) -> Path | None:
        refit = self.settings.serving.refit
        return None if refit is None else absolute(self.project.root, refit)

    def own_onnx(self) -> Path | None:
        """Return the ONNX model that the engine is built or refitted from, if that is known."""
        if weights := self.refit_path():
            return weights
        if self.model.source == "onnx":
            return self.content()
        path = absolute(self.project.root, self.settings.onnx or "")
        return path if path.is_file() and path != self.model.path else None

    def reference_onnx(self) -> Path | None:
        """Return the model's `reference`, if that is an ONNX model."""
        reference = self.settings.full_reference
        path = reference and absolute(self.project.root, reference.path)
        return path if path and path.suffix.lower() == ".onnx" else None

    def _read_header(self) -> FileFacts:
        if self.model.unbuilt:
            raise Blocked(RULES["gpu-missing"].finding("The engine has not been built."))
        try:
            if self.model.path.exists() and not self.model.path.is_file():
                raise OSError(0, "it is not a regular file")  # A pipe would never end.
            if (path := escaped(self.model.path)) != str(self.model.path):
                raise OSError(0, f"its path is not UTF-8: {path}")
            return read_header(self.content())
        except OSError as error:
            message = f"{quote(self.model.id)} cannot be read: {error.strerror}."
            raise Blocked(RULES["file-unreadable"].finding(message)) from None

    def _read_labels(self) -> Labels | None:
        own = None if self.model.unbuilt else embedded_labels(self.content(), self.file())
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
