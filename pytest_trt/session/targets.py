"""The sessions of a model with several targets. A runner's GPU serves those that it is like."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from pytest_trt.facts.captured import Environment
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.requests import Setup
from pytest_trt.rules.contract.runners import is_built_for, nearest_target
from pytest_trt.runtime import modules
from pytest_trt.worker.connection import WorkerConnection

if TYPE_CHECKING:
    from pytest_trt.session import ModelSession


def runner_of(session: ModelSession) -> Environment:
    """Return the TensorRT and the GPU that this machine has for a file. All files share that."""
    model = session.model
    usual = modules.for_plan(session.file().rtx) if model.is_engine_file else modules.MODULES
    libraries = (session.library,) if session.library else usual
    setup = Setup(libraries, to_build=not (model.is_engine_file or model.command))

    def ask() -> Environment:
        connection = WorkerConnection(lambda: setup, session.options.timeout, session.show_progress)
        try:
            return connection.start()
        finally:
            connection.stop()

    return next(iter(session.peers.values())).once(setup, ask)


def is_for_another_runner(session: ModelSession) -> bool:
    model = session.model
    if model.id == model.file_id or (model.unbuilt and not model.command):
        return False
    runner = runner_of(session)
    if runner.device is None or runner.library is None:
        return False
    if not model.is_engine_file:
        return not is_built_for(model.target, model.fleet, runner)
    # Loading an engine on another GPU can show whether it suits a target, so only TensorRT counts.
    here = {target for target in model.fleet if target.takes(runner.library.version)}
    return bool(here) and here.isdisjoint(each.model.target for each in of_the_same_file(session))


def left_to_another(session: ModelSession, blocked: Blocked) -> str | None:
    """Return why a check is skipped, if it needs the GPU that this target does not get."""
    if blocked.finding.rule != "gpu-missing" or not session.is_for_another_runner():
        return None
    return f"this runner's GPU is not used for the target {session.model.target.label}"


def of_the_same_file(session: ModelSession) -> list[ModelSession]:
    return [peer for peer in session.peers.values() if peer.model.file_id == session.model.file_id]


def by_file(sessions: Iterable[ModelSession]) -> list[list[ModelSession]]:
    files: dict[str, list[ModelSession]] = {}
    for session in sessions:
        files.setdefault(session.model.file_id, []).append(session)
    return list(files.values())


def leading(sessions: Sequence[ModelSession]) -> ModelSession:
    """Of one file's sessions, return the one that this machine runs and saves the engine for."""
    first = sessions[0]
    if len(sessions) == 1 or first.model.is_engine_file:
        return first
    nearest = nearest_target(first.model.fleet, runner_of(first))
    return next((each for each in sessions if each.model.target == nearest), first)


def to_save(sessions: Iterable[ModelSession]) -> list[ModelSession]:
    """Return one session for each file, but none for an engine that another runner checks."""
    leaders = map(leading, by_file(sessions))
    return [s for s in leaders if not (s.model.is_engine_file and s.is_for_another_runner())]


def one_for_each_file(sessions: Iterable[ModelSession], asker: ModelSession) -> list[ModelSession]:
    """Return each file's session for the asker's target, or else its leading one."""
    target = asker.model.target
    return [
        next((each for each in file if each.model.target == target), None) or leading(file)
        for file in by_file(sessions)
    ]
