"""cknn_explain, against Shapley values by their definition."""

import itertools
import math

import numpy as np
import psycopg
import pytest
from psycopg.types.json import Jsonb
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor


def create(db, x, y, kind="float8", **options):
    names = [f"c{j}" for j in range(x.shape[1])]
    db.create_table(
        "train", f"id int PRIMARY KEY, {' real, '.join(names)} real, y {kind}",
        ((i, *row, target) for i, (row, target) in enumerate(zip(x.tolist(), y.tolist()))),
    )
    db.create_model(features=", ".join(names), **options)
    return names


def explain(db, query, **options):
    return db.call("cknn_explain", "model", Jsonb(query), options=Jsonb(options))


def shapley(predict, query, background):
    count = len(query)
    effects = np.zeros(count)
    worth = {
        mask: predict(np.where(mask, query, background)).mean()
        for mask in itertools.product([False, True], repeat=count)
    }
    for order in itertools.permutations(range(count)):
        mask = [False] * count
        for column in order:
            before = worth[tuple(mask)]
            mask[column] = True
            effects[column] += worth[tuple(mask)] - before
    return effects / math.factorial(count), worth[(False,) * count]


@pytest.mark.parametrize("label", [None, 0, 1], ids=["value", "0", "1"])
def test_few_columns_are_exact(db, rng, label):
    x = rng.normal(size=(60, 5)).astype(np.float32)
    y = x[:, 0] * x[:, 1] + x[:, 2]
    query = rng.normal(size=5).astype(np.float32)
    if label is None:
        names = create(db, x, y, task="regression")
        predict = KNeighborsRegressor().fit(x, y).predict
    else:
        names = create(db, x, (y > 0).astype(int), "int")
        peer = KNeighborsClassifier().fit(x, y > 0)

        def predict(rows):
            return peer.predict_proba(rows)[:, label]

    *rows, last = explain(db, dict(zip(names, query.tolist())), sample=60, label=label)
    effects, mean = shapley(predict, query, x)
    assert {row.feature: row.effect for row in rows} == pytest.approx(dict(zip(names, effects)))
    assert [abs(row.effect) for row in rows] == pytest.approx(sorted(abs(effects), reverse=True))
    assert {row.feature: float(row.value) for row in rows} == dict(zip(names, query.tolist()))
    assert last == (None, None if label is None else str(label), pytest.approx(mean))


def test_many_columns_add_up_and_come_near(db):
    """Every combination of two values has a row, so the model is the sum that made it."""
    x = np.array(list(itertools.product([0.0, 1.0], repeat=8)))
    weights = np.arange(8.0)
    names = create(db, x, x @ weights, task="regression", k=1)
    query = dict.fromkeys(names, 1)
    *rows, last = explain(db, query, sample=256)
    assert {row.feature: row.effect for row in rows} == pytest.approx(dict(zip(names, weights / 2)))
    assert last.effect == pytest.approx(weights.sum() / 2)

    assert explain(db, query) == explain(db, query) != explain(db, query, seed=1)
    assert sum(row.effect for row in explain(db, query)) == pytest.approx(weights.sum())


@pytest.mark.parametrize("options", [{}, {"scope_by": "shop"}, {"match": "id < query.id"}], ids=str)
def test_a_trained_model_adds_up_to_its_probability(db, options):
    db.run("""CREATE TABLE train AS
              SELECT i AS id, i % 2 AS shop, 'job ' || i % 3 AS job, nullif(i % 7, 0) AS noise,
                     CASE WHEN i % 11 = 0 THEN 'c' WHEN i % 3 = 0 THEN 'a' ELSE 'b' END AS y
              FROM generate_series(1, 150) i""")
    db.call("cknn_train", "model", "classification", "train", "job, noise", "y",
            Jsonb({"id": "id", **options}))
    call = "('model', t, scope => t.shop)" if "scope_by" in options else "('model', t)"
    answer = db.row(f"SELECT p.* FROM train t, cknn_predict{call} p WHERE id = 105")
    rows = db.rows(f"SELECT e.* FROM train t, cknn_explain{call} e WHERE id = 105")
    assert [row[:2] for row in rows] == [("job", "job 0"), ("noise", None), (None, answer.label)]
    assert sum(row.effect for row in rows) == pytest.approx(answer.probability)


def test_the_background_spans_a_skewed_target(db, rng):
    """Twenty rows at random would miss the mean of 1.65 by 0.5."""
    x = rng.normal(size=(160, 2))
    create(db, x, np.exp(x[:, 0]), task="regression", k=1)
    mean = explain(db, {"c0": 0, "c1": 0})[-1].effect
    assert mean == pytest.approx(np.exp(x[:, 0]).mean(), abs=0.1)


def test_a_label_that_no_row_has(db, rng):
    create(db, rng.normal(size=(20, 2)), np.arange(20) % 2, task="classification")
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="no training row has label"):
        explain(db, {"c0": 0, "c1": 0}, label=2)


def test_vectors_gaps_and_mistakes(db, rng):
    x = rng.normal(size=(20, 2))
    create(db, x, x[:, 0], task="regression")
    assert explain(db, {"c0": 1, "c1": None}) == []
    assert db.rows("SELECT effect FROM cknn_explain('model', '[1,2]')") == [
        (row.effect,) for row in explain(db, {"c0": 1, "c1": 2})]
    for options, message in [({"label": 1}, "regression"), ({"sample": 0}, "between 1 and")]:
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=message):
            explain(db, {"c0": 1, "c1": 2}, **options)

    db.create_points("points", x, x[:, 0], "float8")
    db.create_model("whole", "regression", "points")
    assert db.value("SELECT sum(effect) FROM cknn_explain('whole', '[1,2]')") == pytest.approx(
        db.value("SELECT cknn_predict_value('whole', '[1,2]')"))


def test_a_large_table_is_sampled_by_pages(db):
    """The target is a, which has a mean of 50; in the small scope, of 5."""
    db.run("""CREATE TABLE train AS
              SELECT i AS id, (mod(i, 5000) = 0)::int AS tenant, mod(i, 7) AS b, a, a AS y
              FROM generate_series(1, 100000) i,
                   LATERAL (SELECT CASE mod(i, 5000) WHEN 0 THEN 5 ELSE mod(i, 101) END AS a) drawn;
              ALTER TABLE train ADD PRIMARY KEY (id); ANALYZE train""")
    db.create_model(task="regression", features="a, b", scope_by="tenant")
    db.run("SET max_parallel_workers_per_gather = 0")
    statement = "SELECT effect FROM cknn_explain('model', %s, scope => %s)"
    read = "SELECT pg_stat_get_xact_tuples_returned('train'::regclass)"
    with db.connection.transaction():
        before = db.value(read)
        found = db.column(statement, Jsonb({"a": 90, "b": 1}), 0)
        assert 10000 < (db.value(read) - before) % 100000 < 15000  # an eighth, beside whole scans
    assert found == pytest.approx([40, 0, 50], abs=8)
    assert db.column(statement, Jsonb({"a": 5, "b": 1}), 1) == pytest.approx([0, 0, 5])
