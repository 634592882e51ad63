"""Split conformal prediction for the peers, which is how cknn_train calibrates."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.stats import binom

from accuracy.datasets import Dataset, Split
from accuracy.metrics import R2, Array

CONFIDENCES = (0.8, 0.9, 0.95)
ACCEPTANCE = 0.95
# The chance that the threshold for accepting is too low
RISK = 0.1


@dataclass(frozen=True)
class Labels:
    """For each test row: its label's probability, and what became of that label."""

    probability: Array
    is_right: Array
    is_accepted: Array


@dataclass(frozen=True)
class Answers:
    coverage: list[float]  # at each of CONFIDENCES
    size: list[float]  # the mean size of the sets, or width of the intervals
    labels: Labels | None = None


def peer_answers(data: Dataset, split: Split) -> Answers:
    """Fit on four fifths of the training rows, and calibrate on the rest."""
    order = np.random.default_rng(0).permutation(split.train)
    held, fitted = np.split(order, [len(order) // 5])
    queries = np.concatenate([held, split.test])
    output = data.peer.predict(data.x[fitted], data.y[fitted], data.x[queries])
    held_output, test_output = np.split(output, [len(held)])
    answer = _intervals if data.metric == R2 else _sets
    return answer(held_output, data.y[held], test_output, data.y[split.test])


def _intervals(held: Array, held_truth: Array, test: Array, truth: Array) -> Answers:
    radii = _quantiles(abs(held - held_truth))
    coverage = [float(np.mean(abs(test - truth) <= radius)) for radius in radii]
    return Answers(coverage, [2 * radius for radius in radii])


def _sets(held: Array, held_truth: Array, test: Array, truth: Array) -> Answers:
    limits = _quantiles(1 - held[np.arange(len(held)), held_truth])
    sets = [1 - test <= limit for limit in limits]
    threshold = _threshold(held.max(axis=1), held.argmax(axis=1) == held_truth)
    return Answers(
        [members[np.arange(len(test)), truth].mean() for members in sets],
        [members.sum(axis=1).mean() for members in sets],
        Labels(test.max(axis=1), test.argmax(axis=1) == truth, test.max(axis=1) >= threshold),
    )


def _quantiles(scores: Array) -> list[float]:
    ordered = np.append(np.sort(scores), math.inf)
    return [ordered[math.ceil(confidence * len(ordered)) - 1] for confidence in CONFIDENCES]


def _threshold(probability: Array, is_right: Array) -> float:
    """Lower the threshold until a binomial test cannot show that enough labels are right.

    Tests in a fixed order need no correction for their number (Angelopoulos and others, "Learn
    then Test").  The first takes a tenth of the rows: among fewer, one error would end it.
    """
    threshold = math.inf
    for candidate in np.quantile(probability, np.linspace(0.9, 0, 91)):
        taken = is_right[probability >= candidate]
        if binom.cdf(np.sum(~taken), len(taken), 1 - ACCEPTANCE) > RISK:
            break
        threshold = candidate
    return threshold
