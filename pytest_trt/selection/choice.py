"""Which files are checked, and which ids their checks get."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.text import count, nearest, quote
from pytest_trt.files.reading import refuse_url
from pytest_trt.selection import triton
from pytest_trt.selection.manifests import in_store, with_manifest
from pytest_trt.selection.models import Model, complete
from pytest_trt.selection.owners import Owners, found
from pytest_trt.selection.patterns import expand, find, no_match
from pytest_trt.selection.sources import SUFFIXES, split_part
from pytest_trt.selection.targets import for_each_target
from pytest_trt.settings.monorepo import Projects
from pytest_trt.settings.options import Options, Selector, absolute
from pytest_trt.settings.project import Project, whole_name


def select(projects: Projects, options: Options) -> list[Model]:
    """Return the files that the options match and, with `--trt`, every configured model's."""
    root = projects.working.root
    models = [m for pattern in options.patterns for m in _match(projects, options, *pattern)]
    if options.configured or options.models:
        given = {(model.project.root, model.whole) for model in models if model.named}
        for project, name in _wanted(projects, options.models):
            models += [] if (project.root, name) in given else _configured(project, name, options)
    models = [m for each in models for m in with_manifest(each, gpu_optional=options.gpu_optional)]
    models = list({(m.project.root, m.name, m.path): m for m in models}.values())
    _refuse_clashes(models)
    homes = Counter(name for _, name in {(model.project.root, model.name) for model in models})
    for index, model in enumerate(models):
        if homes[model.name] > 1 and model.project.root != root:
            models[index] = replace(model, prefix=f"{model.project.label(model.project.root)}/")
    ids = zip(models, _ids(models, root), strict=True)
    return for_each_target([replace(complete(m, options, to_run=True), id=id) for m, id in ids])


def _wanted(projects: Projects, patterns: Sequence[str]) -> list[tuple[Project, str]]:
    """Return the configured models that some pattern names, or all if there is no pattern."""
    working = projects.working
    configured = {
        (project.root / name).relative_to(working.root).as_posix(): (project, name)
        for project in projects.below(working.root)
        for name in project.settings.models
        if not _is_for_one_plan(project, name)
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


def _is_for_one_plan(project: Project, name: str) -> bool:
    """Return whether a table only has the settings of one plan of a configured wrapper."""
    models = project.settings.models
    return name != whole_name(name) and whole_name(name) in models and not models[name].pattern


def models_at(projects: Projects, path: Path, source: Selector) -> list[Model]:
    """Return the plans or the ONNX model at a path that a command is given."""
    file, part = split_part(str(path), Path.cwd())
    path = Path(os.path.abspath(file))
    files = expand(path, ".", source) if path.is_dir() else [path]
    owners = map(Owners(projects, source).of, (f for f in files if path in (f, f.parent)))
    return _only([m for models in owners for m in models if m.whole == models[0].whole], part)


def _only(models: list[Model], part: int | None) -> list[Model]:
    chosen = [model for model in models if part is None or model.fragment == f"#{part}"]
    if not chosen:
        plans = count(models[0].plans_in_file, "plan")
        raise UsageError(f"{models[0].path} holds {plans}, and none of them is #{part}.")
    return chosen


def _match(projects: Projects, options: Options, source: Selector, value: str) -> list[Model]:
    (name, _, rest), start = value.partition("="), options.start
    for given, text in ((None, value), (name, rest)):
        refuse_url(text, f"--trt-{source}=")
        pattern, part = split_part(text, start)
        # An unset shell variable must not mean "every engine below the working folder".
        if pattern and (files := _find(projects.working, start, pattern, source, options)):
            owners = Owners(projects, source)
            return _only([m for path in files for m in owners.of(path, given, files[path])], part)
    raise no_match(f"--trt-{source}={value}", SUFFIXES[source])


def _find(
    project: Project, base: Path, pattern: str, source: Selector, options: Options
) -> dict[Path, Path | None]:
    """Return the files that are here and, with the GPU optional, those in a store."""
    files = find(project, base, pattern, source)
    stored = in_store(base, pattern) if source == "engine" and options.gpu_optional else []
    return dict(sorted((dict.fromkeys(stored) | files).items())) if stored else files


def _configured(project: Project, name: str, options: Options) -> list[Model]:
    settings = project.settings.models[name]
    source = settings.selector
    where = f"{project.file}: models.{quote(name)}"
    if not (pattern := settings.pattern):
        raise UsageError(f"{where} needs engine or onnx, or --trt-engine={name}=PATH.")
    for key in ("engine", "onnx"):
        refuse_url(getattr(settings, key) or "", f"{where}.{key} = ")
    if settings.command:  # Whatever file is there now is about to be replaced.
        path = absolute(project.root, os.path.expanduser(pattern))
        model = Model(name, path, source, True, triton.model_folder(path), project=project)
        return [replace(model, command=settings.command)]
    files = _find(project, project.root, pattern, source, options)
    optional = source == "engine" and options.gpu_optional
    if not files and not optional:
        raise no_match(f"{where}.{source} = {pattern!r}", SUFFIXES[source])
    return [
        replace(model, unbuilt=optional and not (files and os.path.lexists(path)))
        for path, folder in (files or {absolute(project.root, pattern): None}).items()
        for model in found(project, name, path, source, folder)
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
            # An engine and its ONNX model, or its wrapper.
            or len({(m.source, m.wrapped and m.wrapped.wrapper) for m in group}) == len(group)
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
    owners = dict.fromkeys(model.path for model in models)
    ids = {path: path.relative_to(root).as_posix() for path in owners if path.is_relative_to(root)}
    lengths = {path: 3 if triton.model_folder(path) else 1 for path in owners if path not in ids}
    clashing = list(lengths)
    while clashing:
        ids |= {path: Path(*path.parts[-lengths[path] :]).as_posix() for path in clashing}
        uses = Counter(ids.values())
        clashing = [path for path in lengths if uses[ids[path]] > 1]
        lengths |= {path: lengths[path] + 1 for path in clashing}
    plain = [ids[model.path] + model.fragment for model in models]
    uses = Counter(plain)
    return [id if uses[id] == 1 else f"{m.title}@{id}" for m, id in zip(models, plain, strict=True)]
