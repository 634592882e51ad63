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

    def std_error(self, truth: Array, predicted: Array) -> float:
        """By the bootstrap."""
        samples = np.random.default_rng(0).integers(len(truth), size=(RESAMPLES, len(truth)))
        return float(np.std([self.score(truth[rows], predicted[rows]) for rows in samples]))


def rmse(truth: Array, predicted: Array) -> float:
    return float(np.sqrt(np.mean((truth - predicted) ** 2)))


ACCURACY = Metric("Accuracy", accuracy_score)  # a prediction is a label
AUC = Metric("AUC", roc_auc_score)  # a prediction is the probability of label 1
R2 = Metric("R²", r2_score)
