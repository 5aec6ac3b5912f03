"""Which checks a model gets, and what each of them does."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial

from pytest_trt.capture import Capture
from pytest_trt.checks.contract import ContractCheck
from pytest_trt.checks.result import Result
from pytest_trt.checks.review import without_a_file
from pytest_trt.checks.run import Run
from pytest_trt.checks.runs import Runs
from pytest_trt.checks.tactics import check_tactics
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.snapshot import POINTS
from pytest_trt.facts.text import names
from pytest_trt.rules import needs
from pytest_trt.rules.build import judge_built
from pytest_trt.rules.file import judge_prefix
from pytest_trt.rules.load import judge_loaded, same_release
from pytest_trt.rules.table import RULES

Step = Callable[[Result], None]


class ModelSteps:
    def __init__(self, run: Run, capture: Capture) -> None:
        self._run = run
        self._capture = capture
        self._model = capture.model
        self._contract = ContractCheck(run, capture)
        self._runs = Runs(run, capture)

    def plan(self) -> dict[str, Step]:
        """Return the checks by name. No GPU is asked, so the ids are the same on every machine."""
        model, settings = self._model, self._model.settings
        steps: dict[str, Step] = {"file": self._file}
        if model.source == "onnx":
            steps["build"] = self._build
        steps |= {"load": self._load, "contract": self._contract}
        if settings.accepts:
            steps["accepts"] = self._accepts
        if settings.target.tensorrt or settings.target.compute_capability:
            steps["target"] = self._target
        if model.consumer is not None:
            from pytest_trt.checks.consumers import consumer_steps

            steps |= consumer_steps(self._run, self._capture)
        if settings.tactics:
            steps["tactics"] = partial(check_tactics, self._run, self._capture)
        profiles = self._expected_profiles()
        for profile in range(profiles):
            for point in POINTS:
                last = profile == profiles - 1
                steps[f"run[profile{profile}-{point}]"] = partial(
                    self._runs.run_point, profile, point, last
                )
        for name, path in self._runs.samples.items():
            steps[f"run[sample-{name}]"] = partial(self._runs.run_sample, path)
        return steps | self._optional()

    def _optional(self) -> dict[str, Step]:
        settings, replay = self._model.settings, self._run.config.option.trt_shapes
        switches = {
            "reference": settings.reference,
            "batch": settings.batch_consistency,
            "repeat": settings.repeatability,
            "guard": settings.guard_bytes,
            "sweep": settings.sweep or replay is not None,
        }
        budgets = settings.budget.checks()
        if not budgets and not any(switches.values()):
            return {}
        # These need NumPy in pytest's own process, which the default gate does without.
        from pytest_trt.checks.budget import Budgets
        from pytest_trt.checks.trials import Trials

        trials = Trials(self._run, self._capture, self._runs)
        check = Budgets(self._run, self._capture, trials).check
        steps: dict[str, Step] = {
            name: getattr(trials, name) for name in switches if switches[name]
        }
        return steps | {f"budget[{name}]": partial(check, name) for name in budgets}

    def _expected_profiles(self) -> int:
        if self._model.source == "onnx":
            return len(self._model.build.profiles) or 1
        with contextlib.suppress(Blocked):
            if stored := self._contract.stored():
                return stored.profile_count
        return 1

    def _add(self, result: Result, findings: list[Finding]) -> None:
        result.add(self._run.policy, self._model.name, findings)

    def _file(self, result: Result) -> None:
        facts = self._capture.file()
        result.note = str(facts)
        self._add(result, judge_prefix(self._model.id, facts, consumer=self._model.consumer))

    def _build(self, result: Result) -> None:
        built, cached = self._capture.built(), self._capture.plan().cached
        result.note = f"{'found in the cache' if cached else 'built'}; {built.config}"
        self._add(result, judge_built(built))

    def _load(self, result: Result) -> None:
        self._add(result, judge_loaded(self._capture.loaded()))
        result.note = f"loaded on {self._capture.environment().device}"

    def _accepts(self, result: Result) -> None:
        findings = needs.judge_accepts(
            self._capture.bindings().contract, self._model.settings.accepts
        )
        self._add(result, self._contract.locate(findings))

    def _target(self, result: Result) -> None:
        capture, target = self._capture, self._model.settings.target
        onnx = self._model.source == "onnx"

        def report(finding: Finding | None) -> None:
            if finding is None:
                return
            if finding.rule == "target-unverified":
                result.skipped = finding.headline
                # The user has accepted that a machine with no GPU cannot stand for the target.
                if (
                    self._run.config.option.trt_gpu == "optional"
                    and not capture.environment().device
                ):
                    return
            self._add(result, [finding])

        if target.tensorrt and onnx:
            capture.built()
            report(needs.judge_builder_version(target.tensorrt, capture.environment()))
        elif target.tensorrt:
            mismatch = needs.judge_plan_version(target.tensorrt, capture.file())
            report(None if mismatch and self._loads_with(target.tensorrt) else mismatch)
        if gpu := target.compute_capability:
            loaded = capture.loaded()
            report(
                needs.judge_compute_capability(gpu, capture.environment(), loaded, built_here=onnx)
            )

    def _loads_with(self, version: str) -> bool:
        try:
            self._capture.loaded()
        except Blocked:
            return False
        library = self._capture.environment().library
        return library is not None and same_release(library.version, version)


def removed_models(run: Run, result: Result) -> None:
    """The check that belongs to no model of this run: none of the ref's has gone."""
    if run.baseline is None:
        return
    gone, unclaimed = run.baseline.removed(run.names)
    if run.folders and unclaimed:
        # A folder claims to hold all the models. With a new one in it, this looks like a rename.
        if new := sorted(name for name in run.names if run.baseline.is_new(name)):
            reason = f"No selected file has this name, and {names(new)} is new."
            gone |= dict.fromkeys(unclaimed, reason)
        else:
            result.gaps.append(without_a_file(unclaimed))
    for model, reason in gone.items():
        result.add(run.policy, model, [RULES["model-removed"].finding(reason)])
