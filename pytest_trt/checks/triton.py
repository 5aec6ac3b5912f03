"""`triton`: Triton would serve the engine with the model's config."""

from __future__ import annotations

import contextlib
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pytest_trt.checks.consumers import judge_engine
from pytest_trt.consumers.triton.names import FILE
from pytest_trt.engine.session import Session
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.events import Events, Skipped
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import quote
from pytest_trt.files import snapshots
from pytest_trt.rules.table import RULES
from pytest_trt.settings.options import absolute

if TYPE_CHECKING:
    from pytest_trt.consumers.triton.consumer import Triton


def check(session: Session) -> Events:
    model = session.model
    if (server := consumer(session)) is None:
        return
    if model.absent:
        yield Skipped("the model has no plan")
    yield from server.judge_alone()
    if model.absent:
        return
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
    yield from judge_engine(session, server)


def consumer(session: Session) -> Triton | None:
    settings, own = session.settings, session.model.triton and session.model.triton / FILE
    named = None if settings.triton is None else absolute(session.project.root, settings.triton)
    if not (given := named or own):
        return None
    from pytest_trt.consumers.triton.consumer import Triton, config_file

    path = config_file(given)
    return Triton(
        path,
        session.project.label,
        auto_complete=session.options.auto_complete,
        holds_engine=path == own and (named is None or path.exists()),
        gpu=lambda: settings.target.compute_capability or _gpu(session),
        engine_in=partial(_engine_in, session),
    )


def for_another_gpu(session: Session) -> str | None:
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


def _gpu(session: Session) -> str | None:
    with contextlib.suppress(Blocked):
        if device := session.environment().device:
            return device.compute_capability
    return None


def _engine_in(session: Session, folder: Path) -> Snapshot | None:
    """Return the contract of another model of the repository: its engine's, or its snapshot."""
    other = next((peer for peer in session.peers.values() if peer.model.triton == folder), None)
    if other is not None:
        with contextlib.suppress(Blocked), contextlib.ExitStack() as stack:
            stack.callback(other.stop_worker)
            return other.bindings().contract
    with contextlib.suppress(snapshots.SnapshotError):
        return snapshots.read(
            session.project.snapshot_path(other.name if other else folder.name), ""
        )
    return None
