"""Hooks that a conftest.py or another plugin can implement. `model` is always the model's name.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from pytest_trt import Check, Finding, Report, Rule, Snapshot


def pytest_trt_add_checks() -> Iterable[Check] | None:
    """Return checks of your own. Each becomes a pytest item for every file that it applies to."""


def pytest_trt_rules() -> Iterable[Rule] | None:
    """Return rules of your own. They can be given levels and waivers like the built-in ones."""


def pytest_trt_check(
    model: str, contract: Snapshot, snapshot: Snapshot | None
) -> Iterable[Finding] | None:
    """Return findings about a model's contract. `snapshot` is what it is being judged against."""


def pytest_trt_inputs(
    model: str, profile: int, shapes: Mapping[str, tuple[int, ...]]
) -> Mapping[str, Any] | None:
    """Return NumPy arrays of these shapes for some or all of the inputs of one run."""


def pytest_trt_prepare_runtime(trt: Any, model: str) -> None:
    """Prepare the TensorRT module `trt` before a build or a load, say with Python plugins.

    This is called in the worker too, which imports the implementing module for that.
    """


def pytest_trt_report(report: Report) -> None:
    """Receive the report at the end of the run, once, also under xdist."""
