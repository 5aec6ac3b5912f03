"""`pytest-trt init`: write a repository's configuration, first snapshots and workflow."""

from __future__ import annotations

import contextlib
import glob
import os
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from pytest_trt.checks.build import judge_model
from pytest_trt.cli.answer import Answer
from pytest_trt.cli.files import policy_of
from pytest_trt.cli.init import ci, texts
from pytest_trt.cli.init.inventory import Inventory
from pytest_trt.cli.init.models import Found
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.events import Events
from pytest_trt.facts.text import count, names, quote
from pytest_trt.files import snapshots
from pytest_trt.files.atomic import write_atomically
from pytest_trt.files.git import work_tree
from pytest_trt.files.onnx_graph import read_graph
from pytest_trt.gate.evaluator import Evaluator
from pytest_trt.reports.text import inert
from pytest_trt.selection.choice import select
from pytest_trt.selection.models import Model
from pytest_trt.session import ModelSession
from pytest_trt.settings.monorepo import Projects
from pytest_trt.settings.options import Options
from pytest_trt.settings.project import OWN_FILE, Project, Settings, load_project

_GATE = "pytest --trt --trt-only --trt-gpu=optional"
_ON_A_GPU = "pytest --trt --trt-only --trt-update"
_AGAIN = "Then run this command again."
_SHOWN = 10  # Of the proposals.


def init(arguments: Namespace, answer: Answer) -> None:
    root = Path.cwd()
    project = load_project(root)
    if project.file is None or project.root != root:
        project = Project(root, None, Settings())
    inventory = Inventory(project)
    new, proposed = inventory.new, inventory.proposed
    has_models = bool(new or project.settings.models)
    if not has_models and not proposed:
        nothing = f"There is no ONNX model, engine, Triton model or build of an engine in {root}."
        raise UsageError(
            "\n".join((nothing, "Files that git ignores are left out.", *inventory.left))
        )
    setup = _Setup(project, answer, dry_run=arguments.dry_run)
    if has_models:
        setup.configure(new)
    setup.propose(proposed, beside_others=has_models)
    if has_models:
        setup.take_snapshots()
        setup.add_workflow([*new, *proposed])
    else:
        setup.steps.append("Then run pytest-trt init again, to set up CI.")
    steps = [*setup.steps, *inventory.left]
    if has_models:
        steps += ["Run this command without --dry-run."] if arguments.dry_run else []
        steps += [f"Run: {_GATE}"]
        steps += ["Commit the new files."] if setup.written else []
    answer.data |= {"models": {model.name: model.keys for model in new}, "next": steps}
    answer.data["proposed"] = {model.name: model.keys for model in proposed}
    answer.data["written"] = [] if arguments.dry_run else setup.written
    answer.after += ("", "Next:")
    for step in steps:
        first, *rest = step.split("\n")
        answer.after += map(inert, (f"- {first}", *(f"  {line}".rstrip() for line in rest)))


class _OneModel(Projects):
    """A project with one of its models, so that selecting that does not search the repository."""

    def __init__(self, project: Project, name: str) -> None:
        models = {name: project.settings.models[name]}
        super().__init__(
            replace(project, settings=structs.replace(project.settings, models=models))
        )

    def below(self, start: Path, enter: Callable[[Path], bool] = bool) -> list[Project]:
        return [self.working]


