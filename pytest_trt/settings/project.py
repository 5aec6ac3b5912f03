"""The configuration file: `[tool.pytest-trt]` in pyproject.toml, or pytest-trt.toml."""

from __future__ import annotations

import datetime
import math
import re
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from pytest_trt.facts.base import Record, UsageError
from pytest_trt.facts.costs import parse_share
from pytest_trt.facts.expectations import (
    Budget,
    Dataset,
    Function,
    OutputSettings,
    Reference,
    Serving,
    Sweep,
    SweepCount,
)
from pytest_trt.facts.findings import Level
from pytest_trt.facts.pipelines import Pipeline
from pytest_trt.facts.precision import Precision
from pytest_trt.facts.requests import Kernels, ValueRange
from pytest_trt.facts.text import nearest, quote
from pytest_trt.files.git import work_tree
from pytest_trt.files.reading import read_bounded
from pytest_trt.files.snapshots import FOLDER
from pytest_trt.settings.options import Selector
from pytest_trt.settings.reasons import is_placeholder
from pytest_trt.settings.targets import Target as Target
from pytest_trt.settings.targets import in_order

MAX_MIB = 4
OWN_FILE, SHARED_FILE = "pytest-trt.toml", "pyproject.toml"
MISNAMED_FILES = ("pytest_trt.toml", ".pytest-trt.toml")
OUR_NAME = re.compile(r"pytest[-_.]?trt", re.IGNORECASE)


class ModelSettings(Record, frozen=True, rename="kebab"):
    engine: str | None = None
    onnx: str | None = None
    command: Annotated[str, Meta(pattern=r"\S")] | None = None
    depends: tuple[str, ...] = ()
    build: str = ""
    plugins: tuple[str, ...] = ()
    allow_host_code: bool = False
    accepts: tuple[Annotated[dict[str, tuple[int, ...]], Meta(min_length=1)], ...] = ()
    inputs: dict[str, ValueRange] = field(default_factory=dict)
    samples: str | None = None
    outputs: dict[str, OutputSettings] = field(default_factory=dict)
    target: Target | Annotated[tuple[Target, ...], Meta(min_length=1, max_length=64)] = Target()
    tactics: Literal["compare", "replay"] | None = None
    reference: bool | Annotated[str, Meta(min_length=1)] | Reference | None = None
    source: Function | None = None
    dataset: Dataset | None = None
    precision: Precision | None = None
    batch_consistency: bool | Annotated[tuple[str, ...], Meta(min_length=1)] = False
    repeatability: bool | Literal["close"] = False
    sweep: bool | SweepCount | Sweep = False
    guard_bytes: bool = False
    kernels: Kernels | None = None
    budget: Budget = Budget()
    triton: str | None = None
    deepstream: str | None = None
    labels: str | None = None
    callers: tuple[Annotated[str, Meta(pattern=r"\S")], ...] = ()
    script: str | None = None
    serving: Serving = Serving()

    @property
    def pattern(self) -> str | None:
        return self.engine or self.onnx

    @property
    def targets(self) -> tuple[Target, ...]:
        """At least one, from the oldest TensorRT on. With no `target`, it is an empty one."""
        return (self.target,) if isinstance(self.target, Target) else in_order(self.target)

    @property
    def selector(self) -> Selector:
        return "onnx" if self.onnx and not self.engine else "engine"

    @property
    def full_reference(self) -> Reference | None:
        """The reference, if these settings name its file."""
        given = Reference(self.reference) if isinstance(self.reference, str) else self.reference
        return given if isinstance(given, Reference) else None


class Waiver(Record, frozen=True, kw_only=True):
    """Allows a break of one rule until the end of a day (UTC). No `tensor` means all."""

    model: str | None = None  # None for a finding about the whole project.
    rule: str
    reason: Annotated[str, Meta(pattern=r"\S")]
    expires: datetime.date
    tensor: str | None = None
    change: str | None = None

    def __str__(self) -> str:
        tensor = "" if self.tensor is None else f" on {quote(self.tensor)}"
        change = "" if self.change is None else f" for {self.change!r}"
        return f"waiver of {self.rule}{tensor}{change}"


class Settings(Record, frozen=True):
    rules: dict[str, Level] = field(default_factory=dict)
    models: dict[str, ModelSettings] = field(default_factory=dict)
    waivers: tuple[Waiver, ...] = ()
    pipelines: dict[str, Pipeline] = field(default_factory=dict)

    def of_plan(self, name: str) -> ModelSettings:
        """Return the settings of `NAME.1`: those of NAME, with the keys of its own table on top."""
        own, usual = self.models.get(name, ModelSettings()), ModelSettings()
        keys = (key for key in own.__struct_fields__ if getattr(own, key) != getattr(usual, key))
        shared = self.models.get(whole_name(name), usual)
        return msgspec.structs.replace(shared, **{key: getattr(own, key) for key in keys})


