"""Categories, dates and gaps, against scikit-learn's pipelines."""

import datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from database import by_query

EPOCH = pd.Timestamp("1970-01-01")
NUMBERS = ["area", "fee", "sold", "seen", "waited"]
CATEGORIES = ["town", "mood", "zip"]
FEATURES = "area, town, fee, mood, sold, zip, seen, waited"
COLUMNS = (
    "id int PRIMARY KEY, area numeric, fee text, sold date, seen timestamptz, waited interval,"
    " town varchar, mood mood, zip int, y float8"
)


def make_frame(rng, count, gaps):
    """Every number is a float, and times are days.  Some towns are too rare to be listed."""
    frame = pd.DataFrame({
        "area": rng.normal(80, 20, count).round(3),
        "fee": rng.normal(5, 2, count).round(3),
        "sold": rng.integers(18000, 19000, count).astype(float),
        "seen": 19000 + rng.integers(0, 86400 * 9, count) / 86400,
        "waited": rng.integers(0, 24 * 90, count) / 24,
        "town": [f"t{number}" for number in np.minimum(rng.geometric(0.2, count), 25)],
        "mood": rng.choice(["calm", "wild", "odd"], count),
        "zip": rng.choice([10115, 10117, 90210], count).astype(str),
    })
    return frame.mask(rng.random(frame.shape) < gaps).assign(y=rng.normal(size=count))


def load(db, name, frame):
    def days(value):
        return None if pd.isna(value) else datetime.timedelta(seconds=round(value * 86400))

    def row(id, r):
        sold, seen = days(r.sold), days(r.seen)
        return (
            id, None if pd.isna(r.area) else r.area, " " if pd.isna(r.fee) else str(r.fee),
            sold and (EPOCH + sold).date(), seen and f"{EPOCH + seen}+00", days(r.waited),
            *(None if pd.isna(r[name]) else r[name] for name in CATEGORIES), r.y,
        )

    db.create_table(name, COLUMNS, (row(id, r) for id, r in frame.iterrows()))


def pipeline(metric, p, is_scaled):
    """A NULL category is one of its own, and two categories are 1 apart."""
    numbers = make_pipeline(SimpleImputer(), StandardScaler(with_std=is_scaled))
    categories = make_pipeline(
        SimpleImputer(strategy="constant", fill_value="NULL"),
        OneHotEncoder(),
        FunctionTransformer(lambda indicators: indicators.toarray() * 0.5 ** (1 / p)),
    )
    return make_pipeline(
        make_column_transformer((numbers, NUMBERS), (categories, CATEGORIES), sparse_threshold=0),
        KNeighborsRegressor(metric=metric, p=p, algorithm="brute", weights="distance"),
    )


@pytest.fixture
def frames(db, rng):
    """The queries have only towns that some training row has."""
    train, queries = make_frame(rng, 400, 0.05), make_frame(rng, 40, 0.05)
    queries["town"] = rng.choice(train.dropna().town, len(queries))
    db.run("CREATE TYPE mood AS ENUM ('calm', 'wild', 'odd')")
    load(db, "train", train)
    load(db, "queries", queries)
    db.set("TimeZone", "America/St_Johns")
    return train, queries


def values(rows):
    return [np.nan if row.value is None else row.value for row in by_query(rows)]


@pytest.mark.parametrize("missing", ["skip", "mean"])
@pytest.mark.parametrize("metric, p", [("euclidean", 2), ("manhattan", 1), ("minkowski", 3)])
def test_answers_equal_a_pipeline(db, frames, missing, metric, p):
    train, queries = frames
    db.create_model(task="regression", features=FEATURES, weights="distance")
    db.alter_model(
        categorical="zip", missing=missing, scale="standard", metric=f"minkowski({p})"
    )
    if missing == "skip":
        train = train.dropna()
    answered = queries.dropna() if missing == "skip" else queries
    expected = pd.Series(
        pipeline(metric, p, True).fit(train, train.y).predict(answered), answered.index
    ).reindex(queries.index)

    found = values(db.call("cknn_regress_batch", "model", "queries"))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_multipliers_for_each_column(db, frames):
    train, queries = (frame.copy() for frame in frames)
    db.create_model(task="regression", features="area, town, fee", weights="distance")
    db.alter_model(missing="mean", scale=[0.1, 3, 1])

    def spread(frame):
        numbers = frame[["area", "fee"]].fillna(train[["area", "fee"]].mean()) * [0.1, 1]
        towns = [frame.town.fillna("") == town for town in train.town.fillna("").unique()]
        return np.column_stack([numbers, 3 * np.sqrt(0.5) * np.transpose(towns)])

    model = KNeighborsRegressor(weights="distance").fit(spread(train), train.y)
    found = values(db.call("cknn_regress_batch", "model", "queries"))
    np.testing.assert_allclose(found, model.predict(spread(queries)), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "options", [{}, {"dims": 9}, {"dims": 9, "method": "pca", "candidates": 20}]
)
def test_every_route_and_form_gives_the_same_bits(db, frames, options):
    db.create_model(task="regression", features=FEATURES)
    db.alter_model(categorical=["zip"], missing="mean", scale="standard", **options)
    db.run("CREATE TABLE objects AS SELECT id, to_jsonb(q) AS body FROM queries q")
    db.run(
        "CREATE TABLE texts AS SELECT id, area::text, fee, sold::text, seen::text,"
        " waited::text, town::text, mood::text, zip::text FROM queries"
    )
    expected = values(db.call("cknn_regress_batch", "model", "queries"))
    routes = set()

    def check():
        for query in ["q", "to_jsonb(q)", f"ROW({FEATURES})"]:
            statement = f"SELECT cknn_predict_value('model', {query}) FROM queries q ORDER BY id"
            assert db.column(statement) == expected
            routes.add(db.stats().route)
        assert values(db.call("cknn_regress_batch", "model", "texts")) == expected
        routes.add(db.stats().route)
        found = db.call("cknn_regress_batch", "model", "objects", query_features="body")
        assert values(found) == expected

    check()
    db.run(db.value("SELECT index_definition FROM cknn_models WHERE name = 'model'"))
    db.set("enable_seqscan", "off")
    db.set("TimeZone", "Asia/Tokyo")
    check()
    db.use_workers(2)
    check()
    assert routes == {"scan", "cache", "index"}
