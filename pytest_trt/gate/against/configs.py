"""The part of a contract that a config decides. `--trt-against` and `diff` both judge it here."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.checks.bindings import triton
from pytest_trt.consumers import label_files
from pytest_trt.consumers.deepstream import changes, parse
from pytest_trt.consumers.deepstream.config import NvinferConfig
from pytest_trt.consumers.deepstream.labels import class_names
from pytest_trt.consumers.source import ConfigError
from pytest_trt.consumers.triton.names import FILE
from pytest_trt.facts.events import Events, NotVerified
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.gate.against import nvinfer
from pytest_trt.gate.against.base_ref import BaseRef
from pytest_trt.gate.against.named_files import Changes, NamedFile, not_in_git
from pytest_trt.gate.against.trees import RefTree, Tree, tree_at
from pytest_trt.gate.against.triton_configs import TritonModel, compare_models
from pytest_trt.session import ModelSession
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import ModelSettings


@dataclass(frozen=True)
class Served:
    """A model on one side: its contract, and its settings, whose paths start at `root`."""

    tree: Tree
    root: Path
    settings: ModelSettings
    contract: Snapshot

    @property
    def triton(self) -> Path | None:
        if self.settings.triton is None:
            return None
        path = absolute(self.root, self.settings.triton)
        return path if path.name == FILE or self.tree.has(path) else path / FILE

    @property
    def nvinfer(self) -> Path | None:
        given = self.settings.deepstream
        return None if given is None else absolute(self.root, given)


def as_released(session: ModelSession, base: BaseRef, old: Snapshot) -> Snapshot:
    """Return the ref's snapshot, without builder's settings that nvinfer never built with.

    The config's keys are then compared in their place.
    """
    was = Served(tree_at(base.ref), *base.settings(session.name), old)
    if session.model.nvinfer and was.nvinfer and was.tree.has(was.nvinfer):
        with contextlib.suppress(ConfigError):  # `compare_nvinfer` lists that.
            config = NvinferConfig.from_properties(was.tree.parse(was.nvinfer, parse.read))
            if nvinfer.is_of_a_copy(was.settings, config, old):
                return replace(old, builder_config=None)
    return old


def against_ref(session: ModelSession, base: BaseRef, old: Snapshot, new: Snapshot) -> Events:
    """`old` and `new` are the engine's contracts at the ref and now."""
    was = Served(tree_at(base.ref), *base.settings(session.name), old)
    now = Served(Tree(session.project.label), session.project.root, session.settings, new)
    server = triton.consumer(session)
    for each in (
        compare_triton(was, now, server.path, session.options.auto_complete) if server else (),
        compare_nvinfer(was, now),
    ):
        try:
            yield from each
        except ConfigError as error:  # The contract's own changes are still to be judged.
            yield error.finding


def compare_triton(old: Served, new: Served, path: Path, auto_complete: bool = True) -> Changes:
    """`path` is the new side's config. Raise a ConfigError if that cannot be read."""
    was = TritonModel(old.tree, old.triton or _before_move(old, new, path), old.contract)
    now = TritonModel(new.tree, path, new.contract)
    if not old.tree.has(was.path) and new.tree.has(path) and not _was_served(old, was, new):
        # A config that a model gains has no past.
        if old.triton or not new.triton:
            yield not_in_git(old.tree, new.tree, path)
        return
    try:
        _ = was.document
    except ConfigError as error:
        yield NotVerified(f"what the config's clients see, since {error}")
        return
    yield from compare_models(was, now, auto_complete=auto_complete)


def _was_served(old: Served, was: TritonModel, new: Served) -> bool:
    """Return whether the old side has the model's versions, which Triton serves with no config."""
    return bool(was.versions) and bool(old.triton or not new.triton)


def _before_move(old: Served, new: Served, path: Path) -> Path:
    """Return where the old side has a config, whose project or repository may have moved since."""
    same = _in_project(old, new, path)
    if old.tree.has(same) or path.name != FILE or not isinstance(old.tree, RefTree):
        return same
    configs = old.tree.triton_configs(old.tree.ref.root)
    alike = (each for each in configs if each.parent.name == path.parent.name)
    return next((each for each in alike if not new.tree.has(each)), same)


def _in_project(old: Served, new: Served, path: Path) -> Path:
    """Return the path that has the same place in the old side's project."""
    moved = old.root / path.relative_to(new.root) if path.is_relative_to(new.root) else path
    stayed = isinstance(old.tree, RefTree) and not old.tree.has(moved)
    return path if stayed else moved


def compare_nvinfer(old: Served, new: Served) -> Changes:
    """Raise a ConfigError if the new side's config cannot be read."""
    if (path := new.nvinfer) is None:
        return
    if not old.tree.has(before := old.nvinfer or _in_project(old, new, path)):
        yield from [not_in_git(old.tree, new.tree, path)] if old.nvinfer else []
        return
    now = NvinferConfig.from_properties(new.tree.parse(path, parse.read))
    try:
        was = NvinferConfig.from_properties(old.tree.parse(before, parse.read))
    except ConfigError as error:
        yield NotVerified(f"what the config's clients see, since {error}")
        return

    def named(key: str) -> NamedFile:
        """nvinfer follows the links to its config, and starts each path there."""
        name = now.properties.text(key)
        return NamedFile(
            old.tree,
            old.tree.resolve(before).parent / was.properties.text(key),
            new.tree,
            new.tree.resolve(path).parent / name if name else None,
            now.properties.source,
            (key,),
        )

    told = nvinfer.told_by_contracts(was, now, old.contract, new.contract)
    yield from changes.compare_configs(was, now, old.contract, new.contract, told)
    calibrated = all("int8_scales" in (each.contract.builder_config or {}) for each in (old, new))
    for key, effect in changes.files_of_both(was, now):
        if key not in told or calibrated:  # A contract does not hold the scales themselves.
            yield from named(key).compare_content(key, effect)
    if was.labels:
        key, contracts = "labelfile-path", (old.contract, new.contract)
        yield from named(key).compare_labels(key, partial(_nvinfer_names, was), contracts)


def _nvinfer_names(config: NvinferConfig, lines: list[str]) -> list[str]:
    return class_names(config, label_files.nvinfer_rows(lines))
