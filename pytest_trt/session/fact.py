"""A fact that is captured when it is first asked for, and then remembered."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar, final

from pytest_trt.facts.findings import Blocked
from pytest_trt.rules.failures.load import judge_disk

_T = TypeVar("_T")


@final
class Fact(Generic[_T]):
    def __init__(self, capture: Callable[[], _T]) -> None:
        self._capture = capture
        self._captured: list[_T] = []  # A fact can itself be None.
        self.blocked: Blocked | None = None

    def get(self) -> _T:
        """Return what was captured the first time, or raise what blocked it then."""
        if not self._captured and self.blocked is None:
            try:
                self._captured.append(self._capture())
            except Blocked as blocked:
                self.blocked = blocked
            except OSError as error:
                self.blocked = Blocked(judge_disk(str(error)))
        if self.blocked is not None:
            raise self.blocked
        return self._captured[0]

    @property
    def known(self) -> _T | None:
        """The fact if it has been captured, and else None."""
        return self._captured[0] if self._captured else None
