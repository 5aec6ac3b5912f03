"""Which files are checked, what their models are called, and which ids their checks get."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.build import BuildOptions
from pytest_trt.facts.text import escaped, nearest, quote
from pytest_trt.selection import triton
from pytest_trt.selection.patterns import expand, find, no_match
from pytest_trt.selection.sources import suffixes_of
from pytest_trt.settings.monorepo import Projects
from pytest_trt.settings.options import Options, Selector, absolute
from pytest_trt.settings.project import ModelSettings, Project, no_project
from pytest_trt.trtexec import Line, parse_line, scripts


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
    plugins: tuple[Path, ...] = ()
    # By name: the files or, for an assertion, the arrays themselves.
    samples: Mapping[str, Path | dict[str, Any]] = field(default_factory=dict)
    allow_host_code: bool = False
    project: Project = field(default_factory=no_project)
    prefix: str = ""  # The project's folder, where another project has a model of this name.
    unbuilt: bool = False  # A configured engine that is not there, where the GPU is optional.

    @property
    def build(self) -> BuildOptions:
        return self.line.options

    @property
    def title(self) -> str:
        """What reports call the model."""
        return self.prefix + self.name

    def save_paths(self, options: Options) -> list[Path]:
        """Return where the engine that is built from this file is to be saved."""
        if self.source != "onnx":
            return []
        wanted = (options.save and options.save / f"{self.name}.engine", self.build.save_engine)
        return list(dict.fromkeys(absolute(options.start, path) for path in wanted if path))

    @property
    def absent(self) -> bool:
        """Whether this stands for a Triton model that has no plan at all."""
        return self.chosen_by_triton and not self.unbuilt and not os.path.lexists(self.path)

    @property
    def consumer(self) -> str | None:
        if self.triton or self.settings.triton is not None:
            return "Triton"
        return None if self.settings.deepstream is None else "DeepStream"


def select(projects: Projects, options: Options) -> list[Model]:
    """Return the files that the options match and, with `--trt`, every configured model's."""
    root = projects.working.root
    models = [m for pattern in options.patterns for m in _match(projects, options.start, *pattern)]
    if options.configured or options.models:
        given = {(model.project.root, model.name) for model in models if model.named}
        for project, name in _wanted(projects, options.models):
            models += [] if (project.root, name) in given else _configured(project, name, options)
    models = list({(m.project.root, m.name, m.path): m for m in models}.values())
    _refuse_clashes(models)
    homes = Counter(name for _, name in {(model.project.root, model.name) for model in models})
    for index, model in enumerate(models):
        if homes[model.name] > 1 and model.project.root != root:
            models[index] = replace(model, prefix=f"{model.project.label(model.project.root)}/")
    return [
        replace(complete(model, options, to_run=True), id=escaped(id))
        for model, id in zip(models, _ids(models, root), strict=True)
    ]


def _wanted(projects: Projects, patterns: Sequence[str]) -> list[tuple[Project, str]]:
    """Return the configured models that some pattern names, or all if there is no pattern."""
    working = projects.working
    configured = {
        (project.root / name).relative_to(working.root).as_posix(): (project, name)
        for project in projects.below(working.root)
        for name in project.settings.models
    }
    if not configured:
        where = working.file or "pyproject.toml or pytest-trt.toml"
        option = "--trt-model" if patterns else "--trt"
        raise UsageError(f"{option} checks configured models, and {where} lists none.")
    chosen = set[str]()
    for pattern in patterns or ("*",):
        matching = {
            title
            for title, (_, name) in configured.items()
            if any(each == pattern or fnmatchcase(each, pattern) for each in (name, title))
        }
        if not matching:
            hint = nearest(pattern, (name for _, name in configured.values()))
            raise UsageError(f"--trt-model={pattern} is no configured model. {hint}")
        chosen |= matching
    return [model for title, model in configured.items() if title in chosen]


def owner(projects: Projects, path: Path, source: Selector) -> Model:
    """Return the model that one file belongs to, for a command."""
    return _owners(projects, None, Path(os.path.abspath(path)), source, None)[0]


def _found(
    project: Project, name: str | None, path: Path, source: Selector, chosen_from: Path | None
) -> Model:
    folder = chosen_from or triton.model_folder(path)
    named, chosen = name is not None, chosen_from is not None
    if name is None:
        name = folder.name if folder else path.stem
    return Model(name, path, source, named, folder, chosen, path.name, project=project)


def _match(projects: Projects, start: Path, source: Selector, value: str) -> list[Model]:
    name, _, rest = value.partition("=")
    for given, pattern in ((None, value), (name, rest)):
        # An unset shell variable must not mean "every engine below the working folder".
        if pattern and (files := find(projects.working, start, pattern, source)):
            return [
                model
                for path, folder in files.items()
                for model in _owners(projects, given, path, source, folder)
            ]
    raise no_match(f"--trt-{source}={value}", suffixes_of(source))


def _owners(
    projects: Projects, given: str | None, path: Path, source: Selector, folder: Path | None
) -> list[Model]:
    """Return the file as the nearest project's, unless only the working one configures it."""
    nearest = projects.nearest(path.parent)
    for project in (nearest, projects.working):
        owners = [
            _found(project, name, path, source, folder)
            for name, settings in project.settings.models.items()
            if given is None
            and (pattern := getattr(settings, source))
            and path in expand(project.root, pattern, suffixes_of(source))
        ]
        by_name = _found(project, given, path, source, folder)
        settings = project.settings.models.get(by_name.name)
        # A model that has other files is not this one just for having its name.
        if owners or (settings and (given or project is nearest or not settings.pattern)):
            return owners or [by_name]
    return [_found(nearest, given, path, source, folder)]


