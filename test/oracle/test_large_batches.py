"""Batches that are large enough to skip pairs, radius searches, and vectors in TOAST."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import reference
from database import KERNELS, by_query


def steep(rng, count, ndims):
    """Whole numbers, so that sums are exact in any order, and many distances tie."""
    factors = rng.normal(size=(count, 3)) @ rng.normal(size=(3, ndims))
    return (3 * factors + rng.normal(0, 0.3, (count, ndims))).round()


def nearest(vectors, queries, k, radius=np.inf):
    table = cdist(queries, vectors)
    return [
        (str(query), rank + 1, str(row), table[query, row])
        for query, rows in enumerate(np.argsort(table, kind="stable")[:, :k])
        for rank, row in enumerate(rows[table[query, rows] <= radius])
    ]


@pytest.mark.parametrize("ndims, nrows, nqueries", [
    (2, 5000, 300), (9, 5000, 300), (96, 14000, 700),
])
@pytest.mark.slow
def test_skipping_changes_nothing(db, rng, ndims, nrows, nqueries):
    queries, vectors = np.split(steep(rng, nqueries + nrows, ndims), [nqueries])
    db.create_points("train", vectors, np.zeros(nrows, int))
    db.create_points("queries", queries)
    db.run("ANALYZE train")
    db.create_model(k=6)
    expected = nearest(vectors, queries, 6)

    for kernel in filter(db.use_kernel, KERNELS[1:]):
        for workers in (0, 1):
            db.use_workers(workers, with_leader=True)
            assert db.neighbors() == expected, kernel
            assert db.stats().exact_distances < nrows * nqueries / 20


@pytest.mark.parametrize("ndims", [2, 7])
@pytest.mark.slow
def test_radius_search(db, rng, ndims):
    """A tenth of the rows coincide, so some queries outgrow a block's room for hits."""
    points = steep(rng, 2300, ndims)
    points[::10] = 0
    queries, vectors = np.split(points, [300])
    db.create_points("train", vectors, np.zeros(len(vectors), int))
    db.create_points("queries", queries)
    db.run(f"ALTER TABLE train ALTER x TYPE cvector({ndims})")
    db.create_model(k=100_000, max_distance=2)
    expected = nearest(vectors, queries, 100_000, 2)
    lateral = """SELECT q.id::text AS query, rank, n.id, distance
                 FROM queries q, cknn_neighbors('model', x) n WHERE q.id < %s ORDER BY q.id, rank"""

    assert db.neighbors() == expected
    assert db.stats().rows_scanned == len(vectors)
    assert db.stats().exact_distances < 3 * len(expected) + 60 * len(queries)
    assert db.rows(lateral, len(queries)) == expected
    db.set("cknn.work_mem", "256kB")
    for workers in (0, 2):
        db.use_workers(workers)
        assert db.neighbors() == expected
    db.run("RESET ALL; CREATE INDEX ON train USING cknn (x); SET enable_seqscan = off")
    assert db.rows(lateral, 3) == [row for row in expected if int(row[0]) < 3]


def test_few_crowded_queries_do_not_keep_blocks_small(db, rng):
    vectors, queries = rng.uniform(1, 9, (3000, 2)), rng.uniform(1, 9, (3000, 2))
    vectors[:2000] = queries[:20] = 0
    db.create_points("train", vectors, np.zeros(3000, int))
    db.create_points("queries", queries)
    db.create_model(k=100_000, max_distance=0.01)
    db.use_workers(0)
    db.set("cknn.work_mem", "2MB")

    found = db.call("cknn_classify_batch", "model", "queries")
    assert [row.n_neighbors for row in found[:20]] == [2000] * 20
    assert db.stats().rows_scanned < 60 * len(vectors)


def test_remoteness_looks_past_the_radius(db, rng):
    vectors = steep(rng, 400, 2) * 10
    db.create_points("train", vectors, np.zeros(400, int))
    db.create_model(k=100_000, max_distance=1)
    db.call("cknn_calibrate", "model")

    distances = np.sort(cdist(vectors, vectors))[:, 1:4]
    found = by_query(db.call("cknn_predict_batch", "model"))
    assert [row.nearest_distance for row in found] == distances[:, 0].tolist()
    stored = db.fit()[2]["calibration"]["remoteness"]
    assert stored == pytest.approx(np.sort(distances.mean(axis=1)))


@pytest.mark.parametrize("change", [
    "SELECT",
    "UPDATE train SET x = x::text::cvector WHERE id % 3 = 0",
    "UPDATE train SET y = 0 WHERE id % 7 = 0; CLUSTER train USING train_pkey",
    """ALTER TABLE train ADD note text, ALTER note SET STORAGE external;
       UPDATE train SET x = x::text::cvector, note = repeat('a', 3000 * (id % 2))""",
    """ALTER TABLE train ALTER x SET STORAGE extended;
       UPDATE train SET x = x::text::cvector WHERE id % 5 = 0""",
    """ALTER TABLE train RENAME TO whole;
       CREATE TABLE train (LIKE whole INCLUDING ALL) PARTITION BY HASH (id);
       CREATE TABLE a PARTITION OF train FOR VALUES WITH (MODULUS 2, REMAINDER 0);
       CREATE TABLE b PARTITION OF train FOR VALUES WITH (MODULUS 2, REMAINDER 1);
       INSERT INTO train TABLE whole""",
], ids=["loaded", "updated", "clustered", "interleaved", "compressed", "partitioned"])
def test_toasted_rows_in_any_order(db, rng, change):
    queries, vectors = np.split(rng.integers(9, size=(155, 2500)), [5])
    db.create_points("train", vectors, np.zeros(150, int))
    db.create_points("queries", queries)
    db.run(change)
    db.create_model(k=150)
    expected = reference.neighbors(vectors, queries, 150)

    for workers in (0, 2):
        db.use_workers(workers)
        assert db.neighbors() == expected
    db.alter_model(filter="id % 4 <> 1")
    kept = [(row[0], row[2:]) for row in expected if int(row[2]) % 4 != 1]
    assert [(row[0], row[2:]) for row in db.neighbors()] == kept
