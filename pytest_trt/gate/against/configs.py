"""The part of `contract` that a config decides: what Triton's and nvinfer's clients see."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from pytest_trt.checks.bindings import triton
from pytest_trt.consumers.deepstream import parse as nvinfer_file
from pytest_trt.consumers.deepstream.config import NvinferConfig
from pytest_trt.consumers.source import ConfigError, Source
from pytest_trt.consumers.triton import parse as triton_file
from pytest_trt.consumers.triton.clients import ClientView, compare_views
from pytest_trt.consumers.triton.config import Config, Document
from pytest_trt.consumers.triton.consumer import Triton
from pytest_trt.consumers.triton.names import FILE
from pytest_trt.facts.events import Events, NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Labels, Snapshot
from pytest_trt.facts.text import dims, quote
from pytest_trt.files.atomic import real_path
from pytest_trt.files.git import Ref
from pytest_trt.files.labels import read_labels
from pytest_trt.gate.against.base_ref import BaseRef
from pytest_trt.rules.contract.labels import compare_labels
from pytest_trt.session import ModelSession
from pytest_trt.settings.options import absolute

_T = TypeVar("_T")
_RULE = "served-contract-changed"


def against_ref(session: ModelSession, base: BaseRef, old: Snapshot, new: Snapshot) -> Events:
    """`old` and `new` are the engine's contracts at the ref and now."""
    root, settings = base.settings(session.name)
    try:
        if server := triton.consumer(session):
            named = None if settings.triton is None else absolute(root, settings.triton)
            if named or session.model.triton:
                yield from _triton(base.ref, named or server.path, server, old, new)
        if settings.deepstream is not None and session.settings.deepstream is not None:
            was = absolute(root, settings.deepstream)
            now = absolute(session.project.root, session.settings.deepstream)
            yield from _nvinfer(base.ref, was, now, session.project.label(now), old, new)
    except ConfigError as error:  # One that is wrong now fails its own check.
        yield NotVerified(f"what the config's clients see, since {error}")


def _triton(ref: Ref, path: Path, server: Triton, old: Snapshot, new: Snapshot) -> Events:
    path = _committed(ref, path if path.name == FILE or path in ref.files else path / FILE)
    if path not in ref.files and (
        not server.path.exists() or any(path.parent in file.parents for file in ref.files)
    ):
        was = Document(Config(), Source(FILE))  # Triton completed all of it.
    else:
        was = _at_ref(ref, path, triton_file.read)
    now = server.document
    yield from _renamed(_served_name(was, path), _served_name(now, server.path), now.source)
    if not compare_labels(old.labels, new.labels):  # Or else that finding tells of the change.
        files = {entry.name: entry.label_filename for entry in now.config.output}
        for entry in (e for e in was.config.output if e.label_filename and e.name in files):
            pair = path.parent / entry.label_filename, server.path.parent / files[entry.name]
            yield from _label_file(ref, *pair, now.source, "output")
    if was.config != now.config:
        yield from compare_views(
            ClientView.of(was, old, auto_complete=server.auto_complete),
            ClientView.of(now, new, auto_complete=server.auto_complete),
        )
    if path.name == FILE:
        yield from _ensembles(ref, path.parent, server)


def _served_name(document: Document, path: Path) -> str | None:
    return document.config.name or (path.parent.name if path.name == FILE else None)


def _renamed(was: str | None, now: str | None, source: Source) -> Iterator[Finding]:
    if was is not None and now is not None and was != now:
        was, now = quote(was), quote(now)
        message = f"the name was {was}, and is {now}.\nClients ask for a model by its name."
        yield replace(source.finding(_RULE, ("name",), message), change=f"name: {was} -> {now}")


def _label_file(ref: Ref, old: Path, new: Path, source: Source, key: str) -> Iterator[Finding]:
    """Yield the change to a committed file from which a consumer names its results."""

    def names_in(path: Path, label: str = "") -> Labels | None:
        with contextlib.suppress(ValueError):
            return read_labels(path)
        return None

    if (old := _committed(ref, old)) in ref.files and not ref.files[old]:
        for change in compare_labels(_at_ref(ref, old, names_in), names_in(new)):
            message = f"the labels of {quote(old.name)} have changed.\n{change.message}"
            finding = source.finding(_RULE, (key,), message, "Restore the file.")
            yield replace(finding, change=f"labels, {change.change}")


