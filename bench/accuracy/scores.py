"""How well the plain model, the trained one and the peer classify vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import page
from accuracy import datasets, trial
from accuracy.datasets import Catalog, Dataset
from page import Findings, Target


class Bar(NamedTuple):
    accuracy: float
    dims: int


# For Banking77 and the sets of few rows, these are the accuracies of version 0.2.0.
BARS = {
    "spacy": Bar(0.8221, 64), "lsa": Bar(0.8938, 64), "fashion": Bar(0.9, 16),
    "mnist": Bar(0.985, 16),
}
HIGH_DIM_BAR = 0.9769
MAX_SECONDS = 45


@dataclass(frozen=True)
class Comparison:
    data: Dataset
    scores: list[float]  # the plain model's, the trained one's and the peer's
    trainings: list[trial.Training]

    def row(self) -> list[str]:
        least, most = (pick(training.dims for training in self.trainings) for pick in (min, max))
        return [
            self.data.name, f"{len(self.data.splits[0].train):,} x {self.data.x.shape[1]:,}",
            *(f"{score:.4f}" for score in self.scores),
            ", ".join(sorted({training.facts["method"] for training in self.trainings})),
            f"{least:,}" if least == most else f"{least:,} to {most:,}",
            f"{max(training.seconds for training in self.trainings):.1f} s",
        ]


def run(catalog: Catalog) -> Findings:
    rows, targets = [], []
    for key, data in catalog.get(*datasets.VECTORS).items():
        each, bar = _compare(data), BARS[key]
        [training], accuracy = each.trainings, round(each.scores[1], 4)
        rows.append(each.row())
        targets += [
            Target(
                data.name, f"At least {bar.accuracy}, in {bar.dims} dimensions or fewer",
                f"{accuracy}, in {training.dims}",
                accuracy >= bar.accuracy and training.dims <= bar.dims,
            ),
            Target(
                data.name, f"Trains in {MAX_SECONDS} s", f"{training.seconds:.1f} s",
                training.seconds <= MAX_SECONDS,
            ),
        ]
    return Findings({"scores": _table(rows)}, targets)


def run_high_dim(catalog: Catalog) -> Findings:
    found = [_compare(data) for data in catalog.get(*datasets.HIGH_DIM).values()]
    if not found:
        return Findings({}, [])
    means = np.mean([each.scores for each in found], axis=0).round(4)
    last = ["Mean", "", *(f"{mean:.4f}" for mean in means), "", "", ""]
    target = Target(
        "High-dimensional sets", f"On average at least {HIGH_DIM_BAR}", f"{means[1]:.4f}",
        means[1] >= HIGH_DIM_BAR,
    )
    return Findings({"high-dim": _table([*(each.row() for each in found), last])}, [target])


def _compare(data: Dataset) -> Comparison:
    trained = trial.trained(data)
    page.announce(f"The plain model and the peer on {data.name}")
    peer = np.concatenate([
        data.peer.predict(data.x[train], data.y[train], data.x[test]).argmax(axis=1)
        for train, test in data.splits
    ])
    predictions = trial.plain(data), trained.predicted, peer
    scores = [data.metric.score(data.truth, each) for each in predictions]
    return Comparison(data, scores, trained.trainings)


def _table(rows: Sequence[Sequence[str]]) -> str:
    return page.table(
        [
            "Set", "Training rows x features", "Plain", "Trained", "Logistic regression",
            "`method`", "Dimensions", "Training",
        ],
        rows,
    )
