"""Which of a model's targets a runner builds and runs for."""

from __future__ import annotations

import platform
from collections.abc import Sequence

from pytest_trt.facts.captured import Environment
from pytest_trt.facts.findings import Finding
from pytest_trt.rules.table import RULES
from pytest_trt.settings.targets import Target


def this_platform() -> str:
    return f"linux-{platform.machine()}"


def _matches(target: Target, runner: Environment) -> tuple[bool, ...]:
    """Return whether the runner has the target's TensorRT, GPU and platform."""
    gpu = runner.device and runner.device.compute_capability
    return (
        runner.library is not None and target.takes(runner.library.version),
        target.compute_capability in (None, gpu),
        target.platform in (None, this_platform()),
    )


def nearest_target(targets: Sequence[Target], runner: Environment) -> Target | None:
    """Return the target that is most like the runner, of those that would get its bindings."""
    major = int(runner.library.version.partition(".")[0]) if runner.library else None
    alike = (t for t in reversed(targets) if t.major is None or (t.major == 8) == (major == 8))

    def likeness(target: Target) -> tuple[bool, ...]:
        has_tensorrt, *others = _matches(target, runner)
        return has_tensorrt, target.major in (None, major), *others

    return max(alike, key=likeness, default=None)


def is_built_for(target: Target, targets: Sequence[Target], runner: Environment) -> bool:
    """A runner that is like no target still runs the model, as it does with one target."""
    return all(_matches(target, runner)) or target == nearest_target(targets, runner)


def left_to_another(target: Target, runner: Environment) -> Finding:
    return RULES["target-unverified"].finding(
        f"The target {target.label} is judged as with no GPU, "
        f"since this runner has {runner.library} on {runner.device}.",
        remedy='Run a job for each target, and set rules = { target-unverified = "warning" }. '
        "Merge the reports with `pytest-trt report`, which fails if no job verifies a target.",
    )
