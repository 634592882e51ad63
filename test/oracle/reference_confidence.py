"""Calibration in NumPy and SciPy, from the definitions in docs/confidence.md."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy import optimize, special, stats
from scipy.spatial.distance import cdist


@dataclass
class Votes:
    """The k nearest training rows of each query.  Ties fall to the earlier row."""

    distances: np.ndarray
    targets: np.ndarray
    weights: np.ndarray  # each query's sum to 1

    @classmethod
    def of(cls, x, y, queries, k, weights="uniform", barred=None):
        table = cdist(queries.astype(np.float32), x.astype(np.float32))
        if barred is not None:
            table[barred] = np.inf
        nearest = np.argsort(table, kind="stable")[:, :k]
        distances = np.take_along_axis(table, nearest, 1)
        raw = np.ones_like(distances) if weights == "uniform" else 1 / distances
        return cls(distances, y[nearest], raw / raw.sum(axis=1, keepdims=True))

    @property
    def remoteness(self):
        return self.distances[:, :3].mean(axis=1)

    def shares(self, nclasses):
        return np.stack([(self.weights * (self.targets == c)).sum(1) for c in range(nclasses)], 1)

    def estimates(self):
        mean = (self.weights * self.targets).sum(1)
        return mean, np.sqrt((self.weights * (self.targets - mean[:, None]) ** 2).sum(1))


def order_statistic(values, share, extra=0):
    rank = math.ceil(Fraction(str(share)) * (len(values) + extra))
    return np.append(np.sort(values), np.inf)[rank - 1]


def conformal_bound(scores, confidence):
    return order_statistic(scores, confidence, extra=1)


def typicality(held, votes):
    return (held.remoteness >= votes.remoteness[:, None]).mean(axis=1)


def doubt(held, votes):
    median, familiar = (order_statistic(held.remoteness, s) for s in (0.5, 0.99))
    excess = votes.remoteness - familiar
    return np.clip(excess / max(familiar - median, 1e-300), 0, 1) * (excess > 1e-9)


def intervals(held, truth, votes, confidence):
    mean, deviation = held.estimates()
    varied = deviation[deviation > 1e-9]
    floor = order_statistic(varied, 0.5) / 2 if len(varied) else 1
    bound = conformal_bound(abs(truth - mean) / (deviation + floor), confidence)
    mean, deviation = votes.estimates()
    familiar = order_statistic(held.remoteness, 0.99)
    growth = np.maximum(votes.remoteness / max(familiar, 1e-300), 1)
    radius = bound * (deviation + floor) * growth
    if bound == 0 or familiar == 0:
        radius[doubt(held, votes) == 1] = np.inf
    return mean - radius, mean + radius


def threshold(probability, unfitted, is_right, group_size, confidence):
    """Each 200th of the rows, surest first, ends a cut once its ties are taken too."""
    count = len(probability)
    ordered = np.sort(probability)[::-1]
    by_unfitted = is_right[np.lexsort((is_right, -unfitted))]
    first = min(int(count / group_size) / 5, 9.27 / (1 - confidence))
    found = np.inf
    for cut in np.unique(ordered[(np.arange(1, 201) * count - 1) // 200])[::-1]:
        taken = is_right[probability >= cut]
        nrows = int(len(taken) / group_size)
        nwrong = max(np.sum(~taken), np.sum(~by_unfitted[:len(taken)])) / group_size
        if nrows < max(math.log(0.1, confidence), first):
            continue
        if stats.binom.cdf(math.ceil(nwrong), nrows, 1 - confidence) > 0.1:
            break
        found = cut
    return max(found, min(confidence, 0.5))


class Classifier:
    """Classes count from 0.  The first ntrained have training rows."""

    def __init__(self, held, truth, ntrained, group_size=1):
        self.held, self.truth, self.ntrained, self.group_size = held, truth, ntrained, group_size
        self.nclasses = max(ntrained, truth.max() + 1)
        self.coefficients = self.fit(slice(None))
        folds = np.arange(len(truth)) % 5
        by_fold = [self.probability(held, self.fit(folds != fold)) for fold in range(5)]
        self.unfitted = np.choose(folds, by_fold)

    def fit(self, rows):
        terms, truth = self.terms(self.held)[rows], self.truth[rows]
        prior = np.array([0.5, 0, 0, 0, 0, 0, 0])

        def loss(coefficients):
            logs = special.log_softmax(terms @ coefficients, axis=1)
            return np.sum((coefficients - prior) ** 2) / 2 - logs[range(len(truth)), truth].sum()

        return optimize.minimize(loss, prior, jac="3-point", tol=1e-9).x

    def terms(self, votes):
        share = votes.shares(self.nclasses)
        smoothed = np.log1p(50 * self.nclasses * share)
        nearness = (share > 0) * (typicality(self.held, votes)[:, None] - 0.5)
        classes = np.broadcast_to(np.arange(self.nclasses), share.shape)
        return np.stack([
            smoothed, share, share > 0, classes == self.labels(votes)[:, None], nearness,
            nearness * smoothed, (classes == 1) & (self.ntrained == 2),
        ], axis=2)

    def labels(self, votes):
        return votes.shares(self.nclasses).round(12).argmax(axis=1)

    def probabilities(self, votes, coefficients=None):
        coefficients = self.coefficients if coefficients is None else coefficients
        fitted = special.softmax(self.terms(votes) @ coefficients, axis=1)
        weight = doubt(self.held, votes)[:, None]
        return ((1 - weight) * fitted + weight / self.nclasses).round(10)

    def probability(self, votes, coefficients=None):
        chances = self.probabilities(votes, coefficients)
        return chances[range(len(chances)), self.labels(votes)]

    def scores(self, votes):
        share = votes.shares(self.nclasses).round(15)
        lean = 1e-9 * np.log(votes.remoteness + 2.0**-126)[:, None]
        return 1 - share + np.where(share >= 0.5, lean, -lean)

    def sets(self, votes, confidence):
        own = self.scores(self.held)[range(len(self.truth)), self.truth]
        members = self.scores(votes) <= conformal_bound(own, confidence)
        return (members | (doubt(self.held, votes) == 1)[:, None])[:, :self.ntrained]

    def accepted(self, votes, confidence):
        familiar = doubt(self.held, self.held) < 1
        is_right = self.labels(self.held) == self.truth
        least = threshold(self.probability(self.held)[familiar], self.unfitted[familiar],
                          is_right[familiar], self.group_size, confidence)
        return (self.probability(votes) >= least) & (doubt(self.held, votes) < 1)
