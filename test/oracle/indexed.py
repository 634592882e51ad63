"""A table "train" with an index, and its neighbors by the index, by a scan and by NumPy."""

from contextlib import contextmanager

import numpy as np
import pytest

import reference

K = 7
CLASSES = {"euclidean": "cvector_l2_ops", "cosine": "cvector_cosine_ops"}
OPERATORS = {"euclidean": "<->", "cosine": "<=>"}

each_metric = pytest.mark.parametrize("metric", CLASSES)

SHAPE, PER_ROW = (320, 5), (320, 1)
AWKWARD = {
    "ties and zeros": lambda rng: rng.integers(-1, 2, SHAPE) * rng.integers(2, size=PER_ROW),
    "all equal": lambda rng: np.ones(SHAPE),
    "all zero": lambda rng: np.zeros(SHAPE),
    "one dimension": lambda rng: rng.integers(-20, 20, PER_ROW),
    "one direction": lambda rng: rng.normal(size=PER_ROW) * rng.normal(size=SHAPE[1]),
    "far from the origin": lambda rng: 1e6 + rng.normal(size=SHAPE),
    "huge": lambda rng: rng.uniform(-3.4e38, 3.4e38, SHAPE),
    "tiny": lambda rng: 1e-38 * rng.normal(size=SHAPE),
    "subnormal": lambda rng: 1e-44 * rng.normal(size=SHAPE),
    "mixed rows": lambda rng: rng.normal(size=SHAPE) * 10 ** rng.uniform(-40, 37, PER_ROW),
    "mixed features": lambda rng: rng.normal(size=SHAPE) * 10 ** rng.uniform(-40, 37, SHAPE),
}


def blobs(rng, count, ndims=12):
    """Rows that form clusters, so that a search can pass some by."""
    centers = np.random.default_rng(0).normal(scale=4, size=(20, ndims))
    return (centers[rng.integers(20, size=count)] + rng.normal(size=(count, ndims))).astype("f4")


def insert(db, rows):
    """Rows are a dict from id to vector, or to None.  The tenant is the id modulo 10."""
    db.copy_rows("train (id, x, tenant)", (
        (id, None if vector is None else vector.tolist(), id % 10) for id, vector in rows.items()
    ))


def create_table(db, vectors, kind="", clause="WITH (fillfactor = 70)"):
    db.run(
        f"CREATE {kind} TABLE train (id int PRIMARY KEY, x cvector, y int DEFAULT 0, tenant int)"
        f" {clause}"
    )
    rows = dict(enumerate(vectors))
    insert(db, rows)
    return rows


def create_index(db, metric="euclidean", clusters=16, **options):
    """Create the model too, and leave the planner no other way to sort."""
    db.run(
        f"CREATE INDEX train_x ON train USING cknn (x {CLASSES[metric]})"
        f" WITH (clusters = {clusters})"
    )
    db.create_model(k=K, metric=metric, **options)
    db.set("enable_sort", "off")


def nearest(rows, query, metric="euclidean", k=K):
    ids = sorted(id for id, vector in rows.items() if vector is not None)
    if not ids:
        return []
    distances = getattr(reference, metric)(np.array([rows[id] for id in ids]), query)
    return [(ids[i], distances[i]) for i in np.argsort(distances, kind="stable")[:k]]


def search(db, query, route="index", **options):
    found = db.call("cknn_neighbors", "model", query.tolist(), **options)
    assert db.stats().route == route
    return [(int(row.id), row.distance) for row in found]


@contextmanager
def without_index(db):
    with db.connection.transaction(force_rollback=True):
        db.set("enable_sort", "on")
        db.set("enable_indexscan", "off")
        yield


def scan(db, query, **options):
    with without_index(db):
        return search(db, query, "scan", **options)


def order_by(db, query, metric="euclidean", where="true", limit=None):
    statement = (
        f"SELECT id, x {OPERATORS[metric]} '{query.tolist()}' FROM train WHERE {where}"
        f" ORDER BY 2 LIMIT {limit or 'ALL'}"
    )
    assert "Order By" in str(db.rows(f"EXPLAIN {statement}"))
    return [tuple(row) for row in db.rows(statement)]


def assert_whole_order(db, rows, query, metric):
    """Read to its end, the index gives every row once, in order, and then the NULLs."""
    found = order_by(db, query, metric)
    expected = nearest(rows, query, metric, k=None)
    expected += [(id, None) for id, vector in rows.items() if vector is None]
    assert [distance for _, distance in found] == [distance for _, distance in expected]
    assert dict(found) == dict(expected)


def assert_exact(db, rows, queries, metric="euclidean"):
    for query in queries:
        assert search(db, query) == scan(db, query) == nearest(rows, query, metric)
    assert_whole_order(db, rows, queries[0], metric)
    db.run("SELECT cknn_check_index('train_x')")


def index_size(db):
    return db.value("SELECT pg_relation_size('train_x')")
