"""Whether sets, intervals, acceptance and probabilities hold, over random splits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import page
from accuracy import conformal, datasets, trial
from accuracy.conformal import ACCEPTANCE, CONFIDENCES, Answers, Labels
from accuracy.datasets import Catalog, Dataset
from accuracy.metrics import R2, Array
from page import Findings, Target

SPLITS = {"spacy": 4, "lsa": 4, "fashion": 2, "california": 20, "telco": 20}
BINS = 10
MIN_PLOTTED_ROWS = 30

MAX_UNDER_COVERAGE, MAX_OVER_COVERAGE = 0.01, 0.02
MAX_SIZE_RATIO = 1.1
POOR_ACCURACY = 0.94
MIN_ACCEPTED_RATIO = 0.95
MAX_CALIBRATION_ERROR = 0.03


@dataclass(frozen=True)
class Runs:
    """One model's answers in every split."""

    answers: Sequence[Answers]

    @property
    def coverage(self) -> Array:
        return np.asarray(np.mean([each.coverage for each in self.answers], axis=0))

    @property
    def size(self) -> Array:
        return np.asarray(np.mean([each.size for each in self.answers], axis=0))

    @property
    def labels(self) -> list[Labels]:
        return [each.labels for each in self.answers if each.labels]

    @property
    def accuracy(self) -> float:
        return float(np.mean([each.is_right.mean() for each in self.labels]))

    @property
    def accepted_share(self) -> float:
        return float(np.mean([each.is_accepted.mean() for each in self.labels]))

    @property
    def accepted_accuracies(self) -> Array:
        """Of the splits in which anything was accepted."""
        accepted = [each.is_right[each.is_accepted] for each in self.labels]
        return np.array([is_right.mean() for is_right in accepted if len(is_right)])

    @property
    def calibration_error(self) -> float:
        bins = [_bins([each]) for each in self.labels]
        return float(np.mean([np.average(abs(said - right), weights=n) for n, said, right in bins]))


@dataclass(frozen=True)
class Comparison:
    data: Dataset
    ours: Runs
    peer: Runs


def run(catalog: Catalog) -> Findings:
    found = [_compare(data, SPLITS[key]) for key, data in catalog.get(*datasets.LARGE).items()]
    classifiers = [each for each in found if each.ours.labels]
    if catalog.is_whole:
        _plot(classifiers)
    picture = "![The share of labels that are right, by their probability](plots/reliability.svg)"
    accepted = f"{_label_table(classifiers)}\n\n{picture}"
    return Findings(
        {"coverage": _coverage_table(found), "accepted": accepted},
        [
            *(target for each in found for target in _coverage_targets(each)),
            *(target for each in classifiers for target in _label_targets(each)),
        ],
    )


def _compare(data: Dataset, nsplits: int) -> Comparison:
    page.announce(f"{nsplits} random splits of {data.name}")
    calls = [(data.split_at_random(seed),) for seed in range(nsplits)]
    ours, peer = zip(*trial.in_parallel(_both_answers, calls))
    return Comparison(data, Runs(ours), Runs(peer))


def _both_answers(data: Dataset) -> tuple[Answers, Answers]:
    [split] = data.splits
    with trial.Trial(data, split) as db:
        db.train()
        return _answers(db), conformal.peer_answers(data, split)


def _answers(db: trial.Trial) -> Answers:
    if db.data.metric == R2:
        columns = "y BETWEEN low AND high, high - low"
    else:
        columns = (
            "y::text = ANY (label_set), cardinality(label_set),"
            " probability, label = y::text, accepted"
        )
    found = {confidence: db.predicted(columns, confidence) for confidence in CONFIDENCES}
    coverage, size = ([each[column].mean() for each in found.values()] for column in (0, 1))
    if db.data.metric == R2:
        return Answers(coverage, size)
    probability, is_right, is_accepted = found[ACCEPTANCE][2:]
    return Answers(coverage, size, Labels(probability, is_right == 1, is_accepted == 1))


def _bins(labels: Sequence[Labels]) -> tuple[Array, Array, Array]:
    """The rows in each bin of probability, their mean probability, and the share that is right."""
    probability = np.concatenate([each.probability for each in labels])
    is_right = np.concatenate([each.is_right for each in labels])
    _, bins = np.unique(np.minimum(BINS * probability, BINS - 1).astype(int), return_inverse=True)
    counts = np.bincount(bins)
    return counts, np.bincount(bins, probability) / counts, np.bincount(bins, is_right) / counts


