"""Trained models on raw text and timestamps, beside scikit-learn on features made for it."""

import statistics

import numpy as np
import pandas as pd
from psycopg.types.json import Jsonb
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import page
from accuracy import datasets, trial
from accuracy.datasets import Catalog, Dataset
from accuracy.metrics import Array
from page import Findings, Target

TEXT_COLUMNS = ("text", "review", "short_description")
PENALTIES = (0.1, 0.3, 1, 3)
BANKING_BAR, MARGIN = 0.91, 0.01
MAX_SECONDS = 30
MAX_RATIO = 2
CALLS = 1000

# Each takes an id, a label, and a sentence or its search vector.
STATEMENTS = {
    "A prediction": [
        "SELECT %s::int, %s::int, * FROM cknn_predict('model', %s::text)",
        "SELECT %s::int, %s::int, * FROM cknn_predict('plain', %s::cvector)",
    ],
    "An INSERT": [
        "INSERT INTO train (id, y, text) VALUES (%s, %s, %s)",
        "INSERT INTO train_vectors (id, y, x) VALUES (%s, %s, %s)",
    ],
}


def run(catalog: Catalog) -> Findings:
    rows, targets = [], []
    for key, data in catalog.get(*datasets.MIXED[:-1]).items():
        outcome = trial.trained(data)
        [training] = outcome.trainings
        ours = data.metric.score(data.truth, outcome.predicted)
        page.announce(f"The peer on {data.name}")
        peer = max(data.metric.score(data.truth, each) for each in _peers(data))
        rows.append([
            data.name, f"{len(data.splits[0].train):,}", data.metric.name, f"{ours:.3f}",
            f"{peer:.3f}", f"{training.seconds:.1f} s",
        ])
        if not data.metric.is_regression:
            bar = BANKING_BAR if key == "banking" else peer - MARGIN
            targets += [
                Target(data.name, f"At least {bar:.3f}", f"{ours:.3f}", ours >= bar),
                Target(data.name, f"Trains in {MAX_SECONDS} s", f"{training.seconds:.1f} s",
                       training.seconds <= MAX_SECONDS),
            ]
    header = ["Set", "Training rows", "Score", "cknn", "The peer", "Training"]
    return Findings({"mixed": page.table(header, rows)}, targets)


def _peers(data: Dataset) -> list[Array]:
    """The predictions under each setting.  The peer gets the best on the test rows."""
    assert data.frame is not None
    frame = data.frame
    [(train, test)] = data.splits
    if data.metric.is_regression:
        time = pd.to_datetime(frame.hired_at).dt
        x = frame.drop(columns="hired_at").assign(
            hour=time.hour, weekday=time.weekday, day=time.dayofyear, year=time.year
        )
        model = HistGradientBoostingRegressor(random_state=0).fit(x.iloc[train], data.y[train])
        return [model.predict(x.iloc[test])]

    [text] = [column for column in frame if column in TEXT_COLUMNS]
    others = frame.drop(columns=text)
    features = make_column_transformer(
        (TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), text),
        (TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True), text),
        (OneHotEncoder(handle_unknown="ignore"), list(others.select_dtypes(object))),
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
         list(others.select_dtypes("number"))),
    )
    frame = frame.fillna({text: ""})
    x, queries = features.fit_transform(frame.iloc[train]), features.transform(frame.iloc[test])
    return [
        LinearSVC(C=c, max_iter=5000, random_state=0).fit(x, data.y[train]).predict(queries)
        for c in PENALTIES
    ]


def run_calls(catalog: Catalog) -> Findings:
    """The other model searches the same vectors, from a column, and votes alike."""
    rows, targets = [], []
    for data in catalog.get("banking").values():
        page.announce(f"Single calls on {data.name}")
        with trial.Trial(data, data.splits[0]) as db:
            facts = db.train().facts
            for table in "train", "test":
                db.run(f"CREATE TABLE {table}_vectors AS"
                       f" SELECT id, cknn_transform('model', t) AS x, y FROM {table} t")
            db.run("ALTER TABLE train_vectors ADD PRIMARY KEY (id)")
            db.create_model(
                "plain", source="train_vectors", k=int(facts["k"]), weights=facts["weights"]
            )
            db.call("cknn_calibrate", "plain", options=Jsonb({"sample": 2000}))
            db.call("cknn_materialize", "model")
            db.run("CREATE INDEX ON train_vectors USING cknn (x)")
            db.run("VACUUM ANALYZE train_vectors")
            queries = db.rows(
                "SELECT -1 - id, t.y, t.text, v.x::text FROM test t JOIN test_vectors v USING (id)"
                " ORDER BY md5(id::text) LIMIT %s", CALLS,
            )
            for work, statements in STATEMENTS.items():
                seconds = [
                    [db.seconds(sql, id, y, value) for sql, value in zip(statements, values)]
                    for id, y, *values in queries
                ]
                ours, plain = (1000 * statistics.median(each) for each in np.transpose(seconds))
                rows.append([work, f"{ours:.3f} ms", f"{plain:.3f} ms", f"{ours / plain:.2f}"])
                targets.append(Target(
                    work, f"At most {MAX_RATIO} times a vector's time", f"{ours / plain:.2f}",
                    ours <= MAX_RATIO * plain,
                ))
    header = ["With an index", "From a sentence", "From its search vector", "Ratio"]
    return Findings({"sentences": page.table(header, rows)}, targets)
