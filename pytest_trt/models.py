"""Which files are checked, what their models are called, and which ids their checks get."""

from __future__ import annotations

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import msgspec

from pytest_trt.consumers.triton.names import FILE, PLAN, PLAN_SUFFIXES
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.build import BuildOptions
from pytest_trt.facts.text import quote
from pytest_trt.settings import ModelSettings, Project
from pytest_trt.trtexec import parse_flags

Source = Literal["engine", "onnx"]
_LISTABLE = os.R_OK | os.X_OK
_Match = tuple[Path, list[Path] | None]
SUFFIXES: dict[Source, tuple[str, ...]] = {
    "engine": PLAN_SUFFIXES,
    "onnx": (".onnx",),
}


@dataclass(frozen=True)
class Model:
    """One file of a model. Files with one `name` share its snapshot and its settings."""

    name: str
    path: Path
    source: Source
    id: str
    settings: ModelSettings
    build: BuildOptions
    plugins: tuple[Path, ...]
    samples: tuple[Path, ...]
    allow_host_code: bool
    triton: Path | None = None  # Its folder, as a TensorRT model of a Triton repository.
    chosen_by_triton: bool = False  # A folder is selected, and Triton's rules lead to this file.

    @property
    def absent(self) -> bool:
        """Whether this stands for a Triton model that has no plan at all."""
        return self.chosen_by_triton and not os.path.lexists(self.path)

    @property
    def consumer(self) -> str | None:
        if self.triton or self.settings.triton is not None:
            return "Triton"
        return None if self.settings.deepstream is None else "DeepStream"


@dataclass(frozen=True)
class Overrides:
    """What the command line adds to, or puts in place of, each model's settings."""

    build: str | None = None
    plugins: Sequence[Path] = ()
    allow_host_code: bool = False
    timing_cache: Path | None = None


@dataclass(frozen=True)
class _Choice:
    name: str
    path: Path
    source: Source
    named: bool  # By the user, who thereby vouches that files with this name are one model.
    picked_from: Path | None = None  # The Triton model's folder, if its rules chose the file.

    @property
    def folder(self) -> Path | None:
        return self.picked_from or triton_folder(self.path)


def is_model_file(path: Path) -> bool:
    return any(path.suffix.lower() in suffixes for suffixes in SUFFIXES.values())


def triton_folder(path: Path) -> Path | None:
    """Return the model's folder if `path` is `<model>/<version>/<file>` in a Triton repository."""
    folder = path.parent.parent
    usual = path.name in (PLAN, "model.onnx")
    if path.parent.name.isdecimal() and (usual or (folder / FILE).is_file()):
        return folder
    return None


def select(
    project: Project,
    start: Path,
    patterns: Sequence[tuple[Source, str]],
    overrides: Overrides,
    *,
    configured: bool = False,
) -> list[Model]:
    """Return the files that `patterns` match and, if `configured`, every configured model's."""
    choices = [
        choice for source, value in patterns for choice in _choose(project, start, source, value)
    ]
    if configured:
        if not project.settings.models:
            where = project.file or "pyproject.toml or pytest-trt.toml"
            raise UsageError(f"--trt checks the configured models, and {where} lists none.")
        overridden = {choice.name for choice in choices if choice.named}
        for name in project.settings.models:
            if name not in overridden:
                choices += _configured(project, name)
    choices = list({(choice.name, choice.path): choice for choice in choices}.values())
    _refuse_clashes(choices)
    models = [_model(project, choice, overrides) for choice in choices]
    return [replace(m, id=id) for m, id in zip(models, _ids(choices, project.root), strict=True)]


def single(project: Project, path: Path, source: Source, overrides: Overrides) -> Model:
    """Return the model of one file, for commands that run nothing on it."""
    choice = _name(project, Path(os.path.abspath(path)), source)[0]
    return _model(project, choice, overrides, to_run=False)


def _matches(base: Path, pattern: str) -> Iterator[_Match]:
    """Return what a file, folder or glob matches and, for a folder, all that is below it."""
    pattern = os.path.expanduser(pattern)
    literal = os.path.lexists(base / pattern)
    for match in [pattern] if literal else glob.glob(pattern, root_dir=base, recursive=True):
        path = Path(os.path.abspath(base / match))
        below = glob.glob("**", root_dir=path, recursive=True)
        yield path, [path / name for name in below] if path.is_dir() else None


