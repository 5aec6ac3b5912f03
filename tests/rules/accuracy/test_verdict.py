"""The paired test. benchmarks/accuracy.py measures its error rates."""

import re

import numpy as np
import pytest

from pytest_trt.facts.events import Note
from pytest_trt.facts.findings import Blocked
from pytest_trt.rules.accuracy.samples import NoScore
from pytest_trt.rules.accuracy.verdict import Baseline


def top1(outputs, labels):
    return float(np.mean(outputs["y"].argmax(1) == labels["truth"]))


def judge(size, lost=0, metric=top1, limit=0.01, truth=None, answers=None):
    """The reference is wrong on its last tenth. The engine also gets its first `lost` wrong."""
    truth = np.arange(size) % 5 if truth is None else truth
    answers = (truth + (np.arange(size) >= 0.9 * size)) % 5 if answers is None else answers
    reference, labels = {"y": np.eye(5)[answers]}, {"truth": truth}
    engine = {"y": np.eye(5)[(answers + (np.arange(size) < lost)) % 5]}
    baseline = Baseline(metric, reference, labels, metric(reference, labels), limit, "m", "ref")
    try:
        return baseline.judge(engine, "the engine")
    except Blocked as blocked:
        return blocked.finding


def needed(finding):
    assert finding.rule == "accuracy-unverified"
    return int(re.search(r"About ([\d,]+) are needed", finding.headline)[1].replace(",", ""))


@pytest.mark.parametrize("size", [1, 3, 20, 299])
def test_identical_answers_on_few_samples_prove_nothing(size):
    assert needed(judge(size)) == 300


def test_identical_answers_pass_by_the_rule_of_three():
    assert judge(300).text.endswith("on 300 samples: a drop of at most 0.01, and 0.01 is allowed")


def test_a_drop_over_the_limit():
    finding = judge(1000, 50)
    assert finding.rule == "accuracy-dropped"
    assert finding.headline == "m is 0.85 for the engine and 0.9 for ref, on 1,000 samples."


@pytest.mark.parametrize("lost", [7, 10, 12])
def test_a_drop_near_the_limit_needs_more_samples(lost):
    assert needed(judge(1000, lost)) > 1000


def test_the_samples_that_are_asked_for_are_enough():
    size = needed(judge(400, 2))
    assert isinstance(judge(size, round(size / 200)), Note)


def test_no_data_set_shows_a_drop_of_nothing():
    assert "No number of samples would be enough" in judge(500, limit=0).message


def test_the_result_is_seeded():
    assert judge(500, 4) == judge(500, 4)


def test_at_the_limit_few_data_sets_pass_and_few_raise_an_alarm():
    results = {lost: judge(1000, lost) for lost in range(25)}
    drawn = [results[min(lost, 24)] for lost in np.random.RandomState(0).binomial(1000, 0.01, 9999)]
    rules = [getattr(result, "rule", "passed") for result in drawn]
    assert 100 < rules.count("passed") < 500
    assert 100 < rules.count("accuracy-dropped") < 500


def test_a_metric_in_percent():
    def percent(outputs, labels):
        return 100 * top1(outputs, labels)

    assert isinstance(judge(300, metric=percent, limit=1), Note)
    finding = judge(300, metric=percent)
    assert needed(finding) == 30_000
    assert "If the metric is in percent" in finding.message


def test_a_rare_class_does_not_narrow_the_bound():
    truth = (np.arange(200) < 2).astype(int)
    assert needed(judge(200, truth=truth, answers=truth)) >= 300


def test_samples_of_one_class():
    assert isinstance(judge(400, truth=np.ones(400, int), answers=np.ones(400, int)), Note)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"metric": lambda outputs, labels: 0.5}, "wrong answers do not change that"),
        ({"metric": lambda outputs, labels: labels["truth"].mean()}, "do not change that"),
        ({"metric": lambda *given: 1 - top1(*given), "lost": 500}, "Higher has to be better"),
        ({"answers": np.random.RandomState(1).randint(5, size=1000)}, "no better than chance"),
        ({"metric": lambda o, truth: top1(o, {"truth": truth["truth"][:, None]})}, "do not change"),
        ({"limit": 1}, "they would pass with max-drop = 1"),
    ],
)
def test_a_check_that_could_not_fail_is_refused(keywords, words):
    finding = judge(1000, **keywords)
    assert finding.rule == "dataset-invalid"
    assert words in finding.message


def test_a_metric_that_only_works_on_all_samples():
    def whole(outputs, labels):
        if len(labels["truth"]) < 400:
            raise NoScore("raised ValueError")
        return top1(outputs, labels)

    assert "no value for most halves" in judge(400, metric=whole).message


def test_a_clear_verdict_takes_few_calls_and_no_sample_comes_twice():
    seen = []

    def metric(outputs, labels):
        seen.append(labels["truth"])
        return float(np.mean(outputs["y"].argmax(1) == labels["truth"] % 5))

    assert isinstance(judge(5000, 5, metric, truth=np.arange(5000)), Note)
    assert len(seen) < 60
    assert all(len(np.unique(ids)) == len(ids) for ids in seen)
