"""Each case that has a golden file, and the inputs that the file was recorded with."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pytest_trt.checks.outputs.expected import read_expected
from pytest_trt.checks.outputs.golden_files import golden_path
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.snapshot import Point
from pytest_trt.facts.text import quote
from pytest_trt.files.arrays import Expected, digest
from pytest_trt.rules.table import RULES
from pytest_trt.session import ModelSession
from pytest_trt.session.feeds import Feed, FeedSources, all_sources
from pytest_trt.session.onnx_model import unusable


@dataclass(frozen=True)
class GoldenCase:
    """A file names the values that were chosen for it, so it holds whatever is chosen later."""

    sources: FeedSources
    path: Path
    label: str

    @cached_property
    def stored(self) -> Expected | None:
        return read_expected(self.path, self.label) if self.path.exists() else None

    @cached_property
    def feed(self) -> Feed:
        return self.sources.feed(self.stored.values if self.stored else {})

    def is_users_own(self) -> bool:
        return self.stored is not None and self.stored.inputs is None

    def is_current(self) -> bool:
        """Return whether there is a file, and it is for the inputs that the settings give."""
        return self.stored is not None and self.stored.inputs in (None, digest(self.feed.arrays))

    def read(self) -> tuple[Feed, Expected]:
        """Return the inputs and their outputs, or raise if the file is missing or for others."""
        if self.stored is None:
            remedy = "Run --trt-update with a model that you trust, and commit the files."
            message = f"There is no {self.label}."
            raise Blocked(RULES["baseline-missing"].finding(message, remedy=remedy))
        if not self.is_current():
            held = f"{quote(self.label)} holds the outputs of other inputs"
            raise Blocked(RULES["baseline-outdated"].finding(f"{held} than those of {self.feed}."))
        return self.feed, self.stored


def golden_cases(
    session: ModelSession, place: Path, points: Sequence[Point]
) -> Iterator[GoldenCase]:
    label, samples = session.project.label, session.model.samples.values()
    for sources in all_sources(session, points):
        name = sources.name
        path = golden_path(place, session.name, name)
        # Recording beside a file of the user's own would put the engine's outputs in its place.
        for meant in (place, path.with_name(f"{Path(name.removeprefix('sample-')).name}.npz")):
            if not path.exists() and meant.is_file() and meant not in samples:
                reason = f"It would not be read: the outputs of {name} go in {label(path)}"
                raise unusable(label(meant), f"{reason}. Rename it, or move it away")
        yield GoldenCase(sources, path, label(path))
