"""Run by the boosters' own Python: predicts a table's test rows with CatBoost and LightGBM.

Usage: boosters.py TASK TRAIN.csv TEST.csv OUT.npz.  The target is y, and labels count from 0.
"""

import math
import sys
from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

FOLDS = 5
CONFIDENCE = 0.9
RATE = 0.04
MAX_TREES, PATIENCE = 5000, 100


def with_catboost(x: pd.DataFrame, y: pd.Series, queries: pd.DataFrame, nlabels: int) -> Any:
    categories = list(x.select_dtypes("category"))
    x, queries = (xs.assign(**{c: xs[c].cat.codes for c in categories}) for xs in (x, queries))
    kind = catboost.CatBoostClassifier if nlabels else catboost.CatBoostRegressor
    model = kind(verbose=False, allow_writing_files=False).fit(x, y, cat_features=categories)
    return _predict(model, queries, nlabels)


def with_lightgbm(x: pd.DataFrame, y: pd.Series, queries: pd.DataFrame, nlabels: int) -> Any:
    """The mean of the folds' models, each stopped early by the rows that it was not given."""
    kind = lightgbm.LGBMClassifier if nlabels else lightgbm.LGBMRegressor
    predictions = []
    for used, spare in KFold(FOLDS, shuffle=True, random_state=0).split(x):
        if nlabels:
            spare = spare[y.iloc[spare].isin(y.iloc[used])]
        model = kind(learning_rate=RATE, n_estimators=MAX_TREES, verbose=-1).fit(
            x.iloc[used], y.iloc[used], eval_set=[(x.iloc[spare], y.iloc[spare])],
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        )
        predictions.append(_predict(model, queries, nlabels))
    return np.mean(predictions, axis=0)


def conformal_radius(x: pd.DataFrame, y: pd.Series) -> float:
    """Half the width of CatBoost's ranges, by split conformal prediction on a fifth of the rows."""
    used, spare = next(KFold(FOLDS, shuffle=True, random_state=0).split(x))
    errors = abs(with_catboost(x.iloc[used], y.iloc[used], x.iloc[spare], 0) - y.iloc[spare])
    return float(np.sort(errors)[math.ceil(CONFIDENCE * (len(errors) + 1)) - 1])


def _predict(model: Any, queries: pd.DataFrame, nlabels: int) -> Any:
    if not nlabels:
        return model.predict(queries)
    probabilities = np.zeros((len(queries), nlabels))
    probabilities[:, model.classes_] = model.predict_proba(queries)
    return probabilities


def main(task: str, train_path: str, test_path: str, out_path: str) -> None:
    rows = pd.concat({"train": pd.read_csv(train_path), "test": pd.read_csv(test_path)})
    y = rows.pop("y")
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    rows.columns = [f"c{i}" for i in range(rows.shape[1])]  # LightGBM refuses some names
    nlabels = y.max() + 1 if task == "classification" else 0
    given = rows.loc["train"], y.loc["train"], rows.loc["test"], nlabels
    np.savez(
        out_path, CatBoost=with_catboost(*given), LightGBM=with_lightgbm(*given),
        radius=0 if nlabels else conformal_radius(*given[:2]),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
