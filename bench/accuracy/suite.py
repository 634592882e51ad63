"""Trained models beside CatBoost and bagged LightGBM, on seventeen tables."""

import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy.stats import gmean

import page
from accuracy import datasets, trial
from accuracy.datasets import Catalog, Dataset
from accuracy.embeddings import CACHE, HERE, conda_python
from accuracy.metrics import Array
from page import Findings, Target

OTHER_SEEDS = (1, 2)
MAX_MEAN_RATIO, MAX_RATIO = 0.97, 1.15
MAX_SECONDS = 25
PACKAGES = ("catboost", "lightgbm", "pandas", "scikit-learn")


@dataclass(frozen=True)
class Comparison:
    data: Dataset
    catboost: float  # its error
    lightgbm: float  # this and the next are errors over CatBoost's
    ratios: list[float]  # for each seed, the default first
    trainings: list[trial.Training]

    def row(self) -> list[str]:
        first = self.trainings[0]
        distance = first.facts["method"]
        if distance == "none":
            distance = f"scale {first.facts['scale']}"
        return [
            self.data.name, f"{len(self.data.splits[0].train):,} x {self.data.x.shape[1]}",
            self.data.metric.name, f"{self.catboost:.5g}", f"{self.lightgbm:.3f}",
            _spread(self.ratios), f"{distance}, {first.dims}, {first.facts['k']}",
            f"{max(training.seconds for training in self.trainings):.1f} s",
        ]


def run(catalog: Catalog) -> Findings:
    found = [_compare(data) for data in catalog.get(*datasets.SUITE).values()]
    if not found:
        return Findings({}, [])
    means = gmean([each.ratios for each in found])
    lightgbm = gmean([each.lightgbm for each in found])
    table = page.table(
        [
            "Table", "Training rows x columns", "Error", "CatBoost's", "LightGBM", "cknn",
            "Distance, dimensions, k", "Training",
        ],
        [
            *(each.row() for each in found),
            ["Geometric mean", "", "", "", f"{lightgbm:.3f}", _spread(means), "", ""],
        ],
    )
    if catalog.is_whole:
        _plot(sorted(found, key=lambda each: each.ratios[0]))
    picture = "![Each table's error over CatBoost's](plots/suite.svg)"

    worst = max(max(each.ratios) for each in found)
    slowest = max(training.seconds for each in found for training in each.trainings)
    return Findings({"suite": f"{picture}\n\n{table}"}, [
        Target(
            "The suite", f"On average at most {MAX_MEAN_RATIO} of CatBoost's error, for each seed",
            f"{max(means):.3f}", max(means) <= MAX_MEAN_RATIO,
        ),
        Target("Its worst table", f"At most {MAX_RATIO}", f"{worst:.3f}", worst <= MAX_RATIO),
        Target("Its slowest table", f"{MAX_SECONDS} s", f"{slowest:.1f} s", slowest <= MAX_SECONDS),
    ])


def _spread(ratios: Sequence[float]) -> str:
    return f"{ratios[0]:.3f} ({min(ratios):.3f} to {max(ratios):.3f})"


def _compare(data: Dataset) -> Comparison:
    def error(predicted: Array) -> float:
        return data.metric.score(data.truth, predicted)

    outcomes = [trial.trained(data), *(trial.trained(data, seed=seed) for seed in OTHER_SEEDS)]
    peers = boosted(data)
    catboost = error(peers["CatBoost"])
    return Comparison(
        data, catboost, error(peers["LightGBM"]) / catboost,
        [error(outcome.predicted) / catboost for outcome in outcomes],
        [outcome.trainings[0] for outcome in outcomes],
    )


def boosted(data: Dataset) -> dict[str, Array]:
    assert data.frame is not None
    page.announce(f"The boosters on {data.name}")
    rows = data.frame.assign(y=data.y)
    return dict(joblib.Memory(CACHE, verbose=0).cache(_boost)(
        (HERE / "boosters.py").read_text(), data.task, *(rows.iloc[part] for part in data.splits[0])
    ))


def _boost(script: str, task: str, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, Array]:
    """The script is an argument so that a change to it voids the cache."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("train.csv", "test.csv", "out.npz")]
        train.to_csv(paths[0], index=False)
        test.to_csv(paths[1], index=False)
        python = conda_python("boosters", *PACKAGES)
        subprocess.run([python, "-I", "-c", script, task, *paths], check=True)
        return dict(np.load(paths[2]))


def _plot(found: Sequence[Comparison]) -> None:
    names = [each.data.name for each in found]
    with page.plot("suite") as axes:
        axes.figure.set_figheight(4.2)
        axes.axvline(1, color="#a8adb3", label="CatBoost", zorder=0)
        axes.hlines(
            names, [min(each.ratios) for each in found], [max(each.ratios) for each in found],
            color="#1f6fb2",
        )
        axes.plot([each.ratios[0] for each in found], names, "o", color="#1f6fb2", label="cknn")
        axes.plot([each.lightgbm for each in found], names, "x", color="#d9661f", label="LightGBM")
        axes.invert_yaxis()
        axes.set(xlabel="Error over CatBoost's; lower is better")