class _Setup:
    """Writes each file that is not there yet. `steps` are what only the user can do."""

    def __init__(self, project: Project, answer: Answer, *, dry_run: bool) -> None:
        self._project, self._answer, self._dry_run = project, answer, dry_run
        self._file = project.file.name if project.file else OWN_FILE
        self._prefix = "" if self._file == OWN_FILE else "tool.pytest-trt."
        self.steps: list[str] = []
        self.written: list[str] = []

    def configure(self, models: list[Found]) -> None:
        project, tables = self._project, texts.tables(models, self._prefix)
        if project.file is None:
            self._write(project.root / OWN_FILE, tables.lstrip("\n"), count(len(models), "model"))
            self._answer.before += map(inert, (f"    {line}" for line in tables.split("\n")))
            self._project = project if self._dry_run else load_project(project.root)
        elif models:
            self.steps.append(f"Add this to {self._file}, which is left as it is:\n{tables}")

    def propose(self, models: list[Found], *, beside_others: bool) -> None:
        if not models:
            return
        self._answer.before.append(f"Found {count(len(models), 'build')}, and ran none.")
        tables = texts.tables(models[:_SHOWN], self._prefix)
        if len(models) > _SHOWN:
            tables += f"\n# And {len(models) - _SHOWN:,} more, which --format json lists.\n"
        lines = [
            f"Add the builds that you ship to {self._file}, and check each command.",
            "`engine` is the file that it writes. Replace the words in capitals, such as PATH/TO.",
        ]
        if beside_others:
            lines.append("If it builds a model that has a table, put its keys in that table.")
        self.steps.append("\n".join((*lines, tables)))
        self.steps.append(f"To run them and take their snapshots: {_GATE} --trt-update")

    def take_snapshots(self) -> None:
        """A model's command is the user's own code, so only the user starts it."""
        project = self._project
        models = project.settings.models.items()
        missing = {n: m for n, m in models if not os.path.lexists(project.snapshot_path(n))}
        if commanded := [name for name, settings in missing.items() if settings.command]:
            self.steps.append(
                f"To run the command of {names(commanded, 3)}, and take the snapshot: "
                f"{_GATE} --trt-update"
            )
        if self._dry_run:
            self._answer.before.append("Would write each missing snapshot that can be taken here.")
            return
        for name, settings in missing.items():
            if settings.pattern and not settings.command:
                try:
                    self._take_snapshot(name)
                except UsageError as error:
                    self.steps.append(f"{error}\n{_AGAIN}")

    def _take_snapshot(self, name: str) -> None:
        project = self._project
        options = Options(models=(glob.escape(name),), gpu_optional=True)
        model = select(_OneModel(project, name), options)[0]
        loads = model.wrapped is None or model.wrapped.loads_alone
        if os.path.lexists(project.snapshot_path(model.name)) or not loads:
            return
        if model.fleet:
            self.steps.append(f"{quote(name)} has several targets. Run: {_GATE} --trt-update")
            return
        if model.part is not None:
            self.steps.append(f"{quote(name)} has several plans. With a GPU, run: {_ON_A_GPU}")
            return

        def events() -> Events:
            yield from judge_model(session)
            session.contract()

        with contextlib.closing(ModelSession(model, options)) as session:
            outcome = Evaluator(policy_of(project)).evaluate(events, name)
            errors = [finding for finding in outcome.findings if finding.level == "error"]
            if not errors and not outcome.skipped:
                contract = session.contract()
                self._write(session.snapshot_path, snapshots.dumps(contract), str(contract))
        for error in errors:
            remedy = f"{error.remedy} {_AGAIN}"
            if error.rule == "gpu-missing":
                remedy = f"Where there is a GPU and the file, run: {_ON_A_GPU}"
            elif error.rule == "build-options-invalid" and (key := _shapes_key(model)):
                remedy = f"Add this to its table, with your sizes. {_AGAIN}\n{key}"
            self.steps.append(f"{quote(name)} has no snapshot yet: {error.message}\n{remedy}")

    def add_workflow(self, found: list[Found]) -> None:
        root = self._project.root
        top = work_tree(root) or root
        folder = top / ".github" / "workflows"
        path = folder / "-".join(("pytest-trt", *root.relative_to(top).parts))
        path = path.with_name(f"{path.name}.yml")
        if os.path.lexists(path) or (root == top and any(map(ci.has_gate, folder.glob("*.y*ml")))):
            return
        models = self._project.settings.models.values()
        on_triton = any("triton" in model.keys for model in found) or any(m.triton for m in models)
        extras = ["rtx", "onnx", *["triton"] * on_triton]
        inside = root.relative_to(top).as_posix()
        if others := ci.other_systems(root, top):
            if root != top or not any(map(ci.has_gate, others)):
                label = quote(os.path.relpath(others[0]))
                lines = ci.job(extras, inside, _GATE)
                self.steps.append(
                    f"Add a job with these lines to {label}. It needs no GPU.\n{lines}"
                )
            return
        self._write(path, texts.workflow(extras, inside), "no GPU needed")
        label = os.path.relpath(path)
        self.steps.append(
            f"In {label}, replace YOUR-ORG with the owner of your copy of pytest-trt."
        )

    def _write(self, path: Path, text: str, what: str) -> None:
        label = os.path.relpath(path)
        if os.path.lexists(path):
            raise UsageError(f"{label} is in the way.")
        try:
            if not self._dry_run:
                write_atomically(path, text.encode())
        except OSError as error:
            raise UsageError(f"{label} cannot be written: {error.strerror}.") from None
        self.written.append(label)
        verb = "Would write" if self._dry_run else "Wrote"
        self._answer.before.append(inert(f"{verb} {label} ({what})."))


def _shapes_key(model: Model) -> str:
    """Return the `build` that a model lacks, unless something else gives its flags."""
    settings = model.settings
    if not (settings.build or settings.script or settings.deepstream):
        with contextlib.suppress(OSError, ValueError):
            return texts.shapes_key(read_graph(model.path).inputs)
    return ""
