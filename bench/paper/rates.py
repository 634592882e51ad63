"""How fast a regression's error falls, on a surface of few dimensions among many features."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import LogLocator
from numpy.typing import NDArray

import page
from database import Database
from page import Findings, Target
from paper import models
from paper.inputs import Labelled

INTRINSIC_DIMS = (2, 4)
FEATURES = 256
PROJECTED_DIMS = 32
SIZES = (500, 1000, 2000, 4000, 8000, 16000, 32000)
TEST_ROWS = 2000
SEEDS = range(5)
NOISE = 0.5
MAX_DIMENSION_ERROR = 0.25
MAX_STD_ERRORS = 2


@dataclass(frozen=True)
class Runs:
    """Each has a row for each seed, and a column for each size."""

    dimension: NDArray[np.float64]
    k: NDArray[np.float64]
    squared_error: NDArray[np.float64]


def run(db: Database) -> Findings:
    found = {}
    for dims in INTRINSIC_DIMS:
        page.announce(f"Regression, D = {dims}")
        measures = np.array([[_measure(db, dims, size, seed) for size in SIZES] for seed in SEEDS])
        found[dims] = Runs(*np.moveaxis(measures, -1, 0))
    _plot(found)
    targets = [target for dims, runs in found.items() for target in _targets(dims, runs)]
    return Findings({"rates": _table(found)}, targets)


def _generate(dims: int, size: int, seed: int) -> tuple[Labelled, Labelled]:
    """Return training and test rows.  Test targets have no noise, so all error is the model's."""
    random = np.random.default_rng([dims, seed])
    frequencies = random.normal(size=(dims, FEATURES))
    phases = random.uniform(0, 2 * np.pi, FEATURES)

    def draw(count: int, noise: float, random: np.random.Generator) -> Labelled:
        points = random.uniform(size=(count, dims))
        truth = np.sin(2 * np.pi * points).sum(axis=1) / np.sqrt(dims)
        return Labelled(np.cos(points @ frequencies + phases), random.normal(truth, noise))

    return draw(size, NOISE, np.random.default_rng([dims, seed, size])), draw(TEST_ROWS, 0, random)


def _measure(db: Database, dims: int, size: int, seed: int) -> tuple[float, float, float]:
    with models.model(db, "regression", *_generate(dims, size, seed)):
        db.alter_model(dims=PROJECTED_DIMS, seed=seed)
        measures = dict(db.run("SELECT measure, value FROM cknn_diagnose('model')").fetchall())
        k = int(measures["suggested_k"])
        db.alter_model(k=k)
        return measures["intrinsic_dimension"], k, models.evaluate(db, "rmse", "test") ** 2


def _exponent(dims: int) -> float:
    return -2 / (2 + dims)


def _targets(dims: int, runs: Runs) -> list[Target]:
    slopes = np.polyfit(np.log(SIZES), np.log(runs.squared_error.T), 1)[0]
    std_error = slopes.std(ddof=1) / np.sqrt(len(slopes))
    name = f"Regression, D = {dims}"
    return [
        Target(
            name,
            f"Error's exponent at most {_exponent(dims):.3f}, within {MAX_STD_ERRORS} std. errors",
            f"{slopes.mean():.3f}, std. error {std_error:.3f}",
            slopes.mean() <= _exponent(dims) + MAX_STD_ERRORS * std_error,
        ),
        Target(
            name,
            f"Every estimate of D within {MAX_DIMENSION_ERROR:.0%}",
            f"{runs.dimension.min():.2f} to {runs.dimension.max():.2f}",
            np.abs(runs.dimension / dims - 1).max() <= MAX_DIMENSION_ERROR,
        ),
    ]


def _table(found: Mapping[int, Runs]) -> str:
    header, columns = ["Rows"], [[f"{size:,}" for size in SIZES]]
    for dims, runs in found.items():
        header += [f"D = {dims}: estimate", "k", "Squared error"]
        for values, digits in ((runs.dimension, 2), (runs.k, 0), (runs.squared_error, 4)):
            columns.append([f"{value:.{digits}f}" for value in values.mean(axis=0)])
    return page.table(header, zip(*columns))


def _plot(found: Mapping[int, Runs]) -> None:
    with page.plot("rates") as axes:
        for dims, runs in found.items():
            errors = runs.squared_error.mean(axis=0)
            [line] = axes.loglog(SIZES, errors, "o-", label=f"D = {dims}")
            theory = errors[0] * (np.array(SIZES) / SIZES[0]) ** _exponent(dims)
            axes.loglog(
                SIZES, theory, ":", color=line.get_color(), label=f"slope {_exponent(dims):.3f}"
            )
        axes.set_xticks(SIZES, [f"{size:,}" for size in SIZES])
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set(xlabel="Training rows", ylabel="Mean squared error")
