"""Everything that one pytest run was asked to do."""

from __future__ import annotations

import inspect
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import final

import pytest

from pytest_trt import models
from pytest_trt.capture import Capture
from pytest_trt.checks.baseline import Baseline
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Rule
from pytest_trt.facts.requests import Preparer
from pytest_trt.facts.text import quote
from pytest_trt.files import snapshots
from pytest_trt.rules.policy import Policy, check_rule_ids
from pytest_trt.rules.table import RULES
from pytest_trt.settings import Project, load_project

REPORT_SUFFIXES = (".json", ".md")


@final
@dataclass(frozen=True)
class Run:
    config: pytest.Config
    project: Project
    captures: dict[str, Capture]  # By the id of the model's file.
    snapshot_folder: Path
    baseline: Baseline | None
    policy: Policy
    reports: tuple[Path, ...]

    @classmethod
    def from_config(cls, config: pytest.Config) -> Run:
        option, start = config.option, config.invocation_params.dir

        def absolute(path: str) -> Path:
            return Path(os.path.abspath(start / Path(path).expanduser()))

        project = load_project(start)
        check_rule_ids(project, _rules(config))
        plugins = [absolute(path) for path in option.trt_plugin or ()]
        overrides = models.Overrides(option.trt_build, plugins, option.trt_allow_host_code)
        selected = models.select(
            project, start, _patterns(config), overrides, configured=option.trt
        )
        if not selected:
            raise UsageError(
                "No model is selected. Add --trt-engine=PATH, --trt-onnx=PATH or --trt."
            )
        if option.trt_build is not None and all(model.source != "onnx" for model in selected):
            raise UsageError("--trt-build applies to ONNX models, and only engines are selected.")
        if option.trt_timeout is not None and not 0 < option.trt_timeout <= 1e6:
            raise UsageError(f"--trt-timeout={option.trt_timeout:g}: give up to 1000000 seconds.")
        if option.trt_update and option.trt_require_all:
            raise UsageError("--trt-require-all needs the snapshots compared: drop --trt-update.")
        reports = tuple(map(absolute, option.trt_report or ()))
        for report in reports:
            if report.suffix.lower() not in REPORT_SUFFIXES:
                raise UsageError(
                    f"--trt-report={report.name}: the name has to end in .json or .md."
                )
        chosen = absolute(option.trt_snapshot_dir) if option.trt_snapshot_dir else None
        folder = chosen or project.root / snapshots.FOLDER
        if clash := {folder / f"{model.name}.json" for model in selected}.intersection(reports):
            raise UsageError(f"--trt-report={clash.pop()} would overwrite a snapshot.")
        if option.trt_against == "":  # What an unset variable in a workflow gives.
            raise UsageError("--trt-against is empty. Give a git ref, such as origin/main.")
        baseline = option.trt_against and Baseline(option.trt_against, start, project, chosen)
        levels = (baseline or project).settings.rules
        captures = {
            model.id: Capture(model, option.trt_timeout, lambda: _preparers(config))
            for model in selected
        }
        policy = Policy(levels, project.settings.waivers)
        return cls(config, project, captures, folder, baseline, policy, reports)

    @cached_property
    def names(self) -> set[str]:
        return {capture.model.name for capture in self.captures.values()}

    def snapshot_path(self, model: str) -> Path:
        return self.snapshot_folder / f"{model}.json"

    def label(self, path: Path) -> str:
        """Return a path as findings give it: relative to the project's root where it can be."""
        root = self.project.root
        return str(path.relative_to(root) if path.is_relative_to(root) else path)


RUN = pytest.StashKey[Run]()


def _patterns(config: pytest.Config) -> list[tuple[models.Source, str]]:
    option = config.option
    patterns: list[tuple[models.Source, str]] = [
        *(("engine", value) for value in option.trt_engine or ()),
        *(("onnx", value) for value in option.trt_onnx or ()),
    ]
    if patterns or option.trt:
        return patterns
    # With no option, an id such as model.engine::load selects its own file.
    return [
        (source, path)
        for path, separator, _ in (str(argument).partition("::") for argument in config.args)
        for source, suffixes in models.SUFFIXES.items()
        if separator and path.lower().endswith(suffixes)
    ]


def _rules(config: pytest.Config) -> dict[str, Rule]:
    rules = dict(RULES)
    for added in config.hook.pytest_trt_rules():
        for rule in added:
            if not isinstance(rule, Rule) or rule.level not in ("error", "warning", "info"):
                raise UsageError(
                    f"pytest_trt_rules: {rule!r} is no Rule of level error, warning or info."
                )
            if rule.id in rules:
                raise UsageError(f"pytest_trt_rules: there already is a rule {quote(rule.id)}.")
            rules[rule.id] = rule
    return rules


def _preparers(config: pytest.Config) -> tuple[Preparer, ...]:
    """Return the implementations of `pytest_trt_prepare_runtime`, in the order of their calls."""
    preparers = []
    for hook in reversed(config.hook.pytest_trt_prepare_runtime.get_hookimpls()):
        module = hook.plugin
        if not inspect.ismodule(module) or module.__file__ is None:
            raise UsageError(
                f"pytest_trt_prepare_runtime of {hook.plugin_name} has to be a function of a "
                "module, so that the worker can import it."
            )
        name = hook.function.__name__
        preparers.append(Preparer(module.__name__, module.__file__, name, hook.argnames))
    return tuple(preparers)
