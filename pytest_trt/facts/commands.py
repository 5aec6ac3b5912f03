"""What a model's `command` did: how it ended, and what it asked of TensorRT."""

from __future__ import annotations

from typing import Literal

from msgspec import field

from pytest_trt.facts.base import Record
from pytest_trt.facts.build import BuildOptions, Derived
from pytest_trt.facts.captured import Failure
from pytest_trt.facts.snapshot import BuilderSettings


class RecordedBuild(Record, frozen=True):
    """One build. With no `settings`, it had a flag that is not understood, which `unread` tells."""

    by: Literal["python", "trtexec"]
    options: BuildOptions
    settings: BuilderSettings | None
    onnx: str | None  # The file that was parsed, or a copy if the command did not leave it.
    is_model: bool = True  # Whether the network was built as the parser left it.
    network: Derived | None = None  # With no GPU, the bindings of one that was not.
    refusal: Failure | None = None  # Why those could not be read.
    conflicts: tuple[str, ...] = ()
    unread: str = ""
    words: tuple[str, ...] = ()  # trtexec's flags, as `Line` has them.
    had_calibration_cache: bool = False  # Whether the file of --calib was there for trtexec.

    @property
    def model(self) -> str | None:
        return self.onnx if self.is_model else None


class WrittenEngine(Record, frozen=True):
    path: str
    signature: list[int] | None
    build: RecordedBuild | None
    is_plan: bool  # Or a stand-in for one.


class CommandRun(Record, frozen=True, kw_only=True):
    """`engines` has the files that it wrote, for each `engine` of the models that share it."""

    status: int | None  # None if it ran out of time.
    seconds: float
    output: tuple[str, ...]  # Its last lines.
    stood_in_for: str | None  # The version of TensorRT, if there was no GPU.
    engines: dict[str, tuple[WrittenEngine, ...]]
    other_plans: tuple[str, ...] = ()  # What it wrote instead, if an engine is missing.
    sources: tuple[str, ...] = ()
    names: dict[str, tuple[str, int]] = field(default_factory=dict)  # With their file and line.
    ill_equipped: str | None = None  # A Python that lacks what the stand-in needs.
    faults: tuple[str, ...] = ()  # Of the recorder.


class CommandReport(Record, frozen=True):
    """What was recorded of the build that a model's `command` made."""

    onnx: str | None
    settings: BuilderSettings | None
    api_names: dict[str, str]  # Each with the file and line of its first use.
