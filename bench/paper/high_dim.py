"""The paper's Figure 3: few rows of many features, by leave-one-out 1-NN."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import page
from database import Database
from page import Findings, Target
from paper import models
from paper.inputs import Labelled

RATIOS = (0.002, 0.005, 0.01, 0.02, 0.04, 0.1)
SEEDS = range(10)

# Without projection, from NumPy
EXPECTED = {"lymphoma": 0.9479, "pixraw10P": 0.99, "orlraws10P": 0.96, "warpPIE10P": 1.0}


@dataclass(frozen=True)
class Accuracies:
    unprojected: float
    projected: NDArray[np.float64]  # a row for each ratio, and a column for each seed


def run(db: Database, sets: Mapping[str, Labelled]) -> Findings:
    found = {name: _measure(db, name, rows) for name, rows in sets.items()}
    _plot(found)
    table = page.table(
        ["Set", "Rows x features", "Unprojected", f"d/p = {RATIOS[0]}", *map(str, RATIOS[1:])],
        (
            [
                name, "{:,} x {:,}".format(*sets[name].vectors.shape), f"{each.unprojected:.4f}",
                *(f"{seeds.mean():.3f}" for seeds in each.projected),
            ]
            for name, each in found.items()
        ),
    )
    targets = [
        Target(
            f"{name}, unprojected", f"NumPy's accuracy, {EXPECTED[name]:.4f}",
            f"{each.unprojected:.4f}", round(each.unprojected, 4) == EXPECTED[name],
        )
        for name, each in found.items()
    ]
    return Findings({"high-dim": table}, targets)


def _measure(db: Database, name: str, rows: Labelled) -> Accuracies:
    def accuracy(**settings: int) -> float:
        db.alter_model("model", k=1, **settings)
        return models.evaluate(db, "accuracy")

    page.announce(name)
    sizes = [round(ratio * rows.vectors.shape[1]) for ratio in RATIOS]
    with models.model(db, "classification", rows):
        return Accuracies(
            accuracy(),
            np.array([[accuracy(dims=dims, seed=seed) for seed in SEEDS] for dims in sizes]),
        )


def _plot(found: Mapping[str, Accuracies]) -> None:
    with page.plot("high-dim") as axes:
        for name, each in found.items():
            [line] = axes.semilogx(RATIOS, each.projected.mean(axis=1), "o-", label=name)
            color = line.get_color()
            least, most = each.projected.min(axis=1), each.projected.max(axis=1)
            axes.fill_between(RATIOS, least, most, color=color, alpha=0.15, linewidth=0)
            axes.axhline(each.unprojected, color=color, linestyle=":", linewidth=1)
        axes.set_xticks(RATIOS, map(str, RATIOS))
        axes.set(xlabel="d/p", ylabel="Leave-one-out accuracy")
