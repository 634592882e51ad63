"""How well the plain model, the trained one and the peer predict the test rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

import page
from accuracy import datasets, trial
from accuracy.datasets import Catalog, Dataset
from accuracy.metrics import ACCURACY, AUC, R2, Array, rmse
from page import Findings, Target

# A trained model must equal these as well as the peer.  All but Fashion-MNIST's are the peer's
# own figures from another run, since they vary a little with its seed and version.
BARS = {"spacy": 0.786, "lsa": 0.886, "fashion": 0.87, "california": 47_495, "telco": 0.830}
MAX_TEXT_DIMS, MAX_FASHION_DIMS = 128, 64
# With so few dimensions, a trained model should equal plain k-NN on all the pixels.
FEW_DIMS, FEW_DIMS_ACCURACY = 16, 0.8554


@dataclass(frozen=True)
class Comparison:
    data: Dataset
    plain: Array
    trained: trial.Outcome
    peer: Array

    @property
    def predictions(self) -> tuple[Array, Array, Array]:
        return self.plain, self.trained.predicted, self.peer

    @property
    def scores(self) -> list[float]:
        return [self.data.metric.score(self.data.truth, each) for each in self.predictions]

    @property
    def figures(self) -> list[float]:
        """The scores, but RMSE in place of R²."""
        if self.data.metric == R2:
            return [rmse(self.data.truth, each) for each in self.predictions]
        return self.scores

    @property
    def cells(self) -> list[str]:
        return [format(each, ",.0f" if self.data.metric == R2 else ".4f") for each in self.figures]

    @property
    def dims(self) -> list[int]:
        return sorted(training.dims for training in self.trained.trainings)

    def row(self, name: str | None = None) -> list[str]:
        least, most = self.dims[0], self.dims[-1]
        return [
            name or self.data.name,
            f"{len(self.data.splits[0].train):,} x {self.data.x.shape[1]:,}",
            "RMSE" if self.data.metric == R2 else self.data.metric.name,
            *self.cells, self.data.peer.name,
            f"{least:,}" if least == most else f"{least:,} to {most:,}",
        ]


def run(catalog: Catalog) -> Findings:
    found = {key: _compare(data) for key, data in catalog.get(*datasets.LARGE).items()}
    rows, targets = [], []
    for key, each in found.items():
        rows.append(each.row())
        targets.append(_target(key, each))
        if key == "fashion":
            few = replace(each, trained=trial.trained(each.data, dims=FEW_DIMS))
            name = f"{each.data.name}, `dims` fixed at {FEW_DIMS}"
            rows.append(few.row(name))
            targets.append(Target(
                name, f"At least {FEW_DIMS_ACCURACY}", few.cells[1],
                few.scores[1] >= FEW_DIMS_ACCURACY,
            ))
    if catalog.is_whole:
        _plot(list(found.values()))
    picture = "![The scores of the table above](plots/training.svg)"
    return Findings({"scores": f"{_table(rows)}\n\n{picture}"}, targets)


def run_high_dim(catalog: Catalog) -> Findings:
    found = [_compare(data) for data in catalog.get(*datasets.HIGH_DIM).values()]
    if not found:
        return Findings({}, [])
    plain, trained, peer = np.mean([each.scores for each in found], axis=0)
    mean = ["Mean", "", ACCURACY.name, f"{plain:.4f}", f"{trained:.4f}", f"{peer:.4f}", "", ""]
    target = Target(
        "High-dimensional sets", f"On average at least the plain model's {plain:.4f}",
        f"{trained:.4f}", round(trained - plain, 9) >= 0,
    )
    return Findings({"high-dim": _table([*(each.row() for each in found), mean])}, [target])


def _compare(data: Dataset) -> Comparison:
    trained = trial.trained(data)
    page.announce(f"The plain model and the peer on {data.name}")
    peer = [_peer(data, split) for split in data.splits]
    return Comparison(data, trial.plain(data), trained, np.concatenate(peer))


def _peer(data: Dataset, split: datasets.Split) -> Array:
    output = data.peer.predict(data.x[split.train], data.y[split.train], data.x[split.test])
    if data.metric == R2:
        return output
    return np.asarray(output[:, 1] if data.metric == AUC else output.argmax(axis=1))


def _target(key: str, each: Comparison) -> Target:
    _, trained, peer = each.figures
    if each.data.metric == R2:
        bar = min(peer, BARS[key])
        goal, met = f"At most {bar:,.0f}", trained <= bar
    else:
        bar = max(peer, BARS[key])
        goal, met = f"At least {bar:.4f}", trained >= bar
    measured = each.cells[1]
    if each.data.frame is None:
        max_dims = MAX_FASHION_DIMS if key == "fashion" else MAX_TEXT_DIMS
        goal += f", at {max_dims} dimensions or fewer"
        measured += f", at {each.dims[-1]}"
        met = met and each.dims[-1] <= max_dims
    return Target(each.data.name, goal, measured, met)


def _table(rows: Sequence[Sequence[str]]) -> str:
    return page.table(
        [
            "Set", "Training rows x features", "Score", "Plain", "Trained", "Peer", "The peer",
            "Trained dimensions",
        ],
        rows,
    )


def _plot(found: Sequence[Comparison]) -> None:
    styles = {"Plain": ("o", "#a8adb3"), "Trained": ("o", "#1f6fb2"), "Peer": ("x", "#d9661f")}
    names = [f"{each.data.name}\n{each.data.metric.name}" for each in found]
    scores = np.array([each.scores for each in found])
    with page.plot("training") as axes:
        axes.hlines(names, scores.min(axis=1), scores.max(axis=1), color="#dde0e3", zorder=0)
        for column, (label, (marker, color)) in zip(scores.T, styles.items()):
            axes.plot(column, names, marker, color=color, label=label, markersize=7)
        axes.invert_yaxis()
        axes.set(xlabel="Score on the test rows")
