"""cknn_transform gives the stored vector, and serves searches in plain SQL."""

import numpy as np
import pytest

SEARCH = "SELECT id FROM train WHERE y = 1 ORDER BY z <-> cknn_transform('model', {}) LIMIT 5"


@pytest.mark.parametrize("settings", [
    {},
    {"scale": "standard", "missing": "mean"},
    {"metric": "correlation", "dims": 3},
    {"dims": 3, "method": "pca", "candidates": 9, "missing": "mean"},
    {"source": "train", "scope_by": "y", "match": "id < query.before", "dims": 2},
])
def test_same_bits_as_the_column(db, rng, settings):
    db.create_table(
        "train", "id int PRIMARY KEY, a float8, v float8[], town text, day date, y int",
        [(i, None if i == 7 else rng.normal(), rng.normal(size=3).tolist(), f"t{i % 4}",
          f"2020-01-{1 + i % 28}", i % 2) for i in range(50)],
    )
    db.create_model(features="a, v, town, day")
    db.alter_model(**settings)
    db.call("cknn_materialize", "model", "z", True)
    stored = db.column("SELECT z::text FROM train ORDER BY id")
    assert stored.count(None) == ("missing" not in settings)
    for query in ["t", "to_jsonb(t)", "to_json(t)::text", "ROW(a, v, town, day)"]:
        statement = f"SELECT cknn_transform('model', {query})::text FROM train t ORDER BY id"
        assert db.column(statement) == stored


@pytest.fixture
def nearest(db, rng):
    """A query as text, and the ids that SEARCH must find for it."""
    x = rng.normal(size=(500, 4)).astype(np.float32) * np.float32([1, 10, 100, 1000])
    db.create_points("train", x, np.arange(500) % 2)
    db.create_model(scale="standard")
    db.call("cknn_materialize", "model", "z", True)
    distances = np.linalg.norm((x - x[0]) / x.std(axis=0), axis=1)
    return str(x[0].tolist()), [i for i in np.argsort(distances) if i % 2 == 1][:5]


@pytest.mark.parametrize("type", ["unknown", "text", "cvector", "jsonb"])
def test_index(db, nearest, type):
    query, ids = nearest
    db.run(f"""CREATE INDEX nearest ON train USING cknn (z);
               SET enable_sort = off; SET plan_cache_mode = force_generic_plan;
               PREPARE search({type}) AS {SEARCH.format("$1")}""")
    assert "Index Scan using nearest" in str(db.column(f"EXPLAIN EXECUTE search('{query}')"))
    assert db.column(f"EXECUTE search('{query}')") == ids


def test_workers(db, nearest):
    query, ids = nearest
    db.use_workers(2)
    db.run("ANALYZE train")
    search = SEARCH.format(f"'{query}'")
    assert "Gather Merge" in str(db.column(f"EXPLAIN {search}"))
    assert db.column(search) == ids


def test_scan_transforms_once(db, nearest):
    """Reading a query of this type sends a notice."""
    query, ids = nearest
    db.run("""CREATE TYPE noisy AS (x real[]);
              CREATE FUNCTION unwrap(noisy) RETURNS real[] IMMUTABLE LANGUAGE plpgsql
                  AS $$BEGIN RAISE NOTICE 'read'; RETURN $1.x; END$$;
              CREATE CAST (noisy AS real[]) WITH FUNCTION unwrap""")
    for argument in [f"ROW(ARRAY{query})::noisy", "(SELECT ROW(x)::noisy FROM train WHERE id = 0)"]:
        db.notices.clear()
        assert db.column(SEARCH.format(argument)) == ids
        assert db.notices == ["read"]
