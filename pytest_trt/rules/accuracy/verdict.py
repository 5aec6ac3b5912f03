"""The verdict on one model's answers to a data set, against those of its reference."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from pytest_trt.facts.events import Note
from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.facts.text import count
from pytest_trt.files.arrays import Arrays
from pytest_trt.rules.accuracy.paired import FEWEST_SAMPLES, Drop, with_error
from pytest_trt.rules.accuracy.samples import Metric, NoScore, size_of, taken
from pytest_trt.rules.accuracy.wrong_answers import WrongAnswers, try_wrong_answers
from pytest_trt.rules.table import RULES

_LABELS = "Check that the labels belong to the inputs, and that the inputs are prepared rightly."


def invalid(message: str, remedy: str | None = None) -> Blocked:
    return Blocked(RULES["dataset-invalid"].finding(message, remedy=remedy))


@dataclass(frozen=True)
class Baseline:
    """The reference's outputs and their score. Messages call the reference `against`."""

    metric: Metric
    outputs: Arrays
    labels: Arrays
    score: float
    limit: float
    name: str  # The metric's.
    against: str
    given: str = ""  # The names and shapes that the metric is given, in words.

    def judge(self, outputs: Arrays, subject: str) -> Finding | Note:
        """Return a note if the drop is within the limit. Raises Blocked for a useless metric."""
        size, wrong = size_of(self.outputs), self._wrong
        self.require_direction()
        theirs = f"{self.score:.4g} for {self.against}, on {count(size, 'sample')}"
        try:
            score = self.metric(taken(outputs), taken(self.labels))
        except NoScore as failure:
            message = f"{self.name} has no value for {subject}, and is {theirs}.\nIt {failure}"
            return RULES["accuracy-dropped"].finding(message)
        drop = self._with_error(
            Drop(size, self.score - score, 0, wrong.cost if wrong else 0), outputs
        )
        scores = f"{self.name} is {score:.4g} for {subject} and {theirs}"
        figures = f"{scores}.\nThe drop is {drop.observed:.3g}"
        if drop.is_over(self.limit):
            over = f"Allowing for noise, it is at least {drop.low:.3g}. max-drop is {self.limit:g}."
            message = f"{figures}. {over}{self._unit()}"
            return RULES["accuracy-dropped"].finding(message)
        if not drop.is_within(self.limit):
            return self._too_few(drop, f"{figures}, and could be up to {drop.high:.3g}.")
        self._require_that_it_can_fail()
        return Note(f"{scores}: a drop of at most {drop.high:.3g}, and {self.limit:g} is allowed")

    @cached_property
    def _wrong(self) -> WrongAnswers | None:
        return try_wrong_answers(self.metric, self.outputs, self.labels, self.score)

    def _with_error(self, drop: Drop, outputs: Arrays) -> Drop:
        try:
            return with_error(drop, self.metric, self.outputs, outputs, self.labels, self.limit)
        except NoScore as failure:
            if drop.samples < FEWEST_SAMPLES:
                return drop
            raise invalid(
                f"{self.name} has no value for most halves of the samples, so its noise is "
                f"unknown.\nIt {failure}",
                "Make it work on any part of the samples, or add samples of the rare classes.",
            ) from None

    def require_direction(self) -> None:
        """Require that wrong answers do not leave the metric as it is, or raise it."""
        if size_of(self.outputs) < FEWEST_SAMPLES:
            return
        if (wrong := self._wrong) is None:
            raise invalid(
                f"{self.name} is {self.score:.4g} for {self.against}, and wrong answers do not "
                f"change that.\n{self.given}",
                f"Compare each sample's outputs with its own labels, and do not round. {_LABELS}",
            )
        if wrong.score - self.score > 4 * wrong.spread:
            raise invalid(
                f"{self._both(wrong)} Higher has to be better.",
                f"If it is an error or a loss, return its negative. Otherwise: {_LABELS}",
            )

    def _require_that_it_can_fail(self) -> None:
        wrong = self._wrong
        assert wrong is not None
        if self.score - wrong.score <= 2 * wrong.spread:
            raise invalid(
                f"{self._both(wrong)} So the reference does no better than chance.\n{self.given}",
                f"{_LABELS} Higher has to be better.",
            )
        if self.score - wrong.score <= self.limit:
            raise invalid(
                f"{self._both(wrong)} So they would pass with max-drop = {self.limit:g}.",
                "Lower `max-drop`. It is in the metric's own unit: for a metric from 0 to 1, "
                "one point is 0.01.",
            )

    def _both(self, wrong: WrongAnswers) -> str:
        right = f"{self.name} is {self.score:.4g} for {self.against}"
        return f"{right}, and {wrong.score:.4g} for wrong answers."

    def _too_few(self, drop: Drop, figures: str) -> Finding:
        needed, remedy = drop.samples_needed(self.limit), None
        if needed is None:
            advice, remedy = "No number of samples would be enough.", "Raise `max-drop`."
        else:
            advice = f"About {needed:,} are needed."
        return RULES["accuracy-unverified"].finding(
            f"{count(drop.samples, 'sample')} cannot tell whether {self.name} drops by more than "
            f"{self.limit:g}. {advice}\n{figures}{self._unit()}",
            remedy=remedy,
        )

    def _unit(self) -> str:
        if 1 < self.score <= 100 and 0 < self.limit < 0.1:
            return f"\nIf the metric is in percent, so is max-drop: this is {self.limit:g} points."
        return ""
