"""The `budget` checks, and their baseline."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from pytest_trt.capture import Capture
from pytest_trt.checks.recording import missing, record, records
from pytest_trt.checks.result import Result
from pytest_trt.checks.run import Run
from pytest_trt.checks.trials import Trials
from pytest_trt.facts.base import UsageError
from pytest_trt.facts.captured import Failure
from pytest_trt.facts.costs import Costs, Measured
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.files.records import dump, read_costs
from pytest_trt.rules.budget import undecided
from pytest_trt.rules.build import refuse_stand_in
from pytest_trt.rules.run import judge_failure
from pytest_trt.rules.table import RULES
from pytest_trt.trials.budgets import CHECKS, Meter
from pytest_trt.trials.rig import Faulty, Outcome
from pytest_trt.worker.wire import pack


class Budgets:
    def __init__(self, run: Run, capture: Capture, trials: Trials) -> None:
        self._run = run
        self._capture = capture
        self._trials = trials
        self._model = capture.model
        budget = capture.model.settings.budget
        self._relative = budget.checks()
        self._meter = Meter(
            self._model.id,
            budget,
            self._file_size,
            lambda: trials.rig.driver.precisions().layers,
            self._measure,
        )

    def check(self, name: str, result: Result) -> None:
        trial = partial(self._check, name, result)
        if name == "file-size" and not self._relative[name]:  # Which needs no GPU.
            outcome = trial()
            result.note = outcome.note
            result.add(self._run.policy, self._model.name, outcome.findings)
        else:
            self._trials.attempt(result, trial, whole=True)
            if not result.findings:
                result.gaps += undecided(result.measurements)

    def _check(self, name: str, result: Result) -> Outcome:
        run, stored, writes = self._run, Costs(1), False
        if self._relative[name]:
            path = self._capture.baseline_path("budget.json")
            assert path is not None
            try:
                stored, writes = read_costs(path, run.label(path)), records(run, self._model, path)
            except UsageError as error:
                raise Blocked(RULES["snapshot-invalid"].finding(str(error))) from None
            if not writes and getattr(stored, CHECKS[name]) is None:
                raise missing(run.label(path), name if path.exists() else "")
        verdict = self._meter.check(name, stored, record=writes)
        result.measurements += verdict.figures
        if verdict.record is not None and path is not None:
            data = dump(replace(stored, **{CHECKS[name]: verdict.record}))
            record(run, self._model, result, path, data, self._changes(name, stored))
        methods = dict.fromkeys(figure.method for figure in verdict.figures)
        return Outcome(
            verdict.findings, verdict.gaps, note="; ".join((*map(str, verdict.figures), *methods))
        )

    def _changes(self, name: str, stored: Costs) -> list[Finding]:
        """Return the regressions that the new baseline accepts, so that the update lists them."""
        try:
            known = getattr(stored, CHECKS[name]) is not None
            return self._meter.check(name, stored).findings if known else []
        except Blocked as blocked:
            return [blocked.finding]

    def _file_size(self) -> int:
        self._capture.file()
        if self._model.source == "onnx" and self._capture.built().not_applied:
            raise Blocked(refuse_stand_in(self._capture.built()))
        return self._capture.plan_path.stat().st_size

    def _measure(self) -> Measured:
        feeder = self._trials.rig.feeder
        feeds = [feeder.point(profile, "opt") for profile in range(feeder.bindings.profile_count)]
        packed = tuple(pack(feed.arrays) for feed in feeds)
        reply = self._capture.measure(packed, timed="latency" in self._relative)
        if isinstance(reply, Failure):
            raise Faulty([judge_failure(reply, "While the engine was measured.")])
        return reply
