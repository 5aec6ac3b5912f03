"""A change to an engine file's place or manifest, after which no GPU would mean no gate."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import quote
from pytest_trt.files.snapshots import MANIFEST_SUFFIX
from pytest_trt.gate.against.base_ref import BaseRef
from pytest_trt.rules.table import RULES
from pytest_trt.selection.manifests import manifest_paths
from pytest_trt.session import ModelSession
from pytest_trt.settings.options import absolute


def judge_bare_engine(session: ModelSession, base: BaseRef) -> Iterator[Finding]:
    """Judge an engine file that has no manifest."""
    model, ref = session.model, base.ref
    old_root, old = base.settings(model.whole)
    before = absolute(old_root, old.engine) if old.engine else model.path
    files = {model.path, before, *ref.files.matching(before)}
    paths = [path for file in files for path in manifest_paths(file, model.name, model.part)]
    named = ref.files.named(f"{model.name}{MANIFEST_SUFFIX}")
    paths += (path for path in named if base.project_at(path.parent).root == old_root)
    if gone := sorted(path for path in paths if path in ref.files and not path.exists()):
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