def _configured(project: Project, name: str, options: Options) -> list[Model]:
    settings = project.settings.models[name]
    source: Selector = "onnx" if settings.onnx else "engine"
    where = f"{project.file}: models.{quote(name)}"
    if not (pattern := settings.pattern):
        raise UsageError(f"{where} needs engine or onnx, or --trt-engine={name}=PATH.")
    files = find(project, project.root, pattern, source)
    optional = source == "engine" and options.gpu_optional
    if not files and not optional:
        raise no_match(f"{where}.{source} = {pattern!r}", suffixes_of(source))
    return [
        replace(
            _found(project, name, path, source, folder),
            unbuilt=optional and not (files and os.path.lexists(path)),
        )
        for path, folder in (files or {absolute(project.root, pattern): None}).items()
    ]


def _refuse_clashes(models: list[Model]) -> None:
    groups: dict[tuple[Path, str], list[Model]] = defaultdict(list)
    for model in models:
        if not re.fullmatch(r"[^/\\]+", model.name) or not model.name.isprintable():
            raise UsageError(f"{model.name!r} cannot name a model: it names the snapshot's file.")
        # Some file systems ignore case.
        groups[model.project.snapshots, model.name.casefold()].append(model)
    for group in groups.values():
        folders = {model.triton for model in group}
        related = (
            all(model.named for model in group)
            or (len(folders) == 1 and None not in folders)
            or len({model.source for model in group}) == len(group)  # An engine and its ONNX.
        )
        if not related or len({(model.project.root, model.name) for model in group}) > 1:
            files = " and ".join(str(model.path) for model in group[:4])
            raise UsageError(
                f"{files} would share the snapshot of {quote(group[0].name)}. Name each with "
                f"--trt-{group[0].source}=NAME=PATH: different names for different models, "
                "one name for versions or per-GPU files of one model."
            )


def _ids(models: list[Model], root: Path) -> list[str]:
    """Return ids that are unique, and hold no folder that depends on the machine if they can."""
    owners = Counter(model.path for model in models)
    ids = {path: path.relative_to(root).as_posix() for path in owners if path.is_relative_to(root)}
    lengths = {path: 3 if triton.model_folder(path) else 1 for path in owners if path not in ids}
    clashing = list(lengths)
    while clashing:
        ids |= {path: Path(*path.parts[-lengths[path] :]).as_posix() for path in clashing}
        uses = Counter(ids.values())
        clashing = [path for path in lengths if uses[ids[path]] > 1]
        lengths |= {path: lengths[path] + 1 for path in clashing}
    return [ids[m.path] if owners[m.path] == 1 else f"{m.title}@{ids[m.path]}" for m in models]


def complete(model: Model, options: Options, *, to_run: bool) -> Model:
    """Return the model with its settings, and with what the options add to them."""
    project = model.project
    settings = project.settings.models.get(model.name, ModelSettings())
    try:
        line = _line(model, settings, options, to_run) if model.source == "onnx" else Line()
    except UsageError as error:
        raise UsageError(f"{quote(model.name)}: {error}") from None
    build = line.options
    if options.timing_cache is not None:
        build = msgspec.structs.replace(build, timing_cache=str(options.timing_cache))
    configured = (project.root / plugin for plugin in settings.plugins)
    plugins = (*configured, *options.plugins, *map(Path, build.plugins))
    for plugin in (*plugins, *map(Path, build.plugins_to_serialize)):
        if not plugin.is_file() and not options.gpu_optional:  # A GPU would find it unloadable.
            raise UsageError(f"The plugin library {plugin} does not exist.")
    folder = model.triton if model.source == "engine" else None
    # Another backend's model loads the plan in its own way.
    served = folder and (model.chosen_by_triton or triton.is_served_by_tensorrt(folder))
    return replace(
        model,
        settings=settings,
        line=replace(line, options=build),
        plugins=plugins,
        samples=samples_of(project, model.name, settings.samples if to_run else None),
        allow_host_code=settings.allow_host_code or options.allow_host_code,
        triton=folder if served else None,
    )


def _line(model: Model, settings: ModelSettings, options: Options, to_run: bool) -> Line:
    root, saved_from = model.project.root, model.path if to_run else None
    if options.build is not None:
        return parse_line(options.build, options.start, saved_from)
    if settings.script is not None:
        return scripts.line_for(absolute(root, settings.script), model.path, model.name, root)
    return parse_line(settings.build, root, saved_from)


def samples_of(project: Project, name: str, pattern: str | None) -> dict[str, Path]:
    """Return the sample files, by the names that they have in the ids of checks."""
    if pattern is None:
        return {}
    if not (paths := expand(project.root, pattern, (".npz",))):
        raise no_match(f"{project.file}: models.{quote(name)}.samples = {pattern!r}", (".npz",))
    common = os.path.commonpath([path.parent for path in paths])
    return {escaped(path.relative_to(common)).removesuffix(".npz"): path for path in paths}
