"""One model's file, with its settings and what the options add to them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.build import BuildOptions
from pytest_trt.facts.build_settings import settings_of
from pytest_trt.facts.commands import RecordedBuild
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import BuilderSettings
from pytest_trt.facts.text import escaped, quote
from pytest_trt.facts.wrapped import NO_CLAIMS, Claims, Wrapped
from pytest_trt.files.atomic import real_path
from pytest_trt.files.git import work_tree
from pytest_trt.selection import scripts, triton
from pytest_trt.selection.patterns import expand_samples, no_match
from pytest_trt.settings.options import Options, Selector, absolute
from pytest_trt.settings.project import ModelSettings, Project, Target, no_project
from pytest_trt.settings.targets import snapshot_name
from pytest_trt.trtexec import Line, parse_line

if TYPE_CHECKING:  # The consumers are imported only for a model that has one.
    from pytest_trt.consumers.deepstream.building import NvinferBuild


@dataclass(frozen=True)
class Model:
    """One file of a model. A project's files with one `name` share its snapshot and settings."""

    name: str
    path: Path
    source: Selector
    named: bool = False  # By the user, who thereby says that files with this name are one model.
    triton: Path | None = None  # Its folder, as a model of a Triton repository.
    chosen_by_triton: bool = False  # A folder is selected, and Triton's rules lead to this file.
    id: str = ""
    settings: ModelSettings = field(default_factory=ModelSettings)
    line: Line = field(default_factory=Line)
    scripted: bool = False  # The line is the one in the model's `script`.
    nvinfer: NvinferBuild | None = None  # If the line is what the `deepstream` config asks for.
    no_line: Finding | None = None  # Why that config gives none.
    plugins: tuple[Path, ...] = ()
    # By name: the files or, for an assertion, the arrays themselves.
    samples: Mapping[str, Path | dict[str, Any]] = field(default_factory=dict)
    allow_host_code: bool = False
    project: Project = field(default_factory=no_project)
    prefix: str = ""  # The project's folder, where another project has a model of this name.
    unbuilt: bool = False  # A configured engine that is not there, where the GPU is optional.
    manifest: Path | None = None  # Of an engine file. With no GPU, it stands for the engine.
    command: str | None = None  # What has to run first, to write the engine at `path`.
    recorded: RecordedBuild | None = None  # What it has asked of TensorRT, once it has run.
    wrapped: Wrapped | None = None
    part: int | None = None  # Of a wrapper with several plans. It ends the name.
    plans_in_file: int = 1
    fleet: tuple[Target, ...] = ()  # All the targets, if `settings` has one of several.
    repeats: bool = False  # An engine file that is run for another of its targets.

    @property
    def whole(self) -> str:
        """The name that all plans of a wrapper have in common."""
        return self.name if self.part is None else self.name.removesuffix(f".{self.part}")

    @property
    def fragment(self) -> str:
        """What follows the file's path where it holds several plans."""
        return f"#{self.part}" if self.plans_in_file > 1 else ""

    @property
    def claims(self) -> Claims:
        return self.wrapped.claims if self.wrapped else NO_CLAIMS

    @property
    def build(self) -> BuildOptions:
        return self.line.options

    @property
    def target(self) -> Target:
        return self.settings.targets[-1]

    @property
    def file_id(self) -> str:
        """The id that this file has in common for all its targets."""
        return self.id.removesuffix(f"@{self.target.label}") if self.fleet else self.id

    @property
    def snapshot_name(self) -> str:
        """The model's name, unless this target's TensorRT has a snapshot of its own."""
        if not self.fleet:
            return self.name
        path = self.project.snapshot_path
        return snapshot_name(self.name, self.target, self.fleet, lambda stem: path(stem).exists())

    @property
    def is_engine_file(self) -> bool:
        """Whether the engine is given, and not built by us or by a command."""
        return self.source == "engine" and not self.command

    @property
    def is_from_onnx(self) -> bool:
        """Whether the engine is known to be an ONNX model, built with the options `build`."""
        return self.source == "onnx" or bool(self.recorded and self.recorded.model)

    @property
    def builder_settings(self) -> BuilderSettings | None:
        """What a snapshot stores of the build, if that is known."""
        if self.recorded:
            return self.recorded.settings
        return settings_of(self.build) if self.source == "onnx" else None

    @property
    def title(self) -> str:
        """What reports call the model."""
        return self.prefix + self.name

    def destinations(self, options: Options) -> list[Path]:
        """Return where the engine that is built from this file belongs, saved by us or not."""
        if self.source != "onnx":
            return []
        wanted = (options.save and options.save / f"{self.name}.engine", self.build.save_engine)
        return list(dict.fromkeys(absolute(options.start, path) for path in wanted if path))

    def save_paths(self, options: Options) -> list[Path]:
        """Return where this run saves the engine. A pasted line never leads out of the checkout."""
        if options.save is None or self.source != "onnx":
            return []
        asked, *pasted = self.destinations(options)
        homes = (work_tree(self.project.root) or self.project.root, options.save)
        inside = (
            p for p in pasted if any(real_path(p).is_relative_to(real_path(h)) for h in homes)
        )
        return [asked, *inside]

    def is_saved_in_place(self, options: Options) -> bool:
        """Return whether this is an engine file inside the folder of `--trt-save`."""
        folder = options.save if self.source == "engine" else None
        return bool(folder and real_path(self.path.parent).is_relative_to(real_path(folder)))

    @property
    def absent(self) -> bool:
        """Whether this stands for a Triton model that has no plan at all."""
        return self.chosen_by_triton and not self.unbuilt and not os.path.lexists(self.path)

    @property
    def consumer(self) -> str | None:
        if self.triton or self.settings.triton is not None:
            return "Triton"
        return None if self.settings.deepstream is None else "DeepStream"


