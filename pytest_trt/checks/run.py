"""Everything that one pytest run was asked to do."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import final

import pytest

from pytest_trt import models
from pytest_trt.capture import Capture
from pytest_trt.checks.baseline import Baseline
from pytest_trt.checks.options import absolute, plugin_paths, preparers, timing_cache_path
from pytest_trt.checks.progress import show_progress
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.findings import Rule
from pytest_trt.facts.text import quote
from pytest_trt.files import snapshots
from pytest_trt.reports.formats import check_target, remove_old
from pytest_trt.rules.policy import Policy, check_rule_ids
from pytest_trt.rules.table import RULES
from pytest_trt.settings import Project, load_project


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
    save_paths: dict[Path, str]  # The id of the model that is saved there.

    @classmethod
    def from_config(cls, config: pytest.Config) -> Run:
        option, start = config.option, config.invocation_params.dir

        reports = tuple(absolute(config, path) for path in option.trt_report or ())
        if not hasattr(config, "workerinput"):
            remove_old(reports)  # A plugin that a conftest.py loads has missed the earlier hook.
        project = load_project(start)
        check_rule_ids(project, _rules(config))
        overrides = models.Overrides(
            option.trt_build,
            plugin_paths(config),
            option.trt_allow_host_code,
            timing_cache_path(config),
        )
        selected = models.select(
            project, start, _patterns(config, project), overrides, configured=option.trt
        )
        if not selected:
            raise UsageError(
                "No model is selected. Add --trt-engine=PATH, --trt-onnx=PATH or --trt."
            )
        for name in ("build", "save"):
            if getattr(option, f"trt_{name}") and all(model.source != "onnx" for model in selected):
                raise UsageError(f"--trt-{name} is for ONNX models, and only engines are selected.")
        if option.trt_timeout is not None and not 0 < option.trt_timeout <= 1e6:
            raise UsageError(f"--trt-timeout={option.trt_timeout:g}: give up to 1000000 seconds.")
        if option.trt_update and option.trt_require_all:
            raise UsageError("--trt-require-all needs the snapshots compared: drop --trt-update.")
        chosen = absolute(config, option.trt_snapshot_dir) if option.trt_snapshot_dir else None
        folder = chosen or project.root / snapshots.FOLDER
        if clash := {folder / f"{model.name}.json" for model in selected}.intersection(reports):
            raise UsageError(f"--trt-report={clash.pop()} would overwrite a snapshot.")
        for report in reports:
            check_target(report, "--trt-report=")
        if option.trt_against == "":  # What an unset variable in a workflow gives.
            raise UsageError("--trt-against is empty. Give a git ref, such as origin/main.")
        baseline = option.trt_against and Baseline(option.trt_against, start, project, chosen)
        levels = (baseline or project).settings.rules
        captures = {
            model.id: Capture(
                model,
                option.trt_timeout,
                partial(preparers, config),
                baselines=folder / "baselines",
                show_progress=partial(show_progress, config),
            )
            for model in selected
        }
        policy = Policy(levels, project.settings.waivers)
        return cls(
            config,
            project,
            captures,
            folder,
            baseline,
            policy,
            reports,
            _save_paths(config, selected),
        )

    @cached_property
    def names(self) -> set[str]:
        return {capture.model.name for capture in self.captures.values()}

    @property
    def folders(self) -> list[Path]:
        """The folders and globs that are selected, as against files one by one."""
        values = (*(self.config.option.trt_engine or ()), *(self.config.option.trt_onnx or ()))
        paths = {value: absolute(self.config, value) for value in values}
        return [p for v, p in paths.items() if p.is_dir() or ("*" in v and "=" not in v)]

    def snapshot_path(self, model: str) -> Path:
        return self.snapshot_folder / f"{model}.json"

    def label(self, path: Path) -> str:
        """Return a path as findings give it: relative to the project's root where it can be."""
        root = self.project.root
        return str(path.relative_to(root) if path.is_relative_to(root) else path)


RUN = pytest.StashKey[Run]()


def _save_paths(config: pytest.Config, selected: list[models.Model]) -> dict[Path, str]:
    folder = config.option.trt_save
    paths: dict[Path, str] = {}
    for model in (model for model in selected if model.source == "onnx"):
        wanted = (folder and f"{folder}/{model.name}.engine", model.build.save_engine)
        for path in dict.fromkeys(absolute(config, path) for path in wanted if path):
            if path in paths:
                raise UsageError(
                    f"{paths[path]} and {model.id} would both be saved as {path}. "
                    "With --trt-save=DIR, each model gets its own file."
                )
            if any(path == other.path for other in selected):
                raise UsageError(f"{model.id} would be saved over {path}, which this run checks.")
            paths[path] = model.id
    return paths


def _patterns(config: pytest.Config, project: Project) -> list[tuple[models.Source, str]]:
    option = config.option
    patterns: list[tuple[models.Source, str]] = [
        *(("engine", value) for value in option.trt_engine or ()),
        *(("onnx", value) for value in option.trt_onnx or ()),
    ]
    # With no option, an id such as model.engine::load selects its own file.
    for argument in () if patterns or option.trt else map(str, config.args):
        file, separator, _ = argument.partition("::")
        for source, suffixes in models.SUFFIXES.items():
            if separator and file.lower().endswith(suffixes):
                # An id starts at the project's root, and pytest prints it as if at its rootdir.
                typed = absolute(config, file)
                places = (
                    typed,
                    project.root / file,
                    project.root / os.path.relpath(typed, config.rootpath),
                )
                path = next((place for place in places if place.exists()), None)
                if path is None:
                    raise UsageError(
                        f"{file} is not in the project. Add --trt-{source}=PATH to the id."
                    )
                patterns.append((source, str(path)))
    return patterns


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
