"""Features in several columns act as the vector that joins them, however a query gives them."""

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

import reference

FEATURES = 'area, rooms, "Has Pool", floors, place, price, extra'
COLUMNS = """id int PRIMARY KEY, y int, area float8, rooms smallint, "Has Pool" boolean,
             floors bigint, place cvector(2), price numeric, extra real[]"""


def load(db, name, rng, count):
    """Return the rows as vectors.  floors is constant in the training rows."""
    vectors = rng.integers([900, 6, 2, 1, 9, 9, 999, 5, 5], size=(count, 9)) / 1.0
    vectors[:, [0, 6]] /= 4
    vectors[:, 3] = 2 if name == "train" else 3
    db.create_table(name, COLUMNS, [
        (i, i, v[0], int(v[1]), bool(v[2]), int(v[3]), v[4:6], v[6], v[7:])
        for i, v in enumerate(vectors.tolist())
    ])
    return vectors


@pytest.fixture
def houses(db, rng):
    """Rows with a NULL in any column follow the others, and must not count."""
    vectors, queries = load(db, "train", rng, 80), load(db, "queries", rng, 12)
    for i, column in enumerate([*FEATURES.split(", "), "y"]):
        for table in ["train"] if column == "y" else ["train", "queries"]:
            db.run(f"""INSERT INTO {table} SELECT {100 + i}, y, {FEATURES} FROM queries
                       WHERE id = {i};
                       UPDATE {table} SET {column} = NULL WHERE id = {100 + i}""")
    db.create_model(features=FEATURES, k=3)
    return vectors, queries


@pytest.mark.parametrize("query", [
    "q",
    f"ROW({FEATURES})",
    '(SELECT r FROM (SELECT extra, 0 AS spare, price, place, floors, "Has Pool", rooms, area) r)',
    "to_jsonb(q)",
    "to_json(q)",
    "to_jsonb(q)::text",
    "jsonb_pretty(to_jsonb(q))::varchar",
])
def test_queries_by_name(db, houses, query):
    assert reference.neighbors(*houses, 3) == db.rows(f"""
        SELECT q.id::text AS query_id, rank, n.id, distance
        FROM queries q, cknn_neighbors('model', {query}) n
        ORDER BY q.id, rank""")


def test_batches(db, houses):
    expected = reference.neighbors(*houses, 3)
    db.run(f"""CREATE VIEW renamed (id, g, f, e, d, c, b, a) AS SELECT id, {FEATURES} FROM queries;
               CREATE VIEW documents AS SELECT id, to_jsonb(q) AS body, q FROM queries q""")
    db.create_points("joined", houses[1])

    assert db.neighbors() == expected
    assert db.neighbors(queries="renamed", query_features="g, f, e, d, c, b, a") == expected
    assert db.neighbors(queries="documents", query_features="body") == expected
    assert db.neighbors(queries="documents", query_features="q") == expected
    assert db.neighbors(queries="joined", query_features="x") == expected
    counts = [row.n_neighbors for row in db.call("cknn_classify_batch", "model", "queries")]
    assert counts == [3] * 12 + [0] * 7


def test_standard_scale_ignores_a_constant_column_and_incomplete_rows(db, houses):
    vectors, queries = (np.delete(rows, 3, axis=1) for rows in houses)
    scaler = StandardScaler().fit(vectors)
    expected = reference.neighbors(scaler.transform(vectors), scaler.transform(queries), 3)

    db.alter_model(scale="standard")
    found = db.neighbors()

    assert [row[:3] for row in found] == [row[:3] for row in expected]
    assert [row[3] for row in found] == pytest.approx([row[3] for row in expected], rel=1e-6)
    db.call("cknn_materialize", "model", public=True)
    assert db.neighbors() == found


@pytest.mark.parametrize("ncolumns", [100, 101, 1500])
def test_more_columns_than_a_function_has_arguments(db, rng, ncolumns):
    vectors = rng.integers(100, size=(8, ncolumns))
    names = [f"f{i}" for i in range(1, ncolumns + 1)]
    rows = [(i, i, *vector) for i, vector in enumerate(vectors.tolist())]
    db.create_table("train", f"id int PRIMARY KEY, y int, {' int2, '.join(names)} int2",
                    rows + [(8, 8, *rows[0][2:-1], None)])
    db.create_model(features=",".join(names), k=2, dims=3)
    projected = reference.project(vectors, reference.gaussian_matrix(ncolumns, 3, seed=0))
    expected = reference.neighbors(projected, projected, 2)

    assert db.neighbors(queries="train") == expected
    db.call("cknn_materialize", "model", public=True)
    assert expected == db.rows("""
        SELECT t.id::text AS query_id, rank, n.id, distance
        FROM train t, cknn_neighbors('model', t) n ORDER BY t.id, rank""")
