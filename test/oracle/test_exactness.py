"""The neighbors are exactly the nearest, and no way of running a search changes a bit."""

import numpy as np
import pytest

import reference
from database import KERNELS

K = 7
NROWS = 2000


def far_from_the_origin(rng, shape):
    return 1e6 + rng.normal(size=shape)


def distant_tight_clusters(rng, shape):
    return rng.choice([-1e4, 1e4], (shape[0], 1)) + rng.normal(0, 0.01, shape)


def last_bit_differs(rng, shape):
    return 1 + rng.integers(3, size=shape) * 2.0**-23


def duplicates(rng, shape):
    return rng.normal(size=(9, shape[1]))[rng.integers(9, size=shape[0])]


def mixed_magnitudes(rng, shape):
    return rng.normal(size=shape) * 10.0 ** rng.integers(-30, 30, (shape[0], 1))


def squares_overflow(rng, shape):
    return rng.uniform(-3.4e38, 3.4e38, shape)


def squares_underflow(rng, shape):
    return rng.normal(0, 1e-23, shape)


def subnormal(rng, shape):
    return rng.integers(-50, 50, shape) * 2.0**-149


def all_zero(rng, shape):
    return np.zeros(shape)


def nearly_parallel(rng, shape):
    return rng.uniform(0.5, 9, (shape[0], 1)) * rng.normal(rng.normal(size=shape[1]), 1e-7, shape)


def some_zero_and_most_opposed(rng, shape):
    """The zero vectors, at a cosine distance of 1, are the nearest to the first rows."""
    vectors = rng.uniform(1, 2, shape) * (rng.random((shape[0], 1)) > 0.1)
    vectors[:20] *= -1
    return vectors


SHAPES = {
    "euclidean": [
        far_from_the_origin, distant_tight_clusters, last_bit_differs, duplicates,
        mixed_magnitudes, squares_overflow, squares_underflow, subnormal, all_zero,
    ],
    "cosine": [mixed_magnitudes, subnormal, nearly_parallel, some_zero_and_most_opposed],
    "manhattan": [mixed_magnitudes],
    "chebyshev": [mixed_magnitudes],
}


@pytest.mark.parametrize("ndims", [2, 37])
@pytest.mark.parametrize("metric, generate", [
    (metric, shape) for metric, shapes in SHAPES.items() for shape in shapes
])
def test_rounding_never_loses_a_neighbor(db, rng, metric, generate, ndims):
    queries, vectors = np.split(generate(rng, (870, ndims)).astype(np.float32), [70])
    db.create_points("train", vectors, np.zeros(len(vectors), int))
    db.create_points("queries", queries)
    db.create_model(k=K, metric=metric)
    expected = reference.neighbors(vectors, queries, K, getattr(reference, metric))

    for kernel in filter(db.use_kernel, KERNELS):
        assert db.neighbors() == expected, kernel
        assert db.rows("""SELECT q.id::text AS query, rank, n.id, distance
                          FROM queries q, cknn_neighbors('model', x) n
                          ORDER BY q.id, rank""") == expected, kernel


@pytest.mark.parametrize("ndims", [20_000, 70_000])
@pytest.mark.parametrize("options", [{}, {"dims": 4}], ids=["plain", "projected"])
def test_wide_rows(db, rng, ndims, options):
    queries, vectors = np.split(rng.integers(10, size=(7, ndims)), [2])
    db.create_points("train", vectors, np.arange(len(vectors)))
    db.create_points("queries", queries)
    db.create_model(k=3, **options)
    if options:
        matrix = reference.gaussian_matrix(ndims, options["dims"], seed=0)
        queries, vectors = np.split(reference.project(np.vstack([queries, vectors]), matrix), [2])

    assert db.neighbors() == reference.neighbors(vectors, queries, k=3)


# The source of each model.  Only train_copy gets a stored column.
SOURCES = {"computed": "train", "materialized": "train_copy"}


