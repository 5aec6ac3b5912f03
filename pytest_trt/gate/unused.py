"""`settings-unused`: settings that are meant for a file, and do not apply to it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import names, quote
from pytest_trt.gate import Gate
from pytest_trt.gate.scope import Scope
from pytest_trt.rules.policy import at_setting
from pytest_trt.rules.table import RULES
from pytest_trt.selection.models import Model
from pytest_trt.settings.options import absolute
from pytest_trt.settings.project import ModelSettings, Project


def matching_no_file(
    scope: Scope, idle: Iterable[str], stored: Collection[str]
) -> Iterator[Finding]:
    """`idle` have settings and no file in this run. `stored` have a snapshot."""
    tables = scope.project.settings.models.keys()
    plain = dict.fromkeys(m.whole for m in scope.models if tables.isdisjoint((m.name, m.whole)))
    # With no snapshot, no run has ever had the model. Only an update can be the first.
    judged = scope.folders or (scope.models and not scope.options.update)
    also, ways = "", "Correct the table's name, or set its `engine` or `onnx`."
    if plain:
        also = f", and {names(plain)} has none"
        ways += " To give a file that name, select it as NAME=PATH."
    for name in idle:
        if plain or (judged and name not in stored):
            message = f"The settings of {quote(name)} match no file{also}."
            finding = RULES["settings-unused"].finding(message, remedy=ways)
            yield at_setting(scope.project, replace(finding, model=name), "models", name)


def of_other_projects(gate: Gate, scope: Scope) -> Iterator[Finding]:
    """In a monorepo, a file takes the settings of only one project."""
    project = scope.project
    for model in scope.models if project.file else ():
        if (other := _passed_over(gate, model)) and other.file and project.file:
            files = project.label(other.file), project.label(project.file)
            message = f"{files[0]} does not apply to {model.id}, which {files[1]} configures."
            remedy = "Keep all of the model's settings in the configuration nearest to its file."
            finding = RULES["settings-unused"].finding(message, remedy=remedy)
            yield replace(finding, model=model.name)


def _passed_over(gate: Gate, model: Model) -> Project | None:
    """Return the project that does not own a file, and has settings that would apply to it."""
    nearest, working = gate.projects.nearest(model.path.parent), gate.project
    if nearest is not model.project:
        return nearest if nearest.settings.rules else None
    theirs = working.settings.models.get(model.whole)
    if nearest is working or theirs is None or model.whole in gate.scopes[0].wholes:
        return None
    meant = model.path.is_relative_to(absolute(working.root, theirs.pattern or model.path))
    return working if meant and replace(theirs, engine=None, onnx=None) != ModelSettings() else None
