"""A change to an engine file's place or manifest, after which no GPU would mean no gate."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import quote
from pytest_trt.files.git import Ref
from pytest_trt.files.snapshots import MANIFEST_SUFFIX, SnapshotError
from pytest_trt.gate.against.base_ref import BaseRef
from pytest_trt.rules.manifest.contents import reading_manifests
from pytest_trt.rules.table import RULES
from pytest_trt.selection.manifests import manifest_paths
from pytest_trt.session import ModelSession
from pytest_trt.settings.options import absolute


def judge_absent_file(session: ModelSession, ref: Ref) -> Iterator[Finding]:
    """Judge a file that is not there. It may move from git to DVC, or back."""
    from pytest_trt.files.pointers import dvc_file, listed_in, unfetched

    path = session.model.path
    had = [each for each in (path, dvc_file(path)) if each in ref.files]
    for file in (path.with_suffix(".dvc"), *ref.files.named("dvc.lock")):
        with contextlib.suppress(OSError):  # What was damaged has pointed to nothing.
            had += [file] if listed_in(file, path, partial(_plain_file, ref)) else []
    with reading_manifests():
        is_gone = had and not path.exists() and not unfetched(path)
    if is_gone:
        fate = f"no longer lists {quote(session.model.id)}" if had[0].exists() else "is deleted"
        message = f"{ref.label(had[0])} {fate}."
        yield RULES["model-removed"].finding(message, change="present -> removed")


def judge_new_manifest(session: ModelSession, base: BaseRef) -> Iterator[Finding]:
    """Judge a manifest that stands for its engine. `verify` refuses one that has not run."""
    from pytest_trt.files import manifests

    if (manifest := session.manifest_in_place()) is None or manifest.ran_on:
        return
    for path in _manifests_at_ref(session, base):
        with contextlib.suppress(SnapshotError):
            if ran_on := manifests.loads(_plain_file(base.ref, path) or b"", "").ran_on:
                yield RULES["engine-not-run"].finding(
                    f"{session.label_in_place()} says that the engine has not run on a GPU.\n"
                    f"At {base.ref.name}, it had run on {quote(ran_on.gpu)}.",
                    change="run -> not run",
                )
                return


def _plain_file(ref: Ref, path: Path) -> bytes | None:
    return ref.read(path) if path in ref.files and not ref.files[path] else None


def _engine_at_ref(session: ModelSession, base: BaseRef) -> Path:
    old_root, old = base.settings(session.model.whole)
    return absolute(old_root, old.engine) if old.engine else session.model.path


def _manifests_at_ref(session: ModelSession, base: BaseRef) -> list[Path]:
    model, ref, before = session.model, base.ref, _engine_at_ref(session, base)
    old_root, _ = base.settings(model.whole)
    files = {model.path, before, *ref.files.matching(before)}
    paths = [path for file in files for path in manifest_paths(file, model.name, model.part)]
    named = ref.files.named(f"{model.name}{MANIFEST_SUFFIX}")
    paths += (path for path in named if base.project_at(path.parent).root == old_root)
    return sorted({path for path in paths if path in ref.files})


def judge_bare_engine(session: ModelSession, base: BaseRef) -> Iterator[Finding]:
    """Judge an engine file that has no manifest."""
    model, ref, before = session.model, base.ref, _engine_at_ref(session, base)
    _, old = base.settings(model.whole)
    if gone := [path for path in _manifests_at_ref(session, base) if not path.exists()]:
        yield RULES["gate-weakened"].finding(
            f"{ref.label(gone[0])} is deleted. With no GPU, it stood for {quote(model.id)}.",
            remedy="Restore it. For a new engine, commit the manifest that --trt-save writes.",
            change=f"manifest: {quote(gone[0].name)} -> none",
        )
    elif _has_moved(session, base, old.engine, before) and session.lacks_gpu_for(session.loaded):
        now = session.settings.engine or ""
        yield RULES["engine-unverified"].finding(
            f"`engine` was {quote(old.engine or '')} at {ref.name}, and is {quote(now)}.\n"
            "With no GPU and no manifest, nothing tells that this file keeps the contract.",
            change=f"{quote(old.engine or '')} -> {quote(now)}",
        )


def _has_moved(session: ModelSession, base: BaseRef, was: str | None, before: Path) -> bool:
    """Return whether `engine` names another file. One that was only renamed is not another."""
    root, now, path = session.project.root, session.settings.engine, session.model.path
    if not was or not now or absolute(root, now) in (before, absolute(root, was)):
        return False
    had = set(map(base.ref.id_at_ref, base.ref.files.matching(before)))
    return not (had and path.is_file() and base.ref.ids_now([path])[path] in had)