def _refuse_unreadable(base: Path, pattern: str, matches: Iterable[_Match]) -> None:
    """`glob` passes over a folder that it may not list, and so over the files in it."""
    ways = filter(glob.has_magic, map(str, Path(os.path.expanduser(pattern)).parents))
    passed = [base / name for way in ways for name in glob.glob(way, root_dir=base, recursive=True)]
    for path in (*passed, *(p for match, inside in matches for p in (match, *(inside or ())))):
        folder = os.path.isdir(path)  # noqa: PTH112  (Path.is_dir can raise)
        if folder and path.name != "lost+found" and not os.access(path, _LISTABLE):
            raise UsageError(f"The folder {path} cannot be read, and may hold files to check.")


def expand(base: Path, pattern: str, suffixes: tuple[str, ...]) -> list[Path]:
    """Return the files that a file, folder or glob stands for. A broken link counts as a file."""
    return _files(_matches(base, pattern), suffixes)


def _files(matches: Iterable[_Match], suffixes: tuple[str, ...]) -> list[Path]:
    found: set[Path] = set()
    for path, inside in matches:
        if inside is None:
            found.add(path)
        else:
            found.update(p for p in inside if p.suffix.lower() in suffixes and not p.is_dir())
    return sorted(found)


def _find(project: Project, base: Path, pattern: str, source: Source) -> dict[Path, Path | None]:
    """Return the files to check. One that Triton's rules chose comes with its model's folder."""
    matches = list(_matches(base, pattern))
    _refuse_unreadable(base, pattern, matches)
    files = _files(matches, SUFFIXES[source])
    below = (path.name for _, inside in matches for path in inside or ())
    if source != "engine" or {FILE, PLAN}.isdisjoint(below):
        return dict.fromkeys(files)
    from pytest_trt.consumers.triton.discovery import model_folders, served_files

    folders = {f for path, inside in matches if inside for f in model_folders(path, inside)}
    given = {path for path, inside in matches if inside is None}
    found: dict[Path, Path | None] = {
        path: None for path in files if path in given or folders.isdisjoint(path.parents)
    }
    named = (model.triton for model in project.settings.models.values() if model.triton)
    claimed = {Path(os.path.abspath(project.root / path)) for path in named}
    for folder in folders:
        served = served_files(folder)
        # A model with no plan must still fail, unless its engine is checked from elsewhere.
        if served == [] and claimed.isdisjoint((folder, folder / FILE)):
            served = [folder / "1" / PLAN]
        found |= {path: folder for path in served or () if path not in given}
    return dict(sorted(found.items()))


def _no_match(what: str, suffixes: tuple[str, ...]) -> UsageError:
    searched = ", ".join(f"*{suffix}" for suffix in suffixes)
    return UsageError(f"{what} matches no file. Give a file, a glob or a folder with {searched}.")


def _choose(project: Project, start: Path, source: Source, value: str) -> list[_Choice]:
    # An unset shell variable must not mean "every engine below the working folder".
    if value and (files := _find(project, start, value, source)):
        return [c for path, folder in files.items() for c in _name(project, path, source, folder)]
    name, _, pattern = value.partition("=")
    if pattern and (files := _find(project, start, pattern, source)):
        return [_Choice(name, path, source, True, folder) for path, folder in files.items()]
    raise _no_match(f"--trt-{source}={value}", SUFFIXES[source])


def _name(
    project: Project, path: Path, source: Source, picked_from: Path | None = None
) -> list[_Choice]:
    """Return the configured models that have this file, or else the file under its own name."""
    owners = [
        _Choice(name, path, source, True, picked_from)
        for name, settings in project.settings.models.items()
        if (pattern := getattr(settings, source))
        and path in expand(project.root, pattern, SUFFIXES[source])
    ]
    folder = picked_from or triton_folder(path)
    return owners or [
        _Choice(folder.name if folder else path.stem, path, source, False, picked_from)
    ]


