"""`dataset`: on labelled samples, the user's metric is about as good as the reference's."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_trt.checks.outputs import dataset_models as models
from pytest_trt.checks.outputs.dataset_answers import Gathered, gather, read_files
from pytest_trt.checks.outputs.dataset_metric import (
    SIGNATURE,
    Mistake,
    UsersMetric,
    Watched,
    imported,
)
from pytest_trt.checks.outputs.dataset_models import Answerer
from pytest_trt.checks.outputs.dataset_progress import counted
from pytest_trt.checks.outputs.tally import tallied
from pytest_trt.facts.events import Events, Note, NotVerified
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.text import quote
from pytest_trt.files.arrays import Arrays
from pytest_trt.rules.accuracy.samples import NoScore, taken
from pytest_trt.rules.accuracy.verdict import Baseline, invalid
from pytest_trt.selection.patterns import expand_samples
from pytest_trt.session import ModelSession
from pytest_trt.session.dry_run import dry_run, without_gpu
from pytest_trt.session.executor import ModelExecutor
from pytest_trt.session.onnx_model import BeyondTheCpu, is_onnx, reason_of

TRIAL_ROWS = 16


def check(session: ModelSession) -> Events:
    settings, root = session.settings.dataset, session.project.root
    assert settings is not None
    if not (paths := expand_samples(root, settings.samples)):
        raise invalid(f"The data set {quote(settings.samples)} matches no .npz file.")
    path = models.reference_path(session)
    with imported(root, settings.metric) as metric:
        dry_run(session)
        if dry := without_gpu(session):
            yield from tallied(_DataSet(dry, paths, metric, settings.max_drop).without_gpu(path))
        executors = ModelExecutor.for_all_kernels(session)
        data = _DataSet(session, paths, metric, settings.max_drop)
        with models.reference_beside(executors[0], path) as reference:
            yield from tallied(data.compare([*map(models.engine, executors)], reference))


class _ReadsMore(Exception):
    """The metric wants an array that it did not read in its trial."""


@dataclass(frozen=True)
class _DataSet:
    session: ModelSession
    paths: Sequence[Path]
    metric: UsersMetric
    limit: float

    def compare(self, subjects: Sequence[Answerer], reference: Answerer) -> list[Finding | Note]:
        with contextlib.suppress(_ReadsMore):
            return self._judge(subjects, reference, self._trial(reference))
        return self._judge(subjects, reference, None)

    def without_gpu(self, path: Path) -> Events:
        """The engine's ONNX model stands in for it or, if it has to, for the reference."""
        session, own = self.session, self.session.own_onnx()
        reference = models.on_the_cpu(session, path) if is_onnx(path) else None
        if reference and own and not (own.exists() and own.samefile(path)):
            self._trial(reference)  # Then a limit of the CPU below is not the reference's.
            subject = models.on_the_cpu(session, own, " on the CPU")
            try:
                yield from self.compare([subject], reference)
                return
            except BeyondTheCpu as limit:
                yield NotVerified(f"the accuracy of {subject.title}. {reason_of(limit)}")
        for file in read_files(session, self.paths, "reading"):
            next(file.batches(session.bindings()))
        if reference:
            self._require_sound_metric(reference)
        elif own:
            with contextlib.suppress(BeyondTheCpu):
                self._require_sound_metric(models.on_the_cpu(session, own))

    def _trial(self, reference: Answerer) -> set[str] | None:
        """Return the names that the metric reads in a few files, or None if those do not tell."""
        answers = gather(self.session, self._few_files(), [reference])
        outputs, labels = set[str](), set[str]()
        try:
            self.metric(
                Watched(taken(answers.outputs[0]), outputs), Watched(taken(answers.labels), labels)
            )
        except NoScore as failure:
            absent = (outputs - answers.outputs[0].keys()) | (labels - answers.labels.keys())
            if isinstance(failure, Mistake) or _missing_key(failure) in absent:
                raise self._no_score(failure, answers, reference) from None
            return None
        return outputs | labels if outputs & answers.outputs[0].keys() else None

    def _few_files(self) -> Sequence[Path]:
        """Return files from all over the data set, since they are often sorted by class."""
        rows = next(read_files(self.session, self.paths[:1], "reading")).rows
        files = max(math.ceil(TRIAL_ROWS / rows), 2)
        return self.paths[:: max(len(self.paths) // files, 1)][:files]

    def _require_sound_metric(self, reference: Answerer) -> None:
        """A few files can clear the metric. Only all of them can show it to be wrong."""
        kept = self._trial(reference)
        with contextlib.suppress(Blocked, _ReadsMore):
            few = gather(self.session, self._few_files(), [reference], kept)
            return self._baseline(few, reference).require_direction()
        with contextlib.suppress(_ReadsMore):
            whole = gather(self.session, self.paths, [reference], kept)
            self._baseline(whole, reference).require_direction()

    def _judge(
        self, subjects: Sequence[Answerer], reference: Answerer, kept: set[str] | None
    ) -> list[Finding | Note]:
        answers = gather(self.session, self.paths, [*subjects, reference], kept)
        baseline, theirs = self._baseline(answers, reference), answers.outputs[:-1]
        return [baseline.judge(each, by.title) for each, by in zip(theirs, subjects, strict=True)]

    def _baseline(self, answers: Gathered, reference: Answerer) -> Baseline:
        name, expected = self.metric.name, answers.outputs[-1]
        call = counted(self.metric, name, self.session.show_progress)

        def metric(outputs: Arrays, labels: Arrays) -> float:
            try:
                return call(outputs, labels)
            except NoScore as failure:
                if _missing_key(failure) in answers.left_out:
                    raise _ReadsMore from None
                raise

        try:
            score = metric(taken(expected), taken(answers.labels))
        except NoScore as failure:
            raise self._no_score(failure, answers, reference) from None
        return Baseline(
            metric, expected, answers.labels, score, self.limit, name, reference.title, str(answers)
        )

    def _no_score(self, failure: NoScore, answers: Gathered, reference: Answerer) -> Blocked:
        message = f"For {reference.title}, {self.metric.name} {failure}\n{answers}"
        return invalid(message, f"Correct the metric or the files. {SIGNATURE}")


def _missing_key(failure: NoScore) -> str | None:
    error = failure.__cause__
    return str(error.args[0]) if isinstance(error, KeyError) and error.args else None
