"""cknn_importance, against its definition in NumPy."""

import numpy as np
import pytest

NROWS = 60  # so few that every pair is measured
FEATURES = "a, b, v, flat"
COLUMNS = {"a": [0], "b": [1], "v": [2, 3, 4], "flat": [5]}


@pytest.fixture
def points(db, rng):
    """Column "a" differs mostly between the sites.  Row i is at site i % 3."""
    x = rng.normal(size=(NROWS, 6)) * [1, 3, 0.5, 1, 2, 0] + [0, 1, 0, 0, 0, 2]
    x[:, 0] += np.arange(NROWS) % 3 * 10
    db.create_table(
        "train",
        "id int PRIMARY KEY, a float8, b float8, v float8[], flat int, site text, y int",
        [(i, *row[:2], row[2:5], 2, f"s{i % 3}", i % 2) for i, row in enumerate(x.tolist())],
    )
    return x


def check(db, totals, tolerance=1e-5):
    rows = db.call("cknn_importance", "model")
    expected = {name: total / sum(totals.values()) for name, total in totals.items()}
    assert dict(rows) == pytest.approx(expected, abs=tolerance)
    assert [row.weight for row in rows] == sorted(dict(rows).values(), reverse=True)


def differences(x):
    return np.abs(x[:, None] - x[None]).reshape(-1, x.shape[1])


def by_column(terms):
    return {name: terms[:, dims].sum() for name, dims in COLUMNS.items()}


def unit(x):
    return x / np.linalg.norm(x, axis=1, keepdims=True)


@pytest.mark.parametrize("options, transform", [
    ({}, lambda x: x),
    ({"scale": "standard"}, lambda x: x / np.maximum(x.std(axis=0), 1e-9)),
    ({"scale": "[2, 0, 5, 1]"}, lambda x: x * [2, 0, 5, 5, 5, 1]),
    ({"metric": "cosine"}, unit),
    ({"metric": "correlation"}, lambda x: unit(x - x.mean(axis=1, keepdims=True))),
    ({"dims": 2, "candidates": 9}, lambda x: x),
])
def test_squared_distances(db, points, options, transform):
    db.create_model(features=FEATURES, **options)
    check(db, by_column(differences(transform(points)) ** 2))


@pytest.mark.parametrize("metric, power", [
    ("manhattan", 1), ("minkowski(3.5)", 3.5), ("chebyshev", np.inf),
])
def test_other_distances(db, points, metric, power):
    db.create_model(features=FEATURES, metric=metric)
    gaps = differences(points)
    gaps = gaps[gaps.any(axis=1)]
    distances = np.linalg.norm(gaps, power, axis=1, keepdims=True)
    check(db, by_column(distances * (gaps / distances) ** power))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("method", ["gaussian", "pca"])
def test_projection(db, points, method, metric):
    db.create_model(features=FEATURES, dims=3, method=method, metric=metric)
    matrix = db.vectors(
        """SELECT cknn_project(ARRAY(SELECT (i = j)::int FROM generate_series(1, 6) j),
                               projection)::real[]
           FROM cknn_models, generate_series(1, 6) i WHERE name = 'model' ORDER BY i""")
    if metric == "cosine":
        points = points / np.linalg.norm(points @ matrix, axis=1, keepdims=True)
    check(db, {
        name: (points[:, dims] @ matrix[dims]).var(axis=0).sum() for name, dims in COLUMNS.items()
    })


@pytest.mark.parametrize("metric, power", [("euclidean", 2), ("manhattan", 1)])
def test_scopes(db, points, metric, power):
    db.run("""INSERT INTO train
              VALUES (-1, 0, 0, '{0,0,0}', 2, NULL, 0), (-2, 0, 99, '{0,0,0}', 2, NULL, 0)""")
    db.create_model(features=FEATURES, scope_by="site", metric=metric)
    check(db, by_column(np.vstack([differences(points[i::3]) for i in range(3)]) ** power))


def test_categories_and_gaps(db, points):
    db.run("UPDATE train SET b = NULL WHERE id < 10")
    db.create_model(features="b, site")
    db.alter_model(missing="mean")
    points[:10, 1] = points[10:, 1].mean()
    check(db, {"b": (differences(points[:, [1]]) ** 2).mean(), "site": 2 / 3})


def test_sample_is_from_all_rows(db):
    """Only "a" varies in the first half, and only "b", twice as far, in the second."""
    db.run("""CREATE TABLE train AS
              SELECT i AS id, (i < 10000)::int * (i % 2 * 2 - 1) AS a,
                     (i >= 10000)::int * (i % 2 * 4 - 2) AS b, 0 AS y
              FROM generate_series(0, 19999) i""")
    db.create_model(features="a, b", id="id")
    check(db, {"a": 1, "b": 4}, tolerance=0.02)
