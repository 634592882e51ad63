"""scikit-learn's models, at settings that suit each set."""

import signal
import time
from dataclasses import dataclass
from typing import Any, NoReturn

import joblib
import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from accuracy.embeddings import CACHE
from accuracy.metrics import Array

FOLDS = 5


class OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Peer:
    name: str
    estimator: Any
    grid: dict[str, list[float]]  # ten settings around the estimator's
    scoring: str | None = None

    def predict(self, x: Array, y: Array, queries: Array) -> Array:
        """Return values, or a column of probabilities for each label.  Fits are cached on disk."""
        cached = joblib.Memory(CACHE, verbose=0).cache(_fit_and_predict)
        return np.asarray(cached(self.estimator, x, y, queries))

    def grid_search_seconds(self, x: Array, y: Array, limit_seconds: float) -> float | None:
        """Search on every core.  Return None if that had to be stopped at the limit."""
        def stop(*_: object) -> NoReturn:
            raise OutOfTime  # at which joblib ends its processes

        search = GridSearchCV(
            self.estimator, self.grid, scoring=self.scoring, cv=FOLDS, n_jobs=-1,
            error_score="raise",
        )
        # The peer is not charged for starting those processes, or for their imports.
        joblib.Parallel(-1)(joblib.delayed(_warm_up)() for _ in range(joblib.cpu_count()))
        signal.signal(signal.SIGALRM, stop)
        start = time.perf_counter()
        try:
            signal.setitimer(signal.ITIMER_REAL, limit_seconds)
            search.fit(x, y)
            return time.perf_counter() - start
        except OutOfTime:
            return None
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


def logistic(c: float, standardize: bool) -> Peer:
    estimator = Pipeline([
        ("scale", StandardScaler() if standardize else "passthrough"),
        ("model", LogisticRegression(C=c, max_iter=2000)),
    ])
    return Peer("Logistic regression", estimator, {"model__C": [c * 2**i for i in range(-5, 5)]})


def boosting(is_category: list[bool], is_regression: bool) -> Peer:
    kind = HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
    return Peer(
        "Gradient boosting", kind(categorical_features=is_category, random_state=0),
        {"learning_rate": [0.05, 0.1], "max_leaf_nodes": [7, 15, 31, 63, 127]},
        "r2" if is_regression else "roc_auc",
    )


def _warm_up() -> None:
    """Last long enough that each process gets one call."""
    time.sleep(1)


def _fit_and_predict(estimator: Any, x: Array, y: Array, queries: Array) -> Any:
    model = clone(estimator).fit(x, y)
    if not is_classifier(model):
        return model.predict(queries)
    probabilities = np.zeros((len(queries), y.max() + 1))
    probabilities[:, model.classes_] = model.predict_proba(queries)
    return probabilities
