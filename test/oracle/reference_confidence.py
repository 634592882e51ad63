"""Calibration in NumPy and SciPy, from the definitions in docs/methods.md."""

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

    def usual(self):
        """The first values, from below and from above, with which a tenth of the vote is passed."""
        def first(sign):
            order = np.argsort(sign * self.targets, axis=1, kind="stable")
            passed = np.take_along_axis(self.weights, order, 1).cumsum(1) > 0.1 + 1e-9
            return np.take_along_axis(self.targets, order, 1)[range(len(order)), passed.argmax(1)]

        return first(1), first(-1)


def at_rank(values, rank):
    return np.append(np.sort(values), np.inf)[min(math.ceil(rank), len(values) + 1) - 1]


def order_statistic(values, share):
    return at_rank(values, Fraction(str(share)) * len(values))


def conformal_bound(scores, confidence, group_size=1, is_by_class=False):
    ngroups = max(len(scores) // group_size, 1)
    rank = math.ceil(Fraction(str(confidence)) * (ngroups + 1))
    if is_by_class:
        std_error = math.sqrt(confidence * (1 - confidence) / ngroups)
        level = 1 - 1.5 * (1 - confidence) + 2 * std_error
        rank = max(rank, min(math.ceil(level * (ngroups + 1)), ngroups))
    return at_rank(scores, Fraction(rank * len(scores), ngroups))


def typicality(held, votes):
    return (held.remoteness >= votes.remoteness[:, None]).mean(axis=1)


def doubt(held, votes):
    median, familiar = (order_statistic(held.remoteness, s) for s in (0.5, 0.99))
    excess = votes.remoteness - familiar
    return np.clip(excess / max(familiar - median, 1e-300), 0, 1) * (excess > 1e-9)


def intervals(held, truth, votes, confidence):
    deviation = held.estimates()[1]
    varied = deviation[deviation > 1e-9]
    unit = order_statistic(varied, 0.5) if len(varied) else 1

    def width(floor):
        low, high = intervals_with(floor * unit, held, truth, held, 0.9)
        return float(f"{np.sum(high - low):.9g}")

    floor = min((0.5, 0.125, 2, 8), key=width) if len(truth) >= 100 else 0.5
    return intervals_with(floor * unit, held, truth, votes, confidence)


def intervals_with(floor, held, truth, votes, confidence):
    def reaches(some):
        mean, (low, high) = some.estimates()[0], some.usual()
        return mean, np.maximum(mean - low, 0) + floor, np.maximum(high - mean, 0) + floor

    seen, below, above = reaches(held)
    scores = np.maximum((seen - truth) / below, (truth - seen) / above)
    mean, below, above = reaches(votes)
    bound = np.full(len(mean), conformal_bound(scores, confidence))
    is_exact = np.full(len(mean), order_statistic(scores, 0.5) == 0)
    cuts = [order_statistic(seen, share) for share in (0.25, 0.5, 0.75) if len(seen) >= 400]
    for quarter in range(4 if cuts else 0):
        own = scores[np.searchsorted(cuts, seen) == quarter]
        if len(own) >= 100:
            rows = np.searchsorted(cuts, mean) == quarter
            own_bound = conformal_bound(own, confidence)
            bound[rows] = own_bound if own_bound < np.inf else np.maximum(bound[rows], own.max())
            is_exact[rows] = order_statistic(own, 0.5) == 0

    familiar = order_statistic(held.remoteness, 0.99)
    factor = bound * np.maximum(votes.remoteness / max(familiar, 1e-300), 1)
    factor[((bound == 0) | is_exact | (familiar == 0)) & (doubt(held, votes) == 1)] = np.inf
    low = mean - factor * below
    if min(truth.min(), held.usual()[0].min()) >= 0:
        low = np.where((mean >= 0) & (votes.usual()[0] >= 0), np.maximum(low, 0), low)
    return low, mean + factor * above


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
    """Classes count from 0.  Those that have training rows come first."""

    def __init__(self, held, truth, trained, group_size=1):
        self.held, self.truth, self.group_size = held, truth, group_size
        self.ntrained = trained.max() + 1
        self.nclasses = max(self.ntrained, truth.max() + 1)
        self.rates = np.bincount(trained, minlength=self.nclasses) / len(trained)
        self.coefficients = self.fit(slice(None))
        folds = np.arange(len(truth)) % 5
        by_fold = [self.probability(held, self.fit(folds != fold)) for fold in range(5)]
        self.unfitted = np.choose(folds, by_fold)

        counts = np.bincount(truth, minlength=self.nclasses)
        self.by_size = np.argsort(-self.rates[:self.ntrained], kind="stable")
        self.separate = [
            label for label in self.by_size
            if counts[label] >= 100 or counts[label] >= 2 * (len(truth) - counts[label]) >= 40
        ]
        self.is_by_class = self.by_size[0] in self.separate
        npooled = len(truth) - counts[self.separate].sum()
        self.is_barely_known = np.array([
            self.is_by_class and 0 < npooled < 20 and label not in self.separate
            for label in range(self.ntrained)
        ])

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
            smoothed, share, share > 0, classes == self.winners(votes)[:, None], nearness,
            nearness * smoothed, (classes == 1) & (self.ntrained == 2),
        ], axis=2)

    def winners(self, votes):
        return votes.shares(self.nclasses).round(12).argmax(axis=1)

    def listed(self, votes):
        is_of_two = (np.arange(self.nclasses) < 2) & (self.ntrained == 2)
        return (votes.shares(self.nclasses) > 0) | is_of_two

    def labels(self, votes):
        """Equal probabilities go by the vote."""
        chances = self.probabilities(votes) + 1e-11 * votes.shares(self.nclasses).round(12)
        return np.where(self.listed(votes), chances, -1).argmax(axis=1)

    def probabilities(self, votes, coefficients=None):
        coefficients = self.coefficients if coefficients is None else coefficients
        fitted = special.softmax(self.terms(votes) @ coefficients, axis=1)
        weight = doubt(self.held, votes)[:, None]
        return ((1 - weight) * fitted + weight * self.rates).round(10)

    def probability(self, votes, coefficients=None):
        chances = self.probabilities(votes, coefficients)
        return chances[range(len(chances)), self.labels(votes)]

    def scores(self, votes):
        share = votes.shares(self.nclasses).round(15)
        lean = 1e-9 * np.log(votes.remoteness + 2.0**-126)[:, None]
        return 1 - share + np.where(share >= 0.5, lean, -lean)

    def sets(self, votes, confidence):
        own = self.scores(self.held)[range(len(self.truth)), self.truth]
        pooled = ~np.isin(self.truth, self.separate)
        bounds = [
            conformal_bound(own[self.truth == label if label in self.separate else pooled],
                            confidence, self.group_size, self.is_by_class)
            for label in range(self.ntrained)
        ]
        most = np.where(self.is_barely_known, own[pooled].max(initial=-1), np.inf)
        members = self.scores(votes)[:, :self.ntrained] <= np.minimum(bounds, most)
        members[doubt(self.held, votes) == 1] = True
        is_empty = ~members.any(axis=1)
        members[is_empty, self.labels(votes)[is_empty]] = True
        return members

    def accepted(self, votes, confidence):
        familiar = doubt(self.held, self.held) == 0
        is_right = self.labels(self.held) == self.truth
        least = threshold(self.probability(self.held)[familiar], self.unfitted[familiar],
                          is_right[familiar], self.group_size, confidence)
        accepted = (self.probability(votes) >= least) & (doubt(self.held, votes) == 0)
        rates = self.rates[:self.ntrained]
        if self.is_by_class and rates.max() >= 3 * rates.min():
            is_rarer = 3 * rates <= rates[self.labels(votes)][:, None]
            is_rarer &= ~self.is_barely_known | (votes.shares(self.ntrained) > 0)
            accepted &= ~(is_rarer & self.sets(votes, confidence)).any(axis=1)
            accepted &= self.probability(votes) >= confidence
        return accepted
