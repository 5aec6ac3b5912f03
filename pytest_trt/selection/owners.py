"""Which project and which model a file belongs to, and what that model is called."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from pytest_trt.facts.wrapped import Wrapped
from pytest_trt.selection import triton
from pytest_trt.selection.models import Model
from pytest_trt.selection.patterns import expand
from pytest_trt.settings.monorepo import Projects
from pytest_trt.settings.options import Selector
from pytest_trt.settings.project import Project
from pytest_trt.wrappers import DAMAGED, plans_in


class Owners:
    """Finds the models of the files that `source` has selected."""

    def __init__(self, projects: Projects, source: Selector) -> None:
        self._projects, self._source = projects, source
        self._configured: dict[Path, dict[Path, list[str]]] = {}

    def of(self, path: Path, given: str | None = None, folder: Path | None = None) -> list[Model]:
        """Return the file as the nearest project's, unless only the working one configures it.

        `given` is the user's name for it, and `folder` the Triton model that it was chosen from.
        """
        nearest = self._projects.nearest(path.parent)
        for project in (nearest, self._projects.working):
            names = self._names(project).get(path, ()) if given is None else ()
            owners = [m for name in names for m in found(project, name, path, self._source, folder)]
            by_name = found(project, given, path, self._source, folder)
            settings = project.settings.models.get(by_name[0].whole)
            # A model that has other files is not this one just for having its name.
            if owners or (settings and (given or project is nearest or not settings.pattern)):
                return owners or by_name
        return found(nearest, given, path, self._source, folder)

    def _names(self, project: Project) -> dict[Path, list[str]]:
        """Return the configured models that each of a project's files belongs to."""
        if project.root not in self._configured:
            names = self._configured[project.root] = defaultdict(list)
            for name, settings in project.settings.models.items():
                pattern = getattr(settings, self._source)
                for path in expand(project.root, pattern, self._source) if pattern else ():
                    names[path].append(name)
        return self._configured[project.root]


def found(
    project: Project, name: str | None, path: Path, source: Selector, chosen_from: Path | None
) -> list[Model]:
    """Return the file's model or, if it is a wrapper, one for each plan."""
    folder = chosen_from or triton.model_folder(path)
    named, chosen = name is not None, chosen_from is not None
    if name is None:
        name = folder.name if folder else path.stem
    bare = Model(name, path, source, named, folder, chosen, path.name, project=project)
    plans = () if chosen else plans_in(path)  # Triton's TensorRT backend unwraps nothing.
    if source == "onnx" and plans and plans[0].wrapper == DAMAGED:
        return [bare]
    return [_wrapped(bare, plan, len(plans)) for plan in plans] or [bare]


def _wrapped(bare: Model, plan: Wrapped, plans_in_file: int) -> Model:
    model = replace(bare, source="engine", wrapped=plan, plans_in_file=plans_in_file)
    # A rank that has a snapshot or settings under its file's own name keeps that name.
    project = bare.project
    configured = bare.name in project.settings.models and not bare.named and not bare.triton
    if plan.name and (configured or project.snapshot_path(bare.name).exists()):
        return model
    whole = bare.name if bare.named or bare.triton else plan.name or bare.name
    if plan.parts == 1:
        return replace(model, name=whole)
    model = replace(model, name=f"{whole}.{plan.part}", part=plan.part)
    return replace(model, id=model.id + model.fragment)
