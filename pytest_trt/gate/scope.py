"""One project's part of a run. Outside a monorepo, there is only one."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pytest_trt.facts.findings import Level
from pytest_trt.files.git import Ref
from pytest_trt.gate.against.base_ref import BaseRef
from pytest_trt.gate.evaluator import Evaluator
from pytest_trt.rules.policy import Policy
from pytest_trt.selection.folders import Folder, selected_folders
from pytest_trt.selection.models import Model
from pytest_trt.settings.monorepo import Projects
from pytest_trt.settings.options import Options
from pytest_trt.settings.project import OWN_FILE, Project


class Scope:
    """`models` are the project's selected files, and `folders` should hold all its models."""

    def __init__(
        self,
        project: Project,
        options: Options,
        models: Sequence[Model],
        folders: Sequence[Folder],
        ref: Ref | None,
    ) -> None:
        self.project, self.options, self.models, self.folders = project, options, models, folders
        self.names = {model.name for model in models}
        self.wholes = {model.whole for model in models}
        start = project.root if project.top else options.start
        self.base = base = BaseRef(ref, start, project, sorted(self.names)) if ref else None
        self.claimed: set[Path] = set()  # The ref's snapshots of any project's selected models.
        self.roots: set[Path] = set()  # Of all the projects that the run covers.
        prefix = f"{project.label(project.root)}/" if project.top else ""
        self.policy = Policy(
            levels=_levels(base.projects[0] if base else project, project),
            waivers=project.settings.waivers,
            merged={w for old in base.projects for w in old.settings.waivers} if base else None,
            file=project.label(project.file or project.root / OWN_FILE),
            titles={name: prefix + name for name in project.settings.pipelines}
            | {model.name: model.title for model in models},
        )
        self.evaluator = Evaluator(self.policy, project.label, gpu_optional=options.gpu_optional)


def _levels(old: Project, new: Project) -> dict[str, Level]:
    """Return the ref's levels, except that a change can make a rule an error at once."""
    raised = {id: level for id, level in new.settings.rules.items() if level == "error"}
    return old.settings.rules | raised


def scopes_of(projects: Projects, options: Options, models: Sequence[Model]) -> list[Scope]:
    """Return the working project's scope, and that of each other project that the run covers."""
    working = projects.working
    reached = [(f, projects.below(f.start, f.reaches)) for f in selected_folders(options)]
    covered = [working, *(model.project for model in models)]
    covered += projects.below(working.root) if options.configured else ()
    covered += (project for _, inside in reached for project in inside)
    ref = Ref(options.against, options.start) if options.against else None
    scopes = [
        Scope(
            project,
            options,
            [model for model in models if model.project is project],
            [folder for folder, inside in reached if project in inside],
            ref,
        )
        for project in {project.root: project for project in covered}.values()
    ]
    claimed = {path for scope in scopes if scope.base for path in scope.base.located.values()}
    roots = {scope.project.root for scope in scopes}
    for scope in scopes:
        scope.claimed, scope.roots = claimed, roots
    return scopes
