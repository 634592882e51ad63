"""Whatever a model's options, no way of running its search changes a bit."""

import numpy as np
import pytest

from database import KERNELS, by_query

NROWS = 450
NQUERIES = 60
OPTIONS = {
    "cosine": dict(metric="cosine", weights="distance"),
    "correlation": dict(metric="correlation", max_distance=0.5),
    "manhattan": dict(metric="manhattan", scale="standard"),
    "chebyshev": dict(metric="chebyshev", scale=str([0.3, 1, 0] * 8)),
    "minkowski": dict(metric="minkowski(3)", weights="{5,4,0,2,1}"),
    "fractional power": dict(metric="minkowski(1.5)", scope_by="tenant"),
    "balanced": dict(class_weights="balanced", weights="distance", max_distance=6.0),
    "sparse": dict(dims=8, method="sparse", metric="correlation", scale="standard"),
    "candidates": dict(dims=6, candidates=12, weights="distance"),
    "everything": dict(
        dims=8, method="pca", metric="cosine", scale="standard", candidates=9, scope_by="tenant",
        class_weights="balanced", weights="distance", max_distance=0.7, filter="id > 9",
    ),
}


@pytest.fixture
def tables(db, rng):
    """Some rows repeat, some are zero, and the first tenant has most of them."""
    distinct = rng.normal(size=(350, 24)).astype(np.float32)
    distinct[:9] = 0
    for name, count in (("train", NROWS), ("queries", NQUERIES)):
        db.create_table(name, "id int PRIMARY KEY, x cvector, y int, tenant int", zip(
            range(count), distinct[rng.integers(350, size=count)].tolist(),
            rng.geometric(0.5, count).tolist(), rng.geometric(0.7, count).tolist(),
        ))
    db.run("UPDATE queries SET x = NULL WHERE id = 3")


def batch(db, queries="queries"):
    return by_query(db.call("cknn_neighbors_batch", "model", queries))


def per_row(db, scope, condition="true"):
    return db.rows(f"""SELECT q.id::text AS query_id, n.*
                       FROM (SELECT * FROM queries WHERE {condition} ORDER BY id) q,
                            cknn_neighbors('model', x {scope}) n""")


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_routes_agree(db, tables, options):
    scope = ", scope => tenant" if "scope_by" in options else ""
    db.create_model(**options)
    db.use_kernel("portable")
    db.use_workers(0)
    expected, left_out = batch(db), batch(db, None)
    assert len(expected) > NQUERIES and len(left_out) > NROWS

    def check(route, workers=0):
        assert batch(db) == expected, route
        assert db.stats().workers == workers, route
        assert per_row(db, scope, "id = 17") == [r for r in expected if r.query_id == "17"], route

    for kernel in filter(db.use_kernel, KERNELS):
        check(kernel)
        assert per_row(db, scope) == expected, kernel

    db.use_workers(2)
    check("two workers", workers=2)

    if options.keys() & {"dims", "scale"} or options.get("metric") == "correlation":
        db.call("cknn_materialize", "model", public=True)
    db.use_workers(4)
    check("four workers", workers=4)
    assert batch(db, None) == left_out

    db.use_workers(0)
    assert per_row(db, scope) == expected
    db.set("cknn.work_mem", "64kB")
    check("little memory")
    assert per_row(db, scope) == expected
    assert batch(db, None) == left_out
    assert db.stats().rows_scanned > NROWS or scope


@pytest.mark.parametrize("metric", ["cosine", "correlation", "chebyshev", "minkowski(3)"])
def test_leave_one_out_omits_only_the_row_itself(db, tables, metric):
    db.create_model(metric=metric, scope_by="tenant")
    others = {}
    for query, _, id, distance in db.neighbors(queries="train", k=6):
        if id != query:
            others.setdefault(query, []).append((id, distance))

    assert db.neighbors(queries=None) == [
        (query, rank, *hit) for query, hits in others.items()
        for rank, hit in enumerate(hits[:5], start=1)
    ]
