"""The end of a run: save its engines and write its reports. If one fails, no engine stays saved."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from pytest_trt.facts.findings import Blocked, Finding, Report, Saved, has_error
from pytest_trt.facts.manifest import Manifest
from pytest_trt.facts.text import count
from pytest_trt.files.atomic import Undo
from pytest_trt.gate import Gate
from pytest_trt.gate.evaluator import Outcome
from pytest_trt.gate.jobs import Job
from pytest_trt.gate.saving import PlanFile, Save, not_saved, save_engine
from pytest_trt.reports.formats import append_summary, remove_old, write_report
from pytest_trt.rules.table import RULES
from pytest_trt.selection.models import Model


def _after_a_failure(save: Save, label: Callable[[Path], str]) -> Finding:
    """The failure is the one cause, and has its own error."""
    return replace(not_saved(save, label, "the run failed"), level="warning")


def _is_about(job: Job, model: Model) -> bool:
    if job.subject.scope.project is not model.project:
        return False
    if job.subject.kind == "pipeline":
        return model.name in model.project.settings.pipelines[job.subject.name or ""].models()
    return job.file == model.id


class Publisher:
    def __init__(self, gate: Gate, report: Report, outcomes: Mapping[str, Outcome]) -> None:
        self._gate, self._report, self._outcomes = gate, report, outcomes
        self._engines: dict[int, Saved | Finding] = {}  # By their place in the gate's `saves`.
        self._failures: list[Finding] = []
        self._undo = Undo()
        ended = {check.id for check in report.checks if check.outcome in ("passed", "skipped")}
        self._absent = [job for job in gate.jobs if job.id not in ended]

    def publish(
        self,
        plans: Mapping[str, Sequence[PlanFile]],
        hook: Callable[[Report], object],
        job_summary: Path | None,
    ) -> Report:
        """Return the report, with the findings of these last steps after its own.

        `plans` are the engines that the checks used, by the id of the model's file.
        """
        reports = self._gate.options.reports
        try:
            self._save(plans)
            try:
                hook(self._current())
            except Blocked as blocked:
                self._fail([blocked.finding])
            # The job summary is last, since what is appended to it cannot be corrected.
            summaries = [job_summary] if job_summary else []
            for write, paths in ((write_report, reports), (append_summary, summaries)):
                if failures := self._write(write, paths):
                    self._fail(failures)
                    self._write(write_report, reports)  # These must not say that the run passed.
        except BaseException:
            self._undo.restore()
            remove_old(reports)
            raise
        finally:
            self._undo.close()
        return self._current()

    def _save(self, plans: Mapping[str, Sequence[PlanFile]]) -> None:
        label = self._gate.project.label
        for index, save in enumerate(self._gate.saves):
            model = save.model
            if self._report.verdict == "failed":
                done: Saved | Finding = _after_a_failure(save, label)
            elif reason := self._left_unchecked(model):
                done = not_saved(save, label, reason)
            else:
                complete = partial(self._with_results, model)
                done = save_engine(save, plans.get(model.id, ()), complete, label, self._undo)
            self._engines[index] = done
        if self._current().verdict == "failed":
            self._fail([])

    def _with_results(self, model: Model, manifest: Manifest) -> Manifest:
        from pytest_trt.gate.passing import with_results

        jobs = (job for job in self._gate.jobs if _is_about(job, model))
        return with_results(manifest, model, {job: self._outcomes[job.id] for job in jobs})

    def _left_unchecked(self, model: Model) -> str | None:
        """Return which of the model's checks the run has left out."""
        if self._gate.options.shapes is not None:
            return "--trt-shapes has narrowed the sweep to one shape"
        absent = [job.id for job in self._absent if _is_about(job, model)]
        return (
            f"{count(len(absent), 'check')} did not run: {', '.join(absent[:12])}"
            if absent
            else None
        )

    def _fail(self, failures: Iterable[Finding]) -> None:
        self._failures += failures
        self._undo.restore()
        for index, done in self._engines.items():
            if isinstance(done, Saved):
                save, label = self._gate.saves[index], self._gate.project.label
                self._engines[index] = _after_a_failure(save, label)

    def _write(self, write: Callable[[Path, Report], None], paths: Iterable[Path]) -> list[Finding]:
        """Return what could not be written."""
        report, failures = self._current(), []
        for path in dict.fromkeys(paths):
            try:
                write(path, report)
            except OSError as error:
                message = f"A report cannot be written: {path}: {error.strerror}."
                failures.append(RULES["report-not-written"].finding(message))
        return failures

    def _current(self) -> Report:
        gate, report = self._gate, self._report
        findings = [
            gate.scope_of(save.model).policy.apply(save.model.name, [done])[0]
            for index, save in enumerate(gate.saves)
            if isinstance(done := self._engines.get(index), Finding)
        ] + self._failures
        return replace(
            report,
            verdict="failed" if has_error(findings) else report.verdict,
            findings=(*report.findings, *findings),
            saved=tuple(done for done in self._engines.values() if isinstance(done, Saved)),
        )
