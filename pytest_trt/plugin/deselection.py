"""Tell the checks that an option has deselected from those that a hook has dropped."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Sequence
from typing import Any

import pytest

from pytest_trt.gate.results import Results

# These deselect a test only when an option says so. A conftest.py calls the same hook unasked.
_ON_REQUEST = ("_pytest", "pytest_split", "pytest_trt")
_OUTPUT = "pytest_trt_collection"


def _is_on_request() -> bool:
    """Return whether the hook that is changing the collection now is one of `_ON_REQUEST`."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "pytest_collection_modifyitems":
            return frame.f_globals["__name__"].partition(".")[0] in _ON_REQUEST
    return False


class Deselection:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._deselected: list[str] = []

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        if _is_on_request():
            self._deselected += (item.nodeid for item in items)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        collection = [item.nodeid for item in session.items], self._deselected
        self._results.select(*collection)
        getattr(session.config, "workeroutput", {})[_OUTPUT] = collection

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if collection := getattr(node, "workeroutput", {}).get(_OUTPUT):
            self._results.select(*collection)