def _coverage_table(found: Sequence[Comparison]) -> str:
    def size(each: Comparison, value: float) -> str:
        return format(value, ",.0f" if each.data.metric == R2 else ".2f")

    return page.table(
        ["Set", "Splits", "`confidence`", "Coverage", "The peer's", "Size or width", "The peer's"],
        (
            [
                *((each.data.name, len(each.ours.answers)) if i == 0 else ("", "")), confidence,
                f"{each.ours.coverage[i]:.3f}", f"{each.peer.coverage[i]:.3f}",
                size(each, each.ours.size[i]), size(each, each.peer.size[i]),
            ]
            for each in found for i, confidence in enumerate(CONFIDENCES)
        ),
    )


def _label_table(found: Sequence[Comparison]) -> str:
    return page.table(
        ["Set", "Model", "Share accepted", "Accuracy of those", "Calibration error"],
        (
            [
                name, model, f"{runs.accepted_share:.3f}", _describe(runs.accepted_accuracies),
                f"{runs.calibration_error:.3f}",
            ]
            for each in found
            for name, model, runs in [
                (each.data.name, "cknn", each.ours), ("", each.data.peer.name, each.peer)
            ]
        ),
    )


def _describe(accuracies: Array) -> str:
    if len(accuracies) == 0:
        return "none accepted"
    return f"{accuracies.mean():.3f}; {accuracies.min():.3f} in the worst split"


def _coverage_targets(each: Comparison) -> list[Target]:
    """Unlike a peer's, cknn's sets are never empty.

    At a low confidence they shrink only to the label, which covers as often as it is right.
    """
    coverage = each.ours.coverage
    expected, peer_size = np.array(CONFIDENCES), each.peer.size
    coverage_goal = (
        f"Coverage from {MAX_UNDER_COVERAGE} under to {MAX_OVER_COVERAGE} over {CONFIDENCES}"
    )
    size_goal = f"Size or width at most {MAX_SIZE_RATIO} times the peer's"
    if each.ours.labels:
        expected, peer_size = np.maximum(expected, each.ours.accuracy), np.maximum(peer_size, 1)
        coverage_goal += f", or up to as far over the accuracy, {each.ours.accuracy:.3f}"
        size_goal += ", or one label"
    ratios = each.ours.size / peer_size
    return [
        Target(
            each.data.name, coverage_goal, ", ".join(f"{value:.3f}" for value in coverage),
            (CONFIDENCES - coverage).max() <= MAX_UNDER_COVERAGE
            and (coverage - expected).max() <= MAX_OVER_COVERAGE,
        ),
        Target(
            each.data.name, size_goal, ", ".join(f"{ratio:.2f}" for ratio in ratios),
            ratios.max() <= MAX_SIZE_RATIO,
        ),
    ]


def _label_targets(each: Comparison) -> list[Target]:
    ours, name = each.ours, each.data.name
    accuracies = ours.accepted_accuracies
    npoor = int(np.sum(accuracies < POOR_ACCURACY))
    return [
        Target(
            name, f"Accepted labels {ACCEPTANCE} right; under {POOR_ACCURACY} in at most one split",
            f"{_describe(accuracies)}; under in {npoor}",
            len(accuracies) > 0 and accuracies.mean() >= ACCEPTANCE and npoor <= 1,
        ),
        Target(
            name, f"Accepts {MIN_ACCEPTED_RATIO} times the peer's {each.peer.accepted_share:.3f}",
            f"{ours.accepted_share:.3f}",
            ours.accepted_share >= MIN_ACCEPTED_RATIO * each.peer.accepted_share,
        ),
        Target(
            name, f"Calibration error at most {MAX_CALIBRATION_ERROR}",
            f"{ours.calibration_error:.3f}", ours.calibration_error <= MAX_CALIBRATION_ERROR,
        ),
    ]


def _plot(found: Sequence[Comparison]) -> None:
    with page.plot("reliability") as axes:
        axes.plot([0, 1], [0, 1], ":", color="#a8adb3")
        for each in found:
            counts, said, right = _bins(each.ours.labels)
            shown = counts >= MIN_PLOTTED_ROWS
            axes.plot(said[shown], right[shown], "o-", label=each.data.name)
        axes.set(xlabel="cknn_predict's probability", ylabel="Share of labels that are right")
