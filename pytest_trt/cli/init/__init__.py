"""`pytest-trt init`: write a repository's configuration, first snapshots and workflow."""

from __future__ import annotations

import contextlib
import glob
import os
from argparse import Namespace
from pathlib import Path

from pytest_trt.checks.build import judge_model
from pytest_trt.cli.answer import Answer
from pytest_trt.cli.files import policy_of
from pytest_trt.cli.init import texts
from pytest_trt.cli.init.inventory import Found, Inventory
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.events import Events
from pytest_trt.facts.text import count, quote
from pytest_trt.files import snapshots
from pytest_trt.files.atomic import write_atomically
from pytest_trt.files.git import work_tree
from pytest_trt.gate.evaluator import Evaluator
from pytest_trt.reports.text import inert
from pytest_trt.selection.choice import select
from pytest_trt.selection.patterns import expand
from pytest_trt.session import ModelSession
from pytest_trt.settings.monorepo import Projects
from pytest_trt.settings.options import Options, absolute
from pytest_trt.settings.project import OWN_FILE, Project, Settings, load_project

_UPDATE = "pytest --trt --trt-update"


def init(arguments: Namespace, answer: Answer) -> None:
    root = Path.cwd()
    project = load_project(root)
    if project.file is None or project.root != root:
        project = Project(root, None, Settings())
    inventory = Inventory(project)
    names, files = project.settings.models, _configured_files(project)
    new = [m for m in inventory.models if m.name not in names and m.file not in files]
    if not new and not project.settings.models:
        nothing = f"There is no ONNX model, engine or TensorRT model of Triton's in {root}."
        raise UsageError("\n".join((nothing, *inventory.left)))
    setup = _Setup(project, answer, dry_run=arguments.dry_run)
    setup.configure(new)
    setup.take_snapshots()
    setup.add_workflow(new)
    steps = [*setup.steps, *inventory.left]
    steps += ["Run this command without --dry-run."] if arguments.dry_run else []
    steps += ["Run: pytest --trt --trt-gpu=optional"]
    steps += ["Commit the new files."] if setup.written else []
    answer.data |= {"models": {model.name: model.keys for model in new}, "next": steps}
    answer.data["written"] = [] if arguments.dry_run else setup.written
    answer.after += ("", "Next:")
    for step in steps:
        first, *rest = step.split("\n")
        answer.after += map(inert, (f"- {first}", *(f"  {line}" for line in rest)))


def _configured_files(project: Project) -> set[Path]:
    return {
        path
        for each in project.settings.models.values()
        if (pattern := each.pattern)
        for path in (absolute(project.root, pattern), *expand(project.root, pattern, each.selector))
    }


class _Setup:
    """Writes each file that is not there yet. `steps` are what only the user can do."""

    def __init__(self, project: Project, answer: Answer, *, dry_run: bool) -> None:
        self._project, self._answer, self._dry_run = project, answer, dry_run
        self.steps: list[str] = []
        self.written: list[str] = []

    def configure(self, models: list[Found]) -> None:
        project, tables = self._project, texts.tables(models)
        if project.file is None:
            self._write(project.root / OWN_FILE, tables.lstrip("\n"), count(len(models), "model"))
            self._answer.before += map(inert, (f"    {line}" for line in tables.split("\n")))
            self._project = project if self._dry_run else load_project(project.root)
        elif models:
            if project.file.name != OWN_FILE:
                tables = tables.replace("\n[models.", "\n[tool.pytest-trt.models.")
            self.steps.append(f"Add this to {project.file.name}, which is left as it is:\n{tables}")

    def take_snapshots(self) -> None:
        project = self._project
        if self._dry_run:
            self._answer.before.append("Would write each missing snapshot that can be taken here.")
            return
        for name, settings in project.settings.models.items():
            if settings.pattern and not os.path.lexists(project.snapshot_path(name)):
                try:
                    self._take_snapshot(name)
                except UsageError as error:
                    self.steps.append(f"{error}\nThen run this command again.")

    def _take_snapshot(self, name: str) -> None:
        project = self._project
        options = Options(models=(glob.escape(name),), gpu_optional=True)
        model = next(m for m in select(Projects(project), options) if m.project is project)
        loads = model.wrapped is None or model.wrapped.loads_alone
        if os.path.lexists(project.snapshot_path(model.name)) or not loads:
            return
        if model.part is not None:
            self.steps.append(f"{quote(name)} has several plans. With a GPU, run: {_UPDATE}")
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
            remedy = f"{error.remedy} Then run this command again."
            if error.rule == "gpu-missing":
                remedy = f"Where there is a GPU and the file, run: {_UPDATE}"
            elif error.rule == "build-options-invalid" and not model.settings.script:
                remedy = (
                    'Give the model build = "--minShapes=NAME:1x3x8x8 --maxShapes=NAME:4x3x8x8", '
                    "with your names and sizes. Then run this command again."
                )
            self.steps.append(f"{quote(name)} has no snapshot yet: {error.message}\n{remedy}")

    def add_workflow(self, new: list[Found]) -> None:
        root = self._project.root
        top = work_tree(root) or root
        folder = top / ".github" / "workflows"
        path = folder / "-".join(("pytest-trt", *root.relative_to(top).parts))
        path = path.with_name(f"{path.name}.yml")
        has_one = root == top and any(
            b"pytest-trt" in f.read_bytes() for f in folder.glob("*.y*ml")
        )
        if has_one or os.path.lexists(path):
            return
        models = self._project.settings.models.values()
        used = [key for model in new for key in model.keys]
        used += [key for key in ("triton", "deepstream") if any(getattr(m, key) for m in models)]
        extras = ["rtx", "onnx", *(key for key in ("triton", "deepstream") if key in used)]
        self._write(path, texts.workflow(extras, root.relative_to(top).as_posix()), "no GPU needed")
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
