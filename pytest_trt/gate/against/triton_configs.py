"""What the clients of a Triton model, and of the ensembles that run it, lose between two sides."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.consumers import label_files
from pytest_trt.consumers.source import CHANGED, ConfigError, Source, read_text
from pytest_trt.consumers.triton import parse
from pytest_trt.consumers.triton.clients import ClientView, compare_views
from pytest_trt.consumers.triton.config import Config, Document
from pytest_trt.consumers.triton.names import FILE
from pytest_trt.consumers.triton.versions import compare_versions, version_of
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import quote
from pytest_trt.gate.against.named_files import Changes, NamedFile
from pytest_trt.gate.against.trees import RefTree, Tree
from pytest_trt.rules.contract.pairing import pair_tensors


@dataclass(frozen=True)
class TritonModel:
    """A Triton model on one side. With no config at `path`, Triton completes all of it."""

    tree: Tree
    path: Path
    contract: Snapshot | None = None

    @cached_property
    def document(self) -> Document:
        if self.tree.has(self.path):
            return self.tree.parse(self.path, parse.read)
        return Document(Config(), Source(self.tree.label(self.path)))

    @property
    def is_readable(self) -> bool:
        """An old config that cannot be read served nobody. A new one fails the `triton` check."""
        try:
            return self.tree.has(self.path) and bool(self.document)
        except ConfigError:
            return False

    @property
    def name(self) -> str | None:
        return self.document.config.name or self.folder_name

    @property
    def folder_name(self) -> str | None:
        return self.path.parent.name if self.path.name == FILE else None

    @property
    def versions(self) -> set[int]:
        folders = self.tree.folders(self.path.parent) if self.folder_name else ()
        return {version for name in folders if (version := version_of(name)) is not None}

    def beside(self, name: str) -> TritonModel:
        return TritonModel(self.tree, self.path.parent.parent / name / FILE)

    def view(self, *, auto_complete: bool) -> ClientView:
        if self.contract is None:
            return ClientView(self.document.config, self.document.source)
        return ClientView.of(self.document, self.contract, auto_complete=auto_complete)


def compare_models(old: TritonModel, new: TritonModel, *, auto_complete: bool) -> Changes:
    if old.name and new.name and old.name != new.name:
        was, now = quote(old.name), quote(new.name)
        message = f"the name was {was}, and is {now}.\nClients ask for a model by its name."
        finding = new.document.source.finding(CHANGED, ("name",), message)
        yield replace(finding, change=f"name: {was} -> {now}")
    yield from _compare(old, new, auto_complete=auto_complete)
    if old.folder_name:
        yield from _ensembles(old, new)


def _compare(old: TritonModel, new: TritonModel, *, auto_complete: bool = False) -> Changes:
    was, now = old.document, new.document
    yield from compare_versions(was.config.version_policy, old.versions, now, new.versions)
    yield from _labels(old, new)
    if was.config != now.config:
        yield from compare_views(*(each.view(auto_complete=auto_complete) for each in (old, new)))


def _labels(old: TritonModel, new: TritonModel) -> Changes:
    contracts = [each.contract for each in (old, new) if each.contract]
    outputs = new.document.config.output
    places = {entry.name: index for index, entry in enumerate(outputs)}
    later = {}
    if old.contract and new.contract and any(e.label_filename for e in old.document.config.output):
        later = {was: now.name for was, now in pair_tensors(old.contract, new.contract).items()}
    for entry in (each for each in old.document.config.output if each.label_filename):
        name = later.get(entry.name, entry.name)
        if name not in places and not (new.contract and name in new.contract.outputs):
            continue  # The output is gone, which has its own finding.
        file = outputs[places[name]].label_filename if name in places else ""
        named = NamedFile(
            old.tree,
            old.path.parent / entry.label_filename,
            new.tree,
            new.path.parent / file if file else None,
            new.document.source,
            ("output", places.get(name, 0), "label_filename"),
        )
        yield from named.compare_labels("label_filename", label_files.triton_names, contracts)


def _ensembles(old: TritonModel, new: TritonModel) -> Changes:
    """Yield the changes to each ensemble that ran this model, also through another."""
    find = _committed_ensembles if isinstance(old.tree, RefTree) else _ensembles_in
    ensembles = find(old.tree, old.path.parent.parent)
    users = [old.path.parent.name]
    for used in users:
        users += (
            name
            for name, each in ensembles.items()
            if name not in users and any(s.model_name == used for s in each.document.config.steps)
        )
    for name in users[1:]:
        was, now = ensembles[name], new.beside(name)
        if not now.tree.has(now.path):
            gone = now.document.source.finding(CHANGED, (), "it is gone.", "Restore the model.")
            yield _of(name, replace(gone, change="present -> removed"))
            continue
        yield from (_of(name, e) if isinstance(e, Finding) else e for e in _compare(was, now))
        if was.document.config == now.document.config:
            yield from _first_steps(was, now, users)


def _first_steps(was: TritonModel, now: TritonModel, judged: list[str]) -> Iterator[Finding]:
    """Triton hands a request on as it is, so a step can refuse what its ensemble offers."""
    given = {entry.name for entry in was.document.config.input}
    for step in was.document.config.steps:
        fed = {inner for inner, outer in step.input_map.items() if outer in given}
        pair = was.beside(step.model_name), now.beside(step.model_name)
        if not fed or step.model_name in judged or not all(m.is_readable for m in pair):
            continue
        if pair[0].document.config != pair[1].document.config:
            found = compare_views(*(model.view(auto_complete=False) for model in pair))
            yield from (_of(step.model_name, finding) for finding in found if finding.tensor in fed)


def _of(name: str, finding: Finding) -> Finding:
    return replace(finding, change=finding.change and f"{name}, {finding.change}")


def _ensembles_in(tree: Tree, repository: Path) -> dict[str, TritonModel]:
    models = {
        name: TritonModel(tree, repository / name / FILE) for name in tree.folders(repository)
    }
    return {name: model for name, model in sorted(models.items()) if _is_ensemble(model)}


_committed_ensembles = lru_cache(maxsize=16)(_ensembles_in)  # Each of its models asks.


def _is_ensemble(model: TritonModel) -> bool:
    if not model.tree.has(model.path):
        return False
    try:
        text, _ = model.tree.parse(model.path, lambda path, label: read_text(path, label, None))
        return "ensemble_scheduling" in text and model.document.config.is_ensemble
    except ConfigError:
        return False
