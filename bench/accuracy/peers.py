"""scikit-learn's models, at settings that suit each set."""

from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from accuracy.embeddings import CACHE
from accuracy.metrics import Array


@dataclass(frozen=True)
class Peer:
    name: str
    estimator: Any

    def predict(self, x: Array, y: Array, queries: Array) -> Array:
        """Return values, or a column of probabilities for each label.  Fits are cached on disk."""
        cached = joblib.Memory(CACHE, verbose=0).cache(_fit_and_predict)
        return np.asarray(cached(self.estimator, x, y, queries))


def logistic(c: float, standardize: bool) -> Peer:
    estimator = Pipeline([
        ("scale", StandardScaler() if standardize else "passthrough"),
        ("model", LogisticRegression(C=c, max_iter=2000)),
    ])
    return Peer("Logistic regression", estimator)


def boosting(is_category: list[bool], is_regression: bool) -> Peer:
    kind = HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
    return Peer("Gradient boosting", kind(categorical_features=is_category, random_state=0))


def _fit_and_predict(estimator: Any, x: Array, y: Array, queries: Array) -> Any:
    model = clone(estimator).fit(x, y)
    if not is_classifier(model):
        return model.predict(queries)
    probabilities = np.zeros((len(queries), y.max() + 1))
    probabilities[:, model.classes_] = model.predict_proba(queries)
    return probabilities
