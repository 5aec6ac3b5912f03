"""The part of `contract` that a config decides: what Triton's and nvinfer's clients see."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from pytest_trt.checks import triton
from pytest_trt.consumers.deepstream import parse as nvinfer_file
from pytest_trt.consumers.deepstream.config import NvinferConfig
from pytest_trt.consumers.source import ConfigError, Source
from pytest_trt.consumers.triton import parse as triton_file
from pytest_trt.consumers.triton.clients import ClientView, compare_views
from pytest_trt.consumers.triton.config import Config, Document
from pytest_trt.consumers.triton.consumer import Triton
from pytest_trt.consumers.triton.names import FILE
from pytest_trt.engine.session import Session
from pytest_trt.facts.events import Events, NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import dims
from pytest_trt.files.git import Ref
from pytest_trt.selection.base_ref import BaseRef
from pytest_trt.settings.options import absolute

_T = TypeVar("_T")


def against_ref(session: Session, base: BaseRef, old: Snapshot, new: Snapshot) -> Events:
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
            yield from _nvinfer(base.ref, was, now, session.project.label(now), new)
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
    if was.config != server.document.config:
        yield from compare_views(
            ClientView.of(was, old, auto_complete=server.auto_complete),
            ClientView.of(server.document, new, auto_complete=server.auto_complete),
        )
    if path.name == FILE:
        yield from _ensembles(ref, path.parent, server)


def _ensembles(ref: Ref, folder: Path, server: Triton) -> Iterator[Finding]:
    """Yield the changes to each ensemble that ran this model at the ref."""
    repository = server.path.parent.parent
    beside = [p for p in ref.files if p.name == FILE and p.parent.parent == folder.parent]
    now = {path: repository / path.parent.name / FILE for path in beside}
    ids = ref.ids_now([path for path in now.values() if path.is_file()])
    for path in beside:
        if ids.get(now[path]) == ref.id_at_ref(path) or b"ensemble_sch" not in _bytes(ref, path):
            continue
        was = _at_ref(ref, path, triton_file.read)
        if folder.name not in (step.model_name for step in was.config.steps):
            continue
        label = server.label(now[path])
        is_now = triton_file.read(now[path], label) if now[path] in ids else None
        before, after = was, is_now or Document(Config(), Source(label))
        for finding in compare_views(*(ClientView(d.config, d.source) for d in (before, after))):
            yield replace(finding, change=f"{path.parent.name}, {finding.change}")


def _nvinfer(ref: Ref, old: Path, new: Path, label: str, engine: Snapshot) -> Iterator[Finding]:
    was = NvinferConfig.from_properties(_at_ref(ref, _committed(ref, old), nvinfer_file.read))
    now = NvinferConfig.from_properties(nvinfer_file.read(new, label))
    image = next(iter(engine.inputs.values()), None)
    # A batch that the engine itself has lost is reported as that.
    if image and image.shape and now.batch < min(was.batch, image.range(0).max[0]):
        lost = (was.batch, *image.range(0).opt[1:])
        message = (
            f"batch-size was {was.batch}, and is {now.batch}.\n"
            f"A batch of shape {dims(lost)} ran as one, and nvinfer will now split or refuse it."
        )
        finding = now.finding("served-contract-changed", "batch-size", message, None)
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
