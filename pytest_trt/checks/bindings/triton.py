"""`triton`: Triton would serve the engine with the model's config."""

from __future__ import annotations

import contextlib
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pytest_trt.checks.bindings.consumers import judge_engine
from pytest_trt.consumers.triton import rtx
from pytest_trt.consumers.triton.names import FILE
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.events import Events
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import quote
from pytest_trt.rules.table import RULES
from pytest_trt.selection.triton import (
    configured_folder,
    is_for_another_backend,
    model_folder,
    stored_contract,
)
from pytest_trt.session import ModelSession
from pytest_trt.settings.options import absolute

if TYPE_CHECKING:
    from pytest_trt.consumers.triton.consumer import Triton


def check(session: ModelSession) -> Events:
    model = session.model
    if (server := consumer(session)) is None:
        yield from _judge_library(session)
        return
    yield from server.judge_alone()
    needs = []
    if model.allow_host_code or model.build.embeds_host_code:
        option = "--backend-config=tensorrt,version-compatible=true"
        needs.append(f"If the plan embeds host code, Triton needs {option}.")
    if files := ";".join(plugin.name for plugin in model.plugins):
        needs.append(f'Triton needs the plugins too: --backend-config=tensorrt,plugins="{files}".')
    for message in needs:
        yield replace(
            RULES["triton-option-needed"].finding(message), file=server.label(server.path)
        )
    yield from _judge_library(session)
    yield from judge_engine(session, server)


def check_absent(session: ModelSession) -> Events:
    """Fail a Triton model that has no plan at all. It has this one check."""
    server = consumer(session)
    events = list(server.judge_alone()) if server else []
    causes = [each for each in events if isinstance(each, Finding) and each.level == "error"]
    yield from (each for each in events if each not in causes)
    raise Blocked(*causes or [RULES["triton-layout-invalid"].finding("The model has no plan.")])


def _judge_library(session: ModelSession) -> Events:
    """With no GPU, TensorRT-RTX tells an ONNX model's contract. Only its plan is of no use."""
    if session.model.source == "engine":
        with contextlib.suppress(Blocked):  # The `file` check reports that.
            yield from rtx.judge_plan(session.model.id, session.file())
    elif (paths := _saved_by_this_run(session)) and session.plan_to_ship():
        library = session.environment().library
        for path in paths if library and library.rtx else ():
            yield rtx.refuse_saving(session.project.label(path))


def _saved_by_this_run(session: ModelSession) -> list[Path]:
    saved = session.model.save_paths(session.options)
    return [path for path in saved_for_triton(session) if path in saved]


def applies(session: ModelSession) -> bool:
    return session.model.consumer == "Triton" or bool(saved_for_triton(session))


def saved_for_triton(session: ModelSession) -> list[Path]:
    """Return the paths in a Triton repository that the model's engine is meant for."""
    paths = session.model.destinations(session.options)
    return [p for p in paths if (folder := model_folder(p)) and not is_for_another_backend(folder)]


def consumer(session: ModelSession) -> Triton | None:
    settings, own = session.settings, session.model.triton and session.model.triton / FILE
    named = None if settings.triton is None else absolute(session.project.root, settings.triton)
    saved = (path.parent.parent / FILE for path in saved_for_triton(session))
    if not (given := named or own or next(filter(Path.exists, saved), None)):
        return None
    from pytest_trt.consumers.triton.consumer import Triton, config_file

    path, is_there = (
        config_file(given),
        session.model.source == "engine" and not session.model.unbuilt,
    )
    return Triton(
        path,
        session.project.label,
        auto_complete=session.options.auto_complete,
        holds_engine=path == own and (named is None or path.exists()) and is_there,
        gpu=lambda: session.model.target.compute_capability or _gpu(session),
        engine_in=partial(_engine_in, session),
        is_checked=lambda folder: _peer_in(session, folder) is not None,
    )


def for_another_gpu(session: ModelSession) -> str | None:
    """Return why this runner skips the file, if Triton would pick another on its GPU."""
    model = session.model
    if model.triton is None or not model.chosen_by_triton:
        return None
    from pytest_trt.consumers.triton.repository import ModelFolder

    with contextlib.suppress(Blocked, UsageError):
        folder = ModelFolder.read(model.triton, FILE)
        gpu = _gpu(session) if folder.depends_on_gpu else None
        if picked := gpu and folder.picked_instead(model.path, gpu):
            return f"on this GPU, of compute capability {gpu}, Triton picks {quote(picked.name)}"
    return None


def _gpu(session: ModelSession) -> str | None:
    with contextlib.suppress(Blocked):
        if device := session.environment().device:
            return device.compute_capability
    return None


def _peer_in(session: ModelSession, folder: Path) -> ModelSession | None:
    """Return a selected file whose Triton config is in `folder`, for this release if one is."""
    release = session.model.target.release
    for peer in sorted(session.peers.values(), key=lambda p: p.model.target.release != release):
        if folder == (configured_folder(peer.project, peer.settings) or peer.model.triton):
            return peer
    return None


def _engine_in(session: ModelSession, folder: Path) -> Snapshot | None:
    """Return the contract of another model of the repository: its engine's, or its snapshot."""
    if other := _peer_in(session, folder):
        with contextlib.suppress(Blocked), contextlib.ExitStack() as stack:
            stack.callback(other.stop_worker)
            return other.bindings().contract
        with contextlib.suppress(Blocked):
            return other.snapshot()
    return stored_contract(session.project, session.project.snapshots, folder)
