"""The part of the `contract` check that, with no GPU, ties an engine file to its manifest."""

from __future__ import annotations

import os
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.facts.events import Events, NotVerified
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.manifest import Manifest, Pointer
from pytest_trt.facts.text import quote
from pytest_trt.files import manifests
from pytest_trt.files.git import tracked_below, work_tree
from pytest_trt.files.pointers import unfetched
from pytest_trt.files.snapshots import MANIFEST_SUFFIX
from pytest_trt.rules.manifest.contents import differs, judge_onnx, judge_plugin, reading_manifests
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession
from pytest_trt.session.stored_engine import evidence
from pytest_trt.settings.monorepo import walk
from pytest_trt.settings.project import find_table

_RULE = RULES["engine-unverified"]


def judge_stand_in(session: ModelSession, manifest: Manifest) -> Events:
    """Judge what a manifest says beside its contract: whose engine it is, and of which model."""
    model, label = session.model, session.label_in_place()
    yield NotVerified(f"the engine itself: with no GPU, {label} was judged in its place")
    with reading_manifests():
        if not evidence(model.path):
            yield NotVerified(f"whether the store has the engine of {label}: there is no pointer")
        yield from _judge_onnx(session, manifest, label)
        yield from _judge_plugins(session, manifest, label)
    if manifest.ran_on is None:
        yield NotVerified(f"whether the engine runs: {label} says that it has not run on a GPU")
    if manifest.model != model.name and _is_taken(session, manifest.model):
        message = (
            f"{quote(model.id)} has passed as {quote(manifest.model)}, which is another model."
        )
        remedy = "Correct `engine`. If both models are to use one file, waive engine-unverified."
        change = f"{quote(model.name)} -> {quote(manifest.model)}"
        yield _RULE.finding(message, remedy=remedy, change=change)


def _is_taken(session: ModelSession, name: str) -> bool:
    """A model may have another name than where it was built, unless this project has both."""
    names = {*session.project.settings.models, *(peer.name for peer in session.peers.values())}
    return name in names or bool(_committed(session))


def _judge_plugins(session: ModelSession, manifest: Manifest, label: str) -> Events:
    """A library that is not here is for `verify` to judge."""
    paths = filter(Path.is_file, session.model.plugins if manifest.plugins else ())
    here = [replace(evidence(path)[0], file=session.project.label(path)) for path in paths]
    for passed in manifest.plugins:
        yield from (f for f in judge_plugin(passed, here, label) if f.rule == "plugin-changed")


def _judge_onnx(session: ModelSession, manifest: Manifest, label: str) -> Events:
    if (onnx := session.own_onnx()) is None:
        return
    subject = f"whether the engine is of {quote(session.project.label(onnx))}"
    if not manifest.onnx:
        yield NotVerified(f"{subject}: {label} names no ONNX model")
        return
    for path, passed in manifests.onnx_files(manifest, onnx):
        name = session.project.label(path)
        # An ONNX model can look like text to DVC 2.
        found = [
            replace(each, md5=None) if isinstance(each, Pointer) and each.is_dvc2 else each
            for each in evidence(path)
        ]
        if stale := [f for each in found for f in judge_onnx(name, each, passed, label)]:
            yield stale[0]
            return
        if not any(each.sha256 or (each.md5 and passed.md5) for each in found):
            yield NotVerified(f"{subject}: {quote(name)} is not there")
            return


def judge_lack(session: ModelSession) -> list[Finding]:
    """Judge a file for which no manifest stands, where the model has committed one."""
    model, label = session.model, session.project.label
    if model.manifest:
        message = f"{label(model.manifest)} has no contract, since it was written with no GPU."
        remedy = "Write it on a GPU with --trt-save=ITS_FOLDER, or delete it."
        return [] if session.options.save else [_RULE.finding(message, remedy=remedy)]
    if not (committed := _committed(session)):
        return []
    path, manifest = committed[0]
    with reading_manifests():
        found = evidence(model.path)
    if found and any(not any(differs(m.engine, each) for each in found) for _, m in committed):
        return [_RULE.finding(
            f"{quote(model.id)} is the engine of {label(path)}, which is not beside it.",
            remedy=f"Move the manifest to {label(model.path.parent / path.name)}.",
        )]  # fmt: skip
    listed = label(path.parent / manifest.engine.file)
    state = "has no manifest" if found else "is not there, and has no manifest"
    message = (
        f"{quote(model.id)} {state}.\nThe model's manifest {label(path)} is of {quote(listed)}."
    )
    return [_RULE.finding(message, change=f"{quote(listed)} -> {quote(model.id)}")]


def judge_bare_pointer(session: ModelSession) -> list[Finding]:
    """Judge a pointer of DVC that has no manifest. The `file` check refuses one of Git LFS."""
    with reading_manifests():
        if session.model.manifest or not (session.model.unbuilt and unfetched(session.model.path)):
            return []
    message = f"{quote(session.model.id)} is in DVC, and has no manifest to stand for it."
    remedy = "Check it on a GPU with --trt-save=ITS_FOLDER, and commit its manifest."
    return [_RULE.finding(message, remedy=remedy)]


def _committed(session: ModelSession) -> list[tuple[Path, Manifest]]:
    found = _manifests_in(session.project.root, session.options.run_id)
    model = session.model
    return [
        *found.get(model.name, ()),
        *(found.get(f"{model.name}.0", ()) if model.unbuilt else ()),
    ]


@lru_cache(maxsize=64)
def _manifests_in(root: Path, run: str) -> dict[str, list[tuple[Path, Manifest]]]:
    """Return a project's manifests by model. In a git checkout, only those that git has."""
    if work_tree(root):
        paths = tracked_below(root, f"*{MANIFEST_SUFFIX}")
    else:
        files = (os.path.join(folder, name) for folder, names in walk(root) for name in names)  # noqa: PTH118  (a Path is slow to make)
        paths = [Path(file) for file in files if file.endswith(MANIFEST_SUFFIX)]
    found: dict[str, list[tuple[Path, Manifest]]] = {}
    for path in paths:
        owner = find_table(path.parent)
        is_ours = owner is None or root.is_relative_to(owner[0].parent)
        if is_ours and (manifest := manifests.read_if_valid(path)):
            found.setdefault(manifest.model, []).append((path, manifest))
    return found
