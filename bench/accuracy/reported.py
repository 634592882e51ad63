"""Whether the score that cknn_train reports is the one that new rows get."""

import math

import numpy as np

import page
from accuracy import datasets, trial
from accuracy.datasets import Catalog, Dataset
from accuracy.metrics import AUC, R2
from page import Findings, Target

MAX_STD_ERRORS = 2
# One set of each kind.  A leak would show most in the last, which has few rows.
SHUFFLED = ("spacy", "california", "telco", "lymphoma")


def run(catalog: Catalog) -> Findings:
    others = [key for key in datasets.LARGE + datasets.HIGH_DIM if key not in datasets.TEXTS]
    as_given = {data: trial.trained(data) for data in catalog.get(*others).values()}

    # Banking77's own split is not random: its test rows have equally many of each intent.
    texts = [data.split_at_random(0) for data in catalog.get(*datasets.TEXTS).values()]
    shuffled = [data.shuffled() for data in catalog.get(*SHUFFLED).values()]
    page.announce("Training on random splits and on shuffled targets")
    outcomes = as_given | dict(zip(texts + shuffled, trial.trained_together(texts + shuffled)))

    rows, targets = [], []
    for data in [*texts, *as_given, *shuffled]:
        outcome = outcomes[data]
        score, std_error = outcome.mean_fact("score"), outcome.mean_fact("std_error")
        test = data.metric.score(data.truth, outcome.predicted)
        test_error = data.metric.std_error(data.truth, outcome.predicted)
        gap = _in_std_errors(score - test, math.hypot(std_error, test_error))
        rows.append([
            data.name, data.metric.name, f"{score:.3f} ± {std_error:.3f}",
            f"{test:.3f} ± {test_error:.3f}", f"{gap:+.1f}",
        ])
        targets.append(Target(
            data.name, f"Reported score within {MAX_STD_ERRORS} std. errors of the test's",
            f"{gap:+.1f}", abs(gap) <= MAX_STD_ERRORS,
        ))
        if data in shuffled:
            chance = _chance(data)
            excess = _in_std_errors(score - chance, std_error)
            targets.append(Target(
                data.name, f"At most {MAX_STD_ERRORS} std. errors above chance, {chance:.3f}",
                f"{score:.3f}, {excess:+.1f}", excess <= MAX_STD_ERRORS,
            ))
    header = ["Set", "Score", "Reported", "On the test rows", "Difference, in standard errors"]
    return Findings({"reported": page.table(header, rows)}, targets)


def _in_std_errors(difference: float, std_error: float) -> float:
    if std_error == 0:
        return math.copysign(math.inf, difference) if difference else 0
    return difference / std_error


def _chance(data: Dataset) -> float:
    """The best score that ignores the features."""
    if data.metric == R2:
        return 0
    return 0.5 if data.metric == AUC else float(np.bincount(data.y).max() / len(data.y))
