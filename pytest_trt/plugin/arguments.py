"""pytest's positional arguments, where they are the ids of checks."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.text import nearest
from pytest_trt.gate.jobs import Job
from pytest_trt.selection.sources import selector_of, split_part
from pytest_trt.settings.options import Selector, absolute
from pytest_trt.settings.targets import without_target


def patterns_in_ids(config: pytest.Config, root: Path) -> Iterator[tuple[Selector, str]]:
    """With no option, an id such as model.engine::load selects its own file."""
    for argument in map(str, config.args):
        file, separator, _ = argument.partition("::")
        file, part = split_part(without_target(file), root)
        if separator and (selector := selector_of(Path(file))):
            # An id starts at the project's root, and pytest prints it as if at its rootdir.
            typed = absolute(config.invocation_params.dir, file)
            places = (typed, root / file, root / os.path.relpath(typed, config.rootpath))
            if (path := next((place for place in places if place.exists()), None)) is None:
                option = f"--trt-{selector}=PATH"
                raise UsageError(f"{file} is not in the project. Add {option} to the id.")
            yield selector, str(path) if part is None else f"{path}#{part}"


def split_arguments(
    config: pytest.Config, arguments: Sequence[object], jobs: Sequence[Job]
) -> tuple[set[str], list[str]]:
    """Return the ids of the jobs that the arguments name, and the other arguments."""
    wanted, others = set[str](), []
    for argument in map(str, arguments):
        file, _, name = argument.partition("::")
        path = absolute(config.invocation_params.dir, file)
        own = [job for job in jobs if file == job.file] or [
            job
            for job in jobs
            if path == config.rootpath / job.file
            or (job.session and path == job.session.model.path)
        ]
        named = {job.id for job in own if name in ("", job.name, job.name.partition("[")[0])}
        if own and not named:
            raise UsageError(f"{argument} is not a check. {nearest(name, [j.name for j in own])}")
        if not own and selector_of(Path(without_target(file))):
            raise UsageError(
                f"{file} is not selected. Repeat the option for it, or quote the glob."
            )
        wanted |= named
        others += [] if own else [argument]
    return wanted, others