def whole_name(name: str) -> str:
    """Return the name of the wrapper that a plan called `NAME.1` would be in."""
    return re.sub(r"\.[0-9]+$", "", name)


@dataclass(frozen=True)
class Project:
    """The settings, and the folder that their paths and the snapshots are relative to."""

    root: Path
    file: Path | None
    settings: Settings
    snapshot_dir: Path | None = None  # In place of the usual folder.
    top: Path | None = None  # In a monorepo, the root of the working folder's project.

    @property
    def snapshots(self) -> Path:
        return self.snapshot_dir or self.root / FOLDER

    def snapshot_path(self, model: str) -> Path:
        return self.snapshots / f"{model}.json"

    def label(self, path: Path) -> str:
        """Return a path as findings give it: relative to the run's root where it can be."""
        root = self.top or self.root
        return str(path.relative_to(root) if path.is_relative_to(root) else path)


def no_project() -> Project:
    """Return a project with no settings, in the working folder."""
    return Project(Path.cwd(), None, Settings())


def read_file(path: Path) -> bytes | None:
    """Return a configuration file, or None if there is none."""
    try:
        return read_bounded(path, MAX_MIB) if path.is_file() else None
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None


def find_table(
    start: Path,
    read: Callable[[Path], bytes | None] = read_file,
    label: Callable[[Path], str] = str,
) -> tuple[Path, dict[str, Any]] | None:
    """Return the nearest configuration at or above `start`, no higher than the git root."""
    top = work_tree(start)
    for folder in (start, *start.parents):
        found = []
        own, shared = folder / OWN_FILE, folder / SHARED_FILE
        for typo in (folder / name for name in MISNAMED_FILES):
            if read(typo) is not None:
                raise UsageError(f"Rename {label(typo)} to pytest-trt.toml.")
        if (data := read(own)) is not None:
            found.append((own, _parse(data, label(own))))
        if (data := read(shared)) is not None:
            tools = _parse(data, label(shared)).get("tool", {})
            for name in tools if isinstance(tools, dict) else ():
                if name == "pytest-trt":
                    found.append((shared, tools[name]))
                elif OUR_NAME.fullmatch(name):
                    raise UsageError(f"{label(shared)}: rename [tool.{name}] to [tool.pytest-trt].")
        if len(found) > 1:
            raise UsageError(
                f"Both {label(own)} and {label(shared)} configure pytest-trt. Keep one."
            )
        if found:
            return found[0]
        if folder == top:
            break
    return None


def load_project(start: Path, snapshot_dir: Path | None = None) -> Project:
    found = find_table(start)
    if found is None:
        return Project(work_tree(start) or start, None, Settings(), snapshot_dir)
    file, table = found
    if file.name == OWN_FILE and "tool" in table:
        raise UsageError(f"{file}: in this file, leave `tool.pytest-trt` out of the table names.")
    settings = convert(table, str(file))
    for index, waiver in enumerate(settings.waivers):
        if waiver.model is None and waiver.rule != "gate-weakened":
            raise UsageError(f"{file}: waivers[{index}] needs the `model` that it is for.")
        if is_placeholder(waiver.reason):
            raise UsageError(
                f"{file}: waivers[{index}].reason is a placeholder: {waiver.reason!r}. "
                "Replace it with a reason that reviewers can judge."
            )
    for name, model in settings.models.items():
        _check_model(model, f"{file}: models.{quote(name)}")
    for name, pipeline in settings.pipelines.items():
        try:
            links = pipeline.parsed()
        except ValueError as error:
            raise UsageError(f"{file}: pipelines.{quote(name)}.links: {error}") from None
        if pipeline.steps and all(link.producer != link.consumer for link in links):
            message = "`steps` needs a link from a model to itself."
            raise UsageError(f"{file}: pipelines.{quote(name)}: {message}")
    return Project(file.parent, file, settings, snapshot_dir)


def _check_build(model: ModelSettings, where: str) -> None:
    if model.command and (model.build or model.script is not None):
        raise UsageError(f"{where} has a command, which gives the flags. Take out build or script.")
    if model.command and not model.engine:
        raise UsageError(f"{where} has a command. Name the file that it writes with `engine`.")
    if model.depends and not model.command:
        raise UsageError(f"{where} has depends, which is only for a `command`.")
    if model.engine and model.onnx and (model.build or model.script is not None):
        raise UsageError(
            f"{where} has an engine, so nothing is built. Take out `engine`, or its build's flags."
        )
    if model.build and model.script is not None:
        raise UsageError(f"{where} has both build and script. Keep one.")