def _ensembles(ref: Ref, folder: Path, server: Triton) -> Iterator[Finding]:
    """Yield the changes to each ensemble that ran this model at the ref."""
    repository = server.path.parent.parent
    beside = {
        p.parent.name: p for p in ref.files if p.name == FILE and p.parents[1] == folder.parent
    }
    now = {name: repository / name / FILE for name in beside}
    ids = ref.ids_now([path for path in now.values() if path.is_file()])
    edited = {name for name in beside if ids.get(now[name]) != ref.id_at_ref(beside[name])}

    def changes(name: str) -> Iterator[Finding]:
        was, label = _at_ref(ref, beside[name], triton_file.read), server.label(now[name])
        if now[name] in ids:
            documents = was, triton_file.read(now[name], label)
            found = compare_views(*(ClientView(d.config, d.source) for d in documents))
        else:
            gone = Source(label).finding(_RULE, (), "it is gone.", "Restore the model.")
            found = iter([replace(gone, change="present -> removed")])
        return (replace(finding, change=f"{name}, {finding.change}") for finding in found)

    for name in (n for n in beside if edited and b"ensemble_sch" in _bytes(ref, beside[n])):
        config = _at_ref(ref, beside[name], triton_file.read).config
        if folder.name not in (step.model_name for step in config.steps):
            continue
        if name in edited:
            yield from changes(name)
            continue
        # Triton hands a request on as it is, so a step can refuse what the ensemble offers.
        given = {entry.name for entry in config.input}
        for step in (s for s in config.steps if s.model_name in edited - {folder.name}):
            fed = {inner for inner, outer in step.input_map.items() if outer in given}
            yield from (finding for finding in changes(step.model_name) if finding.tensor in fed)


def _nvinfer(
    ref: Ref, old: Path, new: Path, label: str, released: Snapshot, engine: Snapshot
) -> Iterator[Finding]:
    was = NvinferConfig.from_properties(
        _at_ref(ref, old := _committed(ref, old), nvinfer_file.read)
    )
    now = NvinferConfig.from_properties(nvinfer_file.read(new, label))
    if was.labels and not compare_labels(released.labels, engine.labels):
        files = old.parent / was.labels, real_path(new).parent / now.labels
        yield from _label_file(ref, *files, now.properties.source, "labelfile-path")
    image = next(iter(engine.inputs.values()), None)
    # A batch that the engine itself has lost is reported as that.
    if image and image.shape and now.batch < min(was.batch, image.range(0).max[0]):
        lost = (was.batch, *image.range(0).opt[1:])
        message = (
            f"batch-size was {was.batch}, and is {now.batch}.\n"
            f"A batch of shape {dims(lost)} ran as one, and nvinfer will now split or refuse it."
        )
        finding = now.finding(_RULE, "batch-size", message, None)
        change = f"batch-size: {was.batch} -> {now.batch}"
        yield replace(finding, witness={image.name: lost}, change=change)


def _committed(ref: Ref, path: Path) -> Path:
    """Return where the ref has a config: behind any links, or in a folder that has moved since."""
    path = ref.root / os.path.relpath(os.path.realpath(path), os.path.realpath(ref.root))
    moved = (old for old in ref.files if old.parts[-2:] == path.parts[-2:] and not old.exists())
    return path if path in ref.files else next(moved, path)


def _bytes(ref: Ref, path: Path) -> bytes:
    return b"" if ref.files[path] else ref.read(path) or b""


def _at_ref(ref: Ref, path: Path, read: Callable[[Path, str], _T]) -> _T:
    label = f"{ref.name}:{os.path.relpath(path, ref.root)}"
    if ref.files.get(path, True):
        raise ConfigError(label, None, "the ref has no such file to compare with.")
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, path.name)).write_bytes(_bytes(ref, path))
        return read(copy, label)
