"""Scores of predictions.  cknn's and the peers' go through the same code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score

RESAMPLES = 400

Array = NDArray[Any]


@dataclass(frozen=True)
class Metric:
    name: str
    score: Callable[[Array, Array], float]  # of the true targets and the predictions
    is_regression: bool = False

    def std_error(self, truth: Array, predicted: Array) -> float:
        """By the bootstrap."""
        samples = np.random.default_rng(0).integers(len(truth), size=(RESAMPLES, len(truth)))
        return float(np.std([self.score(truth[rows], predicted[rows]) for rows in samples]))


def rmse(truth: Array, predicted: Array) -> float:
    return float(np.sqrt(np.mean((truth - predicted) ** 2)))


def root_brier(truth: Array, probabilities: Array) -> float:
    errors = probabilities - (truth[:, None] == np.arange(probabilities.shape[1]))
    return float(np.sqrt(np.mean(np.sum(errors**2, axis=1))))


ACCURACY = Metric("Accuracy", accuracy_score)  # a prediction is a label
AUC = Metric("AUC", roc_auc_score)  # a prediction is the probability of label 1
ROOT_BRIER = Metric("Root Brier", root_brier)  # a prediction is each label's probability
R2 = Metric("R²", r2_score, is_regression=True)
RMSE = Metric("RMSE", rmse, is_regression=True)
