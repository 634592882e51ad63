"""candidates: the nearest in the projected space, ranked again by their features."""

import numpy as np
import pytest

import reference

K = 4
CANDIDATES = 15
NROWS = 500
OPTIONS = dict(k=K, dims=4, candidates=CANDIDATES)
MATRIX = reference.gaussian_matrix(20, 4, seed=0)


@pytest.fixture
def points(db, rng):
    """Small integers give ties in the final ranking."""
    vectors, queries = rng.integers(3, size=(NROWS, 20)), rng.integers(3, size=(30, 20))
    db.create_points("train", vectors, np.arange(NROWS))
    db.create_points("queries", queries)
    return vectors, queries


def refined(vectors, queries, distance=reference.euclidean, leave_out=False):
    projected = reference.project(vectors, MATRIX)
    found = []
    for query_id, query in enumerate(reference.project(queries, MATRIX)):
        order = np.argsort(distance(projected, query), kind="stable")
        ids = np.sort((order[order != query_id] if leave_out else order)[:CANDIDATES])
        found += [(str(query_id), rank, str(ids[int(index)]), exact) for _, rank, index, exact
                  in reference.neighbors(vectors[ids], [queries[query_id]], K, distance)]
    return found


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_matches_numpy(db, points, metric):
    vectors, queries = points
    distance = getattr(reference, metric)
    db.create_model(metric=metric, **OPTIONS)

    assert db.neighbors() == refined(vectors, queries, distance)
    assert db.neighbors() != reference.neighbors(vectors, queries, K, distance)
    assert db.neighbors(queries=None) == refined(vectors, vectors, distance, leave_out=True)


def test_features_are_scaled_and_max_distance_applies_to_them(db, points):
    multipliers = [0.5, 3] * 10
    everything = refined(*(vectors * multipliers for vectors in points))
    limit = float(np.median([row[-1] for row in everything]))
    db.create_model(scale=str(multipliers), max_distance=limit, **OPTIONS)
    db.call("cknn_materialize", "model")

    assert db.neighbors() == [row for row in everything if row[-1] <= limit]


def test_enough_candidates_give_the_exact_answer(db, points):
    db.create_model(k=K, dims=1, candidates=NROWS + 1)

    assert db.neighbors() == reference.neighbors(*points, K)


# Each key sorts as id does.
@pytest.mark.parametrize("key, columns", [
    ("a, b", "id / 7 AS a, id % 7 AS b"),
    ("a, b", "to_char(id / 7, '000') AS a, date '2020-01-01' + id % 7 AS b"),
    ("a", "to_char(id, repeat('0', 32))::text AS a"),
    ("a", "lpad(id::text, 32, '0')::uuid AS a"),
    (None, "id AS a"),
], ids=["integers", "text and date", "text", "uuid", "ctid"])
def test_any_id_fetches_its_rows(db, points, key, columns):
    db.run(f"CREATE TABLE keyed AS SELECT x, y, {columns} FROM train ORDER BY id")
    db.create_model(source="keyed", id=key, **OPTIONS)
    expected = refined(*points)

    assert expected == db.rows("""SELECT query_id, rank, target, distance
                                  FROM cknn_neighbors_batch('model', 'queries')""")
    assert expected == db.rows("""SELECT q.id::text, rank, target, distance
                                  FROM queries q, cknn_neighbors('model', x) ORDER BY q.id, rank""")


def test_only_the_candidates_are_fetched(db):
    db.run("""CREATE TABLE train (id int PRIMARY KEY, x real[], y int);
              INSERT INTO train SELECT i, ARRAY[i, -i], i FROM generate_series(1, 20000) i""")
    db.create_model(k=1, dims=1, candidates=CANDIDATES)
    db.run("ANALYZE train")
    db.use_workers(0)
    counts = """SELECT seq_scan, idx_tup_fetch FROM pg_stat_xact_user_tables
                WHERE relid = 'train'::regclass"""

    with db.connection.transaction():
        before = db.row(counts)
        assert db.value("SELECT cknn_predict_label('model', '[900,-900]')") == "900"
        assert np.subtract(db.row(counts), before).tolist() == [1, CANDIDATES]