def _configured(project: Project, name: str) -> list[_Choice]:
    settings = project.settings.models[name]
    source: Source = "onnx" if settings.onnx else "engine"
    pattern = settings.onnx or settings.engine
    where = f"{project.file}: models.{quote(name)}"
    if not pattern:
        raise UsageError(f"{where} needs engine or onnx, or --trt-engine={name}=PATH.")
    if files := _find(project, project.root, pattern, source):
        return [_Choice(name, path, source, True, folder) for path, folder in files.items()]
    raise _no_match(f"{where}.{source} = {pattern!r}", SUFFIXES[source])


def _refuse_clashes(choices: list[_Choice]) -> None:
    groups: dict[str, list[_Choice]] = defaultdict(list)
    for choice in choices:
        if not re.fullmatch(r"[^/\\]+", choice.name) or not choice.name.isprintable():
            raise UsageError(f"{choice.name!r} cannot name a model: it names the snapshot's file.")
        groups[choice.name.casefold()].append(choice)  # Some file systems ignore case.
    for group in groups.values():
        repositories = {choice.folder for choice in group}
        related = (
            all(choice.named for choice in group)
            or (len(repositories) == 1 and None not in repositories)
            or len({choice.source for choice in group}) == len(group)  # An engine and its ONNX.
        )
        if not related or len({choice.name for choice in group}) > 1:
            files = " and ".join(str(choice.path) for choice in group[:4])
            raise UsageError(
                f"{files} would share the snapshot of {quote(group[0].name)}. Name each with "
                f"--trt-{group[0].source}=NAME=PATH: different names for different models, "
                "one name for versions or per-GPU files of one model."
            )


def _ids(choices: list[_Choice], root: Path) -> list[str]:
    """Return ids that are unique, and hold no folder that depends on the machine if they can."""
    paths = list(dict.fromkeys(choice.path for choice in choices))
    outside = [path for path in paths if not path.is_relative_to(root)]
    ids = {path: path.relative_to(root).as_posix() for path in paths if path not in outside}
    lengths = {path: 3 if triton_folder(path) else 1 for path in outside}
    while True:
        ids |= {path: Path(*path.parts[-lengths[path] :]).as_posix() for path in outside}
        uses = Counter(ids.values())
        clashing = [path for path in outside if uses[ids[path]] > 1]
        if not clashing:
            break
        for path in clashing:
            lengths[path] += 1
    owners = Counter(choice.path for choice in choices)
    return [ids[c.path] if owners[c.path] == 1 else f"{c.name}@{ids[c.path]}" for c in choices]


def _model(
    project: Project, choice: _Choice, overrides: Overrides, *, to_run: bool = True
) -> Model:
    settings = project.settings.models.get(choice.name, ModelSettings())
    saved = choice.path if to_run else None  # A command saves nothing.
    try:
        if choice.source != "onnx":
            build = BuildOptions()
        elif overrides.build is None:
            build = parse_flags(settings.build, project.root, saved)
        else:
            build = parse_flags(overrides.build, model=saved)
    except UsageError as error:
        raise UsageError(f"{quote(choice.name)}: {error}") from None
    if overrides.timing_cache is not None:
        build = msgspec.structs.replace(build, timing_cache=str(overrides.timing_cache))
    configured = (project.root / plugin for plugin in settings.plugins)
    plugins = (*configured, *overrides.plugins, *map(Path, build.plugins))
    for plugin in (*plugins, *map(Path, build.plugins_to_serialize)):
        if not plugin.is_file():
            raise UsageError(f"The plugin library {plugin} does not exist.")
    samples: list[Path] = []
    if to_run and settings.samples is not None:
        samples = expand(project.root, settings.samples, (".npz",))
        if not samples:
            where = f"{project.file}: models.{quote(choice.name)}"
            raise _no_match(f"{where}.samples = {settings.samples!r}", (".npz",))
    folder = choice.folder if choice.source == "engine" else None
    if folder and not choice.picked_from:
        from pytest_trt.consumers.triton.discovery import served_files

        if served_files(folder) is None:
            folder = None  # Another backend's model loads the plan in its own way.
    return Model(
        name=choice.name,
        path=choice.path,
        source=choice.source,
        id=choice.path.name,
        settings=settings,
        build=build,
        plugins=plugins,
        samples=tuple(samples),
        allow_host_code=settings.allow_host_code or overrides.allow_host_code,
        triton=folder,
        chosen_by_triton=choice.picked_from is not None,
    )
