"""xdist's schedulers, made to keep all checks of a model on one worker.

The engine then loads once, and a model's files meet in the order of a serial run.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pytest
from xdist import scheduler


def make_scheduler(config: pytest.Config, log: Any, models: Mapping[str, str]) -> Any:
    """Return a scheduler, or None to leave the choice to xdist. `models` are by check id."""

    class ByLoad(scheduler.LoadScheduling):  # type: ignore[misc]
        def _send_tests(self, node: Any, num: int) -> None:
            def model(index: int) -> str | None:
                return models.get(self.collection[index])

            begun = set(map(model, self.pending[:num])) - {None}
            along = {index for index in self.pending[num:] if model(index) in begun}
            if along:
                self.pending[num:] = sorted(self.pending[num:], key=lambda i: i not in along)
            super()._send_tests(node, num + len(along))

    scoped = {
        "loadfile": scheduler.LoadFileScheduling,
        "loadscope": scheduler.LoadScopeScheduling,
        "loadgroup": scheduler.LoadGroupScheduling,
    }
    mode = config.getvalue("dist")
    if mode not in scoped:
        return ByLoad(config, log) if mode in ("load", "worksteal") else None

    class ByScope(scoped[mode]):  # type: ignore[misc, valid-type]
        def _split_scope(self, nodeid: str) -> str:
            model = models.get(nodeid)
            return super()._split_scope(nodeid) if model is None else f"pytest-trt {model}"

    return ByScope(config, log)