@pytest.fixture(scope="module")
def baseline(module_db):
    """Create the models.  Return the answers of the simplest search, checked by NumPy."""
    rng = np.random.default_rng(0)
    # Some rows repeat, so ties are settled between workers and between blocks.
    distinct = rng.normal(size=(1500, 24)).astype(np.float32)
    queries, vectors = np.split(distinct[rng.integers(1500, size=150 + NROWS)], [150])
    targets = rng.integers(4, size=len(vectors)) / 10
    module_db.create_points("queries", queries)
    for storage, source in SOURCES.items():
        module_db.create_points(source, vectors, targets, "float8")
        for task in ("classification", "regression"):
            module_db.create_model(f"{storage}_{task}", task, source, k=K, dims=10)
    module_db.call("cknn_materialize", "materialized_classification")
    module_db.call("cknn_materialize", "materialized_regression")

    module_db.set("cknn.kernel", "portable")
    module_db.use_workers(0)
    matrix = reference.gaussian_matrix(24, 10, seed=0)
    assert module_db.neighbors("computed_regression") == reference.neighbors(
        reference.project(vectors, matrix), reference.project(queries, matrix), K
    )
    return batch_answers(module_db, "computed")


CALLS = {
    "cknn_neighbors": ("regression", {}),
    "cknn_classify": ("classification", {"top": 3}),
    "cknn_regress": ("regression", {}),
}


def batch_answers(db, storage):
    return {
        function: db.call(f"{function}_batch", f"{storage}_{task}", "queries", **options)
        for function, (task, options) in CALLS.items()
    }


@pytest.mark.parametrize("storage", SOURCES)
@pytest.mark.parametrize("workers, work_mem, in_blocks", [
    (0, "256MB", False), (4, "256MB", False), (0, "64kB", True), (2, "512kB", True),
])
def test_batch(db, baseline, kernel, workers, work_mem, in_blocks, storage):
    db.use_workers(workers)
    db.set("cknn.work_mem", work_mem)

    assert batch_answers(db, storage) == baseline
    stats = db.stats()
    assert stats.workers == workers
    assert stats.worker_rows == (stats.rows_scanned if workers else 0)
    assert (stats.rows_scanned > NROWS) == in_blocks


@pytest.mark.parametrize("workers", [1, 4])
def test_leader_and_workers_share_the_rows(db, baseline, workers):
    """The filter pauses now and then, so that no process can take every row."""
    db.run("""
        CREATE FUNCTION pause() RETURNS boolean STABLE PARALLEL SAFE LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(0.05); RETURN true; END'""")
    db.create_model(task="regression", k=K, dims=10, filter="id % 100 > 0 OR pause()")
    db.use_workers(workers, with_leader=True)

    assert db.call("cknn_neighbors_batch", "model", "queries") == baseline["cknn_neighbors"]
    stats = db.stats()
    assert stats.workers == workers
    assert 0 < stats.worker_rows < stats.rows_scanned


@pytest.mark.parametrize("workers, work_mem", [(4, "256MB"), (0, "256kB")])
def test_leave_one_out(db, baseline, workers, work_mem):
    expected = db.call("cknn_neighbors_batch", "computed_regression")
    db.use_workers(workers)
    db.set("cknn.work_mem", work_mem)

    assert db.call("cknn_neighbors_batch", "materialized_regression") == expected
    assert len(expected) == NROWS * K


@pytest.mark.parametrize("storage", SOURCES)
@pytest.mark.parametrize("workers", [0, 4])
def test_single_calls(db, baseline, kernel, workers, storage):
    db.use_workers(workers)
    query = db.value("SELECT x::text FROM queries WHERE id = 17")

    for function, (task, options) in CALLS.items():
        expected = [row[1:] for row in baseline[function] if row.query_id == "17"]
        assert db.call(function, f"{storage}_{task}", query, **options) == expected


@pytest.mark.parametrize("storage, work_mem", [("computed", "256MB"), ("materialized", "64kB")])
def test_per_row_calls(db, baseline, work_mem, storage):
    db.set("cknn.work_mem", work_mem)

    for function, (task, options) in CALLS.items():
        named = "".join(f", {name} => {value}" for name, value in options.items())
        assert baseline[function] == db.rows(f"""
            SELECT q.id::text AS query_id, answer.*
            FROM (SELECT * FROM queries ORDER BY id) q,
                 LATERAL {function}('{storage}_{task}', q.x{named}) answer""")

    scalars = db.rows(f"""
        SELECT cknn_predict_label('{storage}_classification', x),
               cknn_predict_value('{storage}_regression', x)
        FROM queries ORDER BY id""")
    labels = db.column("""
        SELECT label FROM cknn_classify_batch('computed_classification', 'queries')""")
    assert scalars == list(zip(labels, (row.value for row in baseline["cknn_regress"])))
