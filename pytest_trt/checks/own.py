"""Users' own checks, and the small view of a model that they get."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, final

from pytest_trt.checks import BUILT_IN, Check, of_served_files
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.bindings import BindingReport
from pytest_trt.facts.events import Events
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.facts.text import quote
from pytest_trt.session import ModelSession
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.hooks import users_code

if TYPE_CHECKING:  # The default gate does without NumPy in pytest's own process.
    from pytest_trt.files.arrays import Arrays


@final
class Session:
    """One selected file of a model. Its engine is built and loaded at most once, in the worker.

    If the model cannot be built, loaded or run, a method ends the check with that finding.
    """

    __slots__ = ("_inner",)

    def __init__(self, inner: ModelSession) -> None:
        self._inner = inner

    @property
    def name(self) -> str:
        """The model's name."""
        return self._inner.name

    def contract(self) -> Snapshot:
        """Return the contract that the file has now."""
        return self._inner.contract()

    def bindings(self) -> BindingReport:
        """Return the engine's bindings or, with no GPU, those of its ONNX model."""
        return self._inner.bindings()

    def snapshot(self) -> Snapshot | None:
        """Return the model's stored snapshot, if it has one."""
        return self._inner.snapshot()

    def plan_path(self) -> Path:
        """Return the plan's file. For an ONNX model, that is the engine that was built from it."""
        return self._inner.plan_path()

    def files_of(self, name: str) -> list[Session]:
        """Return the sessions of another model's files. That model has to be selected."""
        return list(map(Session, self._inner.files_of(name)))

    def run(self, arrays: Mapping[str, Any] | None = None, profile: int = 0) -> Arrays:
        """Return the outputs by name. An input that is left out is generated at its opt shape.

        >>> session.run({"images": batch})["scores"]
        """
        return ModelExecutor(self._inner).run(dict(arrays or {}), profile)

    def __repr__(self) -> str:
        return f"<Session {self._inner.model.id}>"


@final
class Executor:
    """Runs a session's engine."""

    __slots__ = ("_session",)

    def __init__(self, session: Session) -> None:
        self._session = session

    def run(self, arrays: Mapping[str, Any] | None = None, profile: int = 0) -> Arrays:
        """Return what `session.run` does."""
        return self._session.run(arrays, profile)


def adopt(checks: Sequence[Check]) -> list[Check]:
    """Return users' checks in the form of the built-in ones, or raise if one is not sound."""
    taken = {check.name for check in BUILT_IN if check.subject == "file"}
    for check in checks:
        if not isinstance(check, Check) or not re.fullmatch(r"[\w-]+", check.name):
            raise UsageError(
                f"pytest_trt_add_checks: {check!r} is not a Check with a one-word name."
            )
        if not isinstance(check.rules, Sequence):
            raise UsageError(f"The rules of the check {check.name} have to be in a list.")
        if check.subject != "file":
            raise UsageError(f'The subject of the check {check.name} has to be "file".')
        if check.name in taken:
            raise UsageError(
                f"pytest_trt_add_checks: there already is a check {quote(check.name)}."
            )
        taken.add(check.name)
    return [of_served_files(_guarded(check)) for check in checks]


def _guarded(check: Check) -> Check:
    """Return the check with each of its functions given a `Session`, and run as users' code."""

    def run(inner: ModelSession, *case: object) -> Events:
        with users_code(f"The check {check.name}"):
            given: Any = check.run(Session(inner), *case)
            if given is not None and (yield from given) is not None:
                raise TypeError("it both yields and returns. Yield every finding.")

    def applies(inner: ModelSession) -> bool:
        with users_code(f"For {inner.model.id}, the check {check.name}"):
            return bool(check.applies(Session(inner)))

    def cases(inner: ModelSession) -> Iterable[object]:
        with users_code(f"For {inner.model.id}, the check {check.name}"):
            return list(check.cases(Session(inner))) if check.cases else ()

    return replace(check, run=run, applies=applies, cases=cases if check.cases else None)
