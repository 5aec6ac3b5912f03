"""How often the `dataset` check is wrong, on simulated data sets. Needs no GPU.

Each data set is drawn from a population whose true drop is known. `python accuracy.py 200` makes
200 of them with a drop at the limit, where errors are likeliest. Further arguments name metrics.
"""

import sys
from collections import Counter
from functools import cache

import numpy as np

from pytest_trt.facts.findings import Blocked, Finding
from pytest_trt.rules.accuracy.verdict import Baseline

POPULATION = 1_000_000


def top1(outputs, labels):
    return float(np.mean(outputs["y"] == labels["truth"]))


def f1(outputs, labels):
    found, truth = outputs["y"] > 2, labels["truth"]
    return 2 * np.sum(found & truth) / max(found.sum() + truth.sum(), 1)


def average_precision(outputs, labels):
    hits = labels["truth"][np.argsort(-outputs["y"])]
    return np.sum(np.cumsum(hits)[hits] / (np.flatnonzero(hits) + 1)) / max(hits.sum(), 1)


def negated_wer(outputs, labels):
    wrong = (outputs["y"] != labels["truth"]) & (labels["truth"] >= 0)
    return -wrong.sum() / np.sum(labels["truth"] >= 0)


def negated_rmse(outputs, labels):
    return -np.sqrt(np.mean((outputs["y"] - labels["truth"]) ** 2))


# Each returns the labels, the reference's outputs, and the engine's for an amount of harm.
def classes(random, churn):
    truth = random.randint(10, size=POPULATION)
    reference = np.where(random.rand(POPULATION) < 0.8, truth, (truth + 1) % 10)
    luck, is_right = random.rand(POPULATION), reference == truth
    # Rounding turns as many answers right as wrong. Harm only turns them wrong.
    lucky = np.where(~is_right & (luck < churn / 0.4), truth, reference)
    return (
        truth,
        reference,
        lambda harm: np.where(is_right & (luck < churn / 1.6 + harm), 10, lucky),
    )


def rare_class(random):
    truth = random.rand(POPULATION) < 0.1
    reference, noise = 3 * truth + random.randn(POPULATION), random.randn(POPULATION)
    return truth, reference, lambda harm: reference + (0.02 + harm) * noise


def sentences(random):
    truth = random.randint(100, size=(POPULATION // 2, 12), dtype=np.int8)
    reference = np.where(random.rand(*truth.shape) < 0.95, truth, 100)
    truth[np.arange(12) > random.randint(12, size=(len(truth), 1))] = -1
    luck = random.rand(len(truth), 1)  # Whole sentences are lost.
    return truth, reference, lambda harm: np.where(luck < harm, 100, reference)


def numbers(random):
    truth = random.randn(POPULATION)
    reference, noise = truth + 0.5 * random.randn(POPULATION), random.standard_t(5, POPULATION)
    return truth, reference, lambda harm: reference + (0.005 + harm) * noise


# The metric, its population, max-drop, and the sizes of the data sets.
CASES = {
    "top-1": (top1, lambda random: classes(random, 0), 0.01, (20, 300, 1000, 5000)),
    "top-1, 2% churn": (top1, lambda random: classes(random, 0.02), 0.01, (300, 1000, 5000)),
    "F1": (f1, rare_class, 0.02, (300, 1000, 5000)),
    "average precision": (average_precision, rare_class, 0.02, (300, 1000, 5000)),
    "negated WER": (negated_wer, sentences, 0.01, (300, 1000)),
    "negated RMSE": (negated_rmse, numbers, 0.02, (20, 300, 1000)),
}


def with_drop(metric, truth, reference, engine, wanted):
    """Return the engine's outputs whose drop in the whole population is the wanted one."""
    score, low, high = metric({"y": reference}, {"truth": truth}), 0.0, 1.0
    for _ in range(16 if wanted else 0):
        harm = (low + high) / 2
        drop = score - metric({"y": engine(harm)}, {"truth": truth})
        low, high = (harm, high) if drop < wanted else (low, harm)
    return engine(high if wanted else 0)


def verdict(metric, truth, reference, engine, limit, calls):
    def counted(outputs, labels):
        calls.append(len(labels["truth"]) / len(truth))
        return float(metric(outputs, labels))

    outputs, labels = {"y": reference}, {"truth": truth}
    baseline = Baseline(counted, outputs, labels, counted(outputs, labels), limit, "m", "r")
    try:
        result = baseline.judge({"y": engine}, "e")
    except Blocked as blocked:
        result = blocked.finding
    return result.rule if isinstance(result, Finding) else "passed"


def main(most, chosen):
    print(f"{most} data sets at the limit, {most // 5} elsewhere. Calls count in whole data sets.")
    print(f"{'metric':18}samples  true drop   passed  too few  dropped  invalid  calls")
    for title in chosen:
        metric, population, limit, sizes = CASES[title]
        random = np.random.RandomState(0)
        truth, reference, harmed = population(random)
        engine = cache(lambda drop, a=(metric, truth, reference, harmed): with_drop(*a, drop))
        for size in sizes:
            for factor, rounds in ((0, most // 5), (1, most), (2, most // 5)):
                seen, calls, outputs = Counter(), [], engine(factor * limit)
                for _ in range(rounds):
                    rows = random.randint(len(truth), size=size)
                    sample = truth[rows], reference[rows], outputs[rows]
                    seen[verdict(metric, *sample, limit, calls)] += 1
                kinds = "passed", "accuracy-unverified", "accuracy-dropped", "dataset-invalid"
                shares = "".join(f"{seen[kind] / rounds:9.1%}" for kind in kinds)
                row = f"{title:18}{size:7}{factor:3} x limit{shares}{sum(calls) / rounds:7.0f}"
                print(row, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000, sys.argv[2:] or CASES)