def _check_targets(model: ModelSettings, where: str) -> None:
    labels = [] if isinstance(model.target, Target) else [each.label for each in model.target]
    for index, label in enumerate(labels):
        if not label:
            keys = "tensorrt, compute-capability or platform"
            raise UsageError(f"{where}.target[{index}] is empty. Give it {keys}.")
        if label in labels[:index]:
            same = f"target[{labels.index(label)}]"
            raise UsageError(f"{where}.target[{index}] is the same as {same}. Keep one.")


def _check_model(model: ModelSettings, where: str) -> None:
    _check_build(model, where)
    _check_targets(model, where)
    for tensor, values in model.inputs.items():
        if not -math.inf < values.min <= values.max < math.inf:
            raise UsageError(
                f"{where}.inputs.{quote(tensor)} needs finite numbers with min <= max."
            )
    try:
        model.budget.checks()
    except ValueError as error:
        raise UsageError(f"{where}.budget.{error}") from None
    try:
        if model.serving.weight_streaming is not None:
            parse_share(model.serving.weight_streaming)
    except ValueError as error:
        raise UsageError(f"{where}.serving.weight-streaming: {error}") from None


def _parse(data: bytes, label: str) -> dict[str, Any]:
    try:
        return msgspec.toml.decode(data.decode("utf-8-sig"), type=dict[str, Any])
    except UnicodeDecodeError:
        raise UsageError(f"{label} is not UTF-8, which TOML requires. Save it as UTF-8.") from None
    except (ValueError, msgspec.DecodeError) as error:
        raise UsageError(f"{label} is not valid TOML: {error}") from None
    except RecursionError:
        raise UsageError(f"{label} is nested far deeper than any configuration.") from None


def convert(table: object, label: str) -> Settings:
    """Return `table` as settings, or raise an error that names the key at fault."""
    try:
        return msgspec.convert(table, Settings)
    except msgspec.ValidationError as error:
        raise UsageError(f"{label}: {_explain(table, Settings, '') or error}") from None


def _suits(value: object, kind: Any) -> bool:
    if isinstance(value, list):
        return typing.get_origin(_bare(kind)) is tuple
    if isinstance(value, dict):
        return isinstance(kind, type) and issubclass(kind, Record)
    return isinstance(value, str) and typing.get_origin(kind) is typing.Literal


def _bare(kind: Any) -> Any:
    return typing.get_args(kind)[0] if typing.get_origin(kind) is Annotated else kind


def _explain(value: Any, kind: Any, where: str) -> str | None:
    """Return the innermost fault. msgspec's own message leaves out the keys of a table."""
    try:
        msgspec.convert(value, kind)
        return None
    except msgspec.ValidationError as error:
        fault = f"{where.lstrip('.')}: {error}"
    if typing.get_origin(kind) in (types.UnionType, typing.Union):
        # Of `bool | Sweep`, a table can only be meant as the record, and a word as the choice.
        kind = next((each for each in typing.get_args(kind) if _suits(value, each)), kind)
    kind = _bare(kind)
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    parts: list[tuple[str, Any, Any]] = []
    if isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, Record):
        known = {member.encode_name: member.type for member in msgspec.structs.fields(kind)}
        for key in value:
            if key not in known:
                return f"unknown key {f'{where}.{quote(key)}'.lstrip('.')}. {nearest(key, known)}"
        parts = [(f"{where}.{key}", item, known[key]) for key, item in value.items()]
    elif isinstance(value, dict) and origin is dict:
        parts = [(f"{where}.{quote(key)}", item, arguments[1]) for key, item in value.items()]
    elif value and isinstance(value, list) and origin is tuple:
        parts = [(f"{where}[{index}]", item, arguments[0]) for index, item in enumerate(value)]
    elif origin is typing.Literal:
        return f"{fault}. {nearest(str(value), arguments)}"
    elif advice := _advice(where, value):
        return f"{where.lstrip('.')}: {advice}."
    return next(filter(None, (_explain(item, of, at) for at, item, of in parts)), fault)


def _advice(where: str, value: object) -> str | None:
    """Return how to write a value whose type or pattern would say too little."""
    if where.endswith(".reason"):
        return "a waiver needs a reason that reviewers can read"
    if where.endswith((".source", ".metric")):
        return 'name a file and a function in it, as in "model.py:load"'
    if where.endswith(".callers"):
        return 'write a list of files or globs, as in ["src/*.cpp"]'
    if ".budget." in where and not isinstance(value, str):
        return 'write a limit in quotes, with its unit: "120MiB", "3ms", "+5%"'
    if re.search(r"\.target(\[\d+\])?$", where):
        return 'write a table such as { tensorrt = "10.3" }, or a list of one or more such tables'
    if re.search(r"\.target(\[\d+\])?\.", where):
        example = "10.3" if where.endswith("tensorrt") else "8.7"
        return f'write a version in quotes, in the form of "{example}"'
    return None
