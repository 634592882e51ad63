"""Whether the default score and confidence hold on real tables, and what reasons cost."""

import math
import statistics

import numpy as np

import page
from accuracy import suite, trial
from accuracy.datasets import SUITE, Catalog, Dataset
from accuracy.metrics import R2
from page import Findings, Target

MAX_STD_ERRORS, FEWEST_AGREEING = 2, 15
MEAN_COVERAGES = (0.89, 0.93)
LEAST_COVERAGE = 0.85
UNEVEN = ("loans", "bank", "telco")
LATER_R2, MAX_OPTIMISM = 0.88, 0.05
EXPLAINED_COLUMNS, EXPLAINED_ROWS, MAX_PREDICTIONS = 20, 100, 200


def run(catalog: Catalog) -> Findings:
    rows, targets, gaps, coverages, widths = [], [], [], [], []
    for key, data in catalog.get(*SUITE, "mixed/loans", "mixed/bike_hours").items():
        outcome = trial.trained(data)
        [training] = outcome.trainings
        tested = training.metrics
        score, test = outcome.mean_fact("score"), tested[training.facts["objective"]]
        gap = (score - test) / math.hypot(outcome.mean_fact("std_error"), _std_error(data, test))
        by_class = [value for name, value in tested.items() if name.startswith("coverage ")]
        width = ""
        if key in SUITE:
            gaps.append(gap)
            coverages.append(tested["coverage"])
        if key in SUITE and data.metric.is_regression:
            widths.append(tested["mean_width"] / (2 * float(suite.boosted(data)["radius"])))
            width = f"{widths[-1]:.2f}"
        rows.append([
            data.name, f"{score:.3f}", f"{test:.3f}", f"{gap:+.1f}", f"{tested['coverage']:.3f}",
            f"{min(by_class):.3f}" if by_class else "", width, training.nwarnings,
        ])
        if data.name in UNEVEN:
            targets.append(_at_least(data, "Each class's coverage", min(by_class), LEAST_COVERAGE))
        if data.name == "bike_hours":
            targets += [
                _at_least(data, "R² on later rows", test, LATER_R2),
                _at_least(data, "That less the reported score", test - score, -MAX_OPTIMISM),
                _at_least(data, "Coverage", tested["coverage"], LEAST_COVERAGE),
            ]
    if len(gaps) == len(SUITE):
        targets += _suite_targets(gaps, coverages, widths)
    header = [
        "Table", "Reported", "On the test rows", "Difference, in standard errors", "Coverage",
        "Least of a class", "Width over CatBoost's", "Warnings",
    ]
    return Findings({"honesty": page.table(header, rows)}, targets)


def _std_error(data: Dataset, score: float) -> float:
    if data.metric.is_regression:
        return R2.std_error(data.truth, trial.trained(data).predicted)
    return math.sqrt(score * (1 - score) / len(data.truth))


def _at_least(data: Dataset, what: str, value: float, bar: float) -> Target:
    return Target(data.name, f"{what}: at least {bar}", f"{value:.3f}", value >= bar)


def _suite_targets(gaps: list[float], coverages: list[float], widths: list[float]) -> list[Target]:
    nagreeing = sum(abs(gap) <= MAX_STD_ERRORS for gap in gaps)
    coverage, width = statistics.mean(coverages), statistics.geometric_mean(widths)
    least, most = MEAN_COVERAGES
    return [
        Target("The suite", f"{FEWEST_AGREEING} scores within {MAX_STD_ERRORS} std. errors",
               str(nagreeing), nagreeing >= FEWEST_AGREEING),
        Target("The suite", f"Mean coverage from {least} to {most}", f"{coverage:.3f}",
               least <= coverage <= most),
        Target("The suite", "Ranges no wider than CatBoost's", f"{width:.2f}", width <= 1),
    ]


def run_explain(catalog: Catalog) -> Findings:
    rows, targets = [], []
    for data in catalog.get("mixed/loans", "suite/cpu").values():
        page.announce(f"Explaining {data.name}")
        with trial.Trial(data, data.splits[0]) as db:
            for column in data.columns[EXPLAINED_COLUMNS:]:
                db.run(f'ALTER TABLE train DROP "{column}"')
            db.train()
            db.call("cknn_materialize", "model")
            predicting, explaining = np.median([
                [db.seconds(f"SELECT p.* FROM test t, {function}('model', t) p WHERE id = %s", row)
                 for function in ("cknn_predict", "cknn_explain")]
                for row in range(EXPLAINED_ROWS)
            ], axis=0)
        ratio = explaining / predicting
        rows.append([
            data.name, f"{1000 * predicting:.2f} ms", f"{1000 * explaining:.0f} ms", f"{ratio:.0f}",
        ])
        targets.append(Target(
            data.name, f"Explaining takes at most {MAX_PREDICTIONS} predictions", f"{ratio:.0f}",
            ratio <= MAX_PREDICTIONS,
        ))
    header = ["Table", "`cknn_predict`", "`cknn_explain`", "Ratio"]
    return Findings({"explain": page.table(header, rows)}, targets)