def complete(
    model: Model, options: Options, *, to_run: bool, deepstream: Path | None = None
) -> Model:
    """Return the model with its settings, and with what the options add to them.

    `deepstream` is an nvinfer config that takes the place of the model's own.
    """
    project = model.project
    settings = project.settings.models.get(model.name, ModelSettings())
    if model.part is not None:
        settings = project.settings.of_plan(model.name)
    try:
        line = _line(model, settings, options, to_run) if model.source == "onnx" else Line()
    except UsageError as error:
        raise UsageError(f"{quote(model.name)}: {error}") from None
    nvinfer, no_line = _by_nvinfer(model, settings, options, deepstream)
    build = nvinfer.options if nvinfer else line.options
    if options.timing_cache is not None:
        build = msgspec.structs.replace(build, timing_cache=str(options.timing_cache))
    configured = (project.root / plugin for plugin in settings.plugins)
    plugins = (*configured, *options.plugins, *map(Path, build.plugins))
    for plugin in (*plugins, *map(Path, build.plugins_to_serialize)):
        # A GPU would find it unloadable. A command may be what compiles it.
        if not (plugin.is_file() or options.gpu_optional or model.command):
            raise UsageError(f"The plugin library {plugin} does not exist.")
    samples = samples_of(project, model.name, settings.samples if to_run else None)
    for path in (model.path, *plugins, *samples.values()):
        if escaped(path) != str(path):
            raise UsageError(f"The path {escaped(path)} is not UTF-8. Rename it.")
    folder = model.triton if model.source == "engine" else None
    # Another backend's model loads the plan in its own way.
    served = folder and (model.chosen_by_triton or triton.is_served_by_tensorrt(folder))
    return replace(
        model,
        settings=settings,
        line=replace(line, options=build),
        scripted=model.source == "onnx" and options.build is None and settings.script is not None,
        nvinfer=nvinfer,
        no_line=no_line,
        plugins=plugins,
        samples=samples,
        allow_host_code=settings.allow_host_code or options.allow_host_code,
        triton=folder if served else None,
    )


def _line(model: Model, settings: ModelSettings, options: Options, to_run: bool) -> Line:
    root, saved_from = model.project.root, model.path if to_run else None
    if options.build is not None:
        return parse_line(options.build, options.start, saved_from)
    if settings.script is not None:
        script = absolute(root, settings.script)
        configured = settings.onnx is not None and absolute(root, settings.onnx) == model.path
        return scripts.line_for(script, model.path, model.name, root, exact=configured)
    return parse_line(settings.build, root, saved_from)


def _by_nvinfer(
    model: Model, settings: ModelSettings, options: Options, config: Path | None
) -> tuple[NvinferBuild | None, Finding | None]:
    project = model.project
    own = settings.build or settings.script or settings.command or settings.engine
    if model.source != "onnx" or own or options.build is not None:
        return None, None
    if config is None and settings.deepstream is None:
        return None, None
    from pytest_trt.selection.nvinfer import build_of

    if config:
        return build_of(config, str, model.path)
    return build_of(absolute(project.root, settings.deepstream or ""), project.label, model.path)


def samples_of(project: Project, name: str, pattern: str | None) -> dict[str, Path]:
    """Return the sample files, by the names that they have in the ids of checks."""
    if pattern is None:
        return {}
    if not (paths := expand_samples(project.root, pattern)):
        raise no_match(f"{project.file}: models.{quote(name)}.samples = {pattern!r}", (".npz",))
    common = os.path.commonpath([path.parent for path in paths])
    return {str(path.relative_to(common)).removesuffix(".npz"): path for path in paths}
