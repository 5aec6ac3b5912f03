"""The models that `init` has found so far, and their names beside those that are configured."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pytest_trt.selection.patterns import expand
from pytest_trt.selection.triton import configured_folder, model_folder
from pytest_trt.settings.options import Selector, absolute
from pytest_trt.settings.project import Project
from pytest_trt.trtexec import Line

GENERIC = re.compile(r"models?|onnx|weights|export|best|\d+", re.IGNORECASE)


@dataclass(eq=False)
class Found:
    """A model, and the keys of its table. One with a `command` is only proposed."""

    name: str
    file: Path
    keys: dict[str, object]
    line: Line = field(default_factory=Line)
    is_configured: bool = False
    origin: str = ""  # Where its command was found.


class Models:
    """Every look-up takes the same time, however many models there are."""

    def __init__(self, project: Project) -> None:
        self.all: list[Found] = []
        self.by_file: dict[Path, Found] = {}
        self.by_name: dict[str, Found] = {}
        self._project = project
        self._configured = dict(_configured_paths(project))
        self._taken = {name.casefold() for name in project.settings.models}
        self._numbers: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(2))
        self._by_engine: dict[tuple[str, ...], Found] = {}

    def add(self, name: str, file: Path, key: Selector) -> Found:
        configured = self.configured_name(name, file, key)
        keys: dict[str, object] = {key: self._project.label(file)}
        model = Found(configured or self._free(name, file), file, keys)
        model.is_configured = configured is not None
        self.all.append(model)
        self.by_file.setdefault(file, model)
        self.by_name.setdefault(model.name, model)
        return model

    def owner(self, path: Path) -> str | None:
        """Return the configured model whose keys name this file or folder."""
        return self._configured.get(path)

    def configured_name(self, name: str, file: Path, key: Selector) -> str | None:
        """A table with this name is for another model only if it names another such file."""
        settings = self._project.settings.models.get(name)
        return self.owner(file) or (name if settings and not getattr(settings, key) else None)

    def is_free(self, name: str) -> bool:
        return name.casefold() not in self._taken

    def _free(self, name: str, file: Path) -> str:
        folder = file.parent
        told_apart = (
            folder != self._project.root and _is_telling(folder.name) and folder.name != name
        )
        numbered = (f"{name}-{number}" for number in self._numbers[name.casefold()])
        names = itertools.chain([name], [f"{folder.name}-{name}"] * told_apart, numbered)
        free = next(filter(self.is_free, names))
        self._taken.add(free.casefold())
        return free

    def note_engine(self, model: Found, engine: Path) -> None:
        """Remember that the model is built into `engine`, a path as a script writes it."""
        for end in (engine.parts[-1:], engine.parts[-3:], (*engine.parts[-3:-2], "")):
            self._by_engine.setdefault(end, model)

    def builder_of(self, engine: Path) -> Found | None:
        # In a Triton repository, all are model.plan.
        return self._by_engine.get(engine.parts[-3 if model_folder(engine) else -1 :])

    def builder_into(self, triton: Path) -> Found | None:
        """Return the model whose engine is saved in a version of this Triton model."""
        return self._by_engine.get((triton.name, ""))


def plain_name(path: Path) -> str:
    """Return the file's stem or, for one such as model.onnx, the nearest name that says more."""
    parts = (path.stem, *(folder.name for folder in path.parents[:3]))
    return next(filter(_is_telling, parts), "model")


def _is_telling(name: str) -> bool:
    plain = re.fullmatch(r"\w[^$%\\{}*]*", name) and name.isprintable()
    return bool(plain) and not GENERIC.fullmatch(name)


def _configured_paths(project: Project) -> Iterator[tuple[Path, str]]:
    for name, settings in project.settings.models.items():
        reference = settings.full_reference
        patterns: list[tuple[str | None, Selector]] = [(settings.engine, "engine")]
        patterns += [(settings.onnx, "onnx"), (reference.path if reference else None, "onnx")]
        for pattern, key in patterns:
            if pattern:
                paths = (absolute(project.root, pattern), *expand(project.root, pattern, key))
                yield from ((path, name) for path in paths)
        if folder := configured_folder(project, settings):
            yield folder, name
        if settings.deepstream:
            yield absolute(project.root, settings.deepstream), name
