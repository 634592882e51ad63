"""CatBoost with its defaults.  Its time is that of predicting, from a data frame."""

import catboost
import numpy as np
import pandas as pd

from speed.peers import protocol


def main() -> None:
    given = protocol.inputs()
    categories = np.flatnonzero(given["is_category"]).tolist()
    rows, queries = (
        pd.DataFrame(given[name]).astype(dict.fromkeys(categories, int))
        for name in ("x", "queries")
    )
    has_values = given["y"].dtype.kind == "f"
    kind = catboost.CatBoostRegressor if has_values else catboost.CatBoostClassifier
    model = kind(verbose=False, allow_writing_files=False)
    model.fit(rows, given["y"], cat_features=categories)
    protocol.serve("CatBoost", catboost.__version__, lambda: model.predict(queries),
                   lambda _: np.empty(0))


if __name__ == "__main__":
    main()
