"""Tell the checks that the command line has deselected from those that anything else has."""

from __future__ import annotations

import inspect
import shlex
import traceback
from collections.abc import Sequence
from typing import Any

import pytest

from pytest_trt.gate.results import Results
from pytest_trt.plugin.typed import NOT_TYPED, is_added, typed

# The hooks that deselect a test only when an option says so, and the names of those options.
# A conftest.py calls `pytest_deselected` unasked.
_ON_REQUEST: dict[str, dict[str, str]] = {
    "_pytest.main": {"deselect": "--deselect"},
    "_pytest.mark": {"markexpr": "-m"},
    "_pytest.cacheprovider": {"lf": "--lf", "last_failed_no_failures": "--lfnf"},
    "_pytest.stepwise": {"stepwise": "--sw"},
    "pytest_split.plugin": {"group": "--group"},
}
_OUTPUT = "pytest_trt_collection"


def _options_at_work() -> dict[str, str] | None:
    """Return the options of the hook that is changing the collection now, if it has any."""
    by_keyword = False
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        by_keyword |= frame.f_code.co_name == "deselect_by_keyword"
        if frame.f_code.co_name == "pytest_collection_modifyitems":
            options = _ON_REQUEST.get(frame.f_globals["__name__"])
            return {"keyword": "-k"} if options and by_keyword else options
    return None


class Deselection:
    def __init__(self, config: pytest.Config, results: Results) -> None:
        self._config, self._results = config, results
        # By id: what has deselected the test, or None if that was the command line.
        self._deselected: dict[str, str | None] = {}

    def by_ids(self, items: Sequence[pytest.Item], *, are_typed: bool) -> None:
        """Deselect the checks that pytest's arguments do not name."""
        cause = "A file or an id is in addopts or testpaths, and not on the command line"
        self._deselected |= {item.nodeid: None if are_typed else cause for item in items}
        self._config.hook.pytest_deselected(items=items)

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        if (options := _options_at_work()) is None:
            return
        added = [self._text(*each) for each in options.items() if is_added(self._config, each[0])]
        cause = f"`{added[0]}` {NOT_TYPED}" if added else None
        # --deselect adds up, so each of its checks has its own cause.
        named = tuple(typed(self._config).deselect or ()) if "deselect" in options else ()
        for id in (item.nodeid for item in items):
            self._deselected[id] = None if id.startswith(named) else cause

    def _text(self, name: str, flag: str) -> str:
        value = getattr(self._config.option, name)
        return f"{flag} {shlex.quote(value)}" if isinstance(value, str) else flag

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        collection = [item.nodeid for item in session.items], self._deselected
        self._results.select(*collection)
        getattr(session.config, "workeroutput", {})[_OUTPUT] = collection

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if collection := getattr(node, "workeroutput", {}).get(_OUTPUT):
            self._results.select(*collection)
