"""Models and projections survive pg_dump and a parallel pg_restore."""

import subprocess

import psycopg
import pytest

MODELS = ["stored", "computed", '"Odd ""Name"""', "late.filtered"]


def snapshot(db):
    return {
        "predictions": [db.call("ext.cknn_classify_batch", model, "queries") for model in MODELS],
        "neighbors": [db.call("ext.cknn_neighbors_batch", model) for model in MODELS],
        "models": sorted(db.column("SELECT m::text FROM ext.cknn_models m")),
        "projections": db.column("SELECT p::text FROM ext.cknn_projections p"),
        "rows": db.column("SELECT t::text FROM train t ORDER BY id"),
        "tie": db.value("SELECT ext.cknn_predict_label('tie', 0)"),
    }


@pytest.fixture
def original(empty_database, rng):
    """The extension is in a schema that is not on the search path."""
    db = empty_database()
    db.run("CREATE SCHEMA ext; CREATE SCHEMA late; CREATE EXTENSION cknn SCHEMA ext")
    db.run("SET search_path = public, ext")
    db.create_points("train", rng.normal(size=(300, 20)), rng.integers(4, size=300))
    db.create_points("queries", rng.normal(size=(30, 20)))
    db.run("""
        RESET search_path;
        SELECT ext.cknn_create_projection('z_kept', 20, 6, seed => 1);
        SELECT ext.cknn_create_projection('dropped', 20, 5, seed => 2);
        SELECT ext.cknn_create_model('stored', 'classification', 'train', 'x', 'y',
                                     projection => 'z_kept');
        SELECT ext.cknn_materialize('stored');
        SELECT ext.cknn_create_model('computed', 'classification', 'train', 'x', 'y', dims => 7);
        SELECT ext.cknn_create_model('"Odd ""Name""\"', 'classification', 'train', 'x', 'y',
                                     projection => 'dropped');
        SELECT ext.cknn_materialize('"Odd ""Name""\"', '"Odd Column"');
        SELECT ext.cknn_create_model('late.filtered', 'classification', 'train', 'x', 'y',
                                     k => 3, filter => 'id % 2 = 0');
        DROP TABLE dropped;

        CREATE TABLE pair (id int PRIMARY KEY, x int, y text);
        INSERT INTO pair VALUES (2, 1, 'b'), (1, -1, 'a');
        SELECT ext.cknn_create_model('tie', 'classification', 'pair', 'x', 'y', k => 1)""")
    return db


def copy_database(original, restored, archive):
    subprocess.run(["pg_dump", "--format=custom", "--file", archive, original.name], check=True)
    subprocess.run(
        ["pg_restore", "--jobs=2", "--exit-on-error", "--dbname", restored.name, archive],
        check=True,
    )


def test_parallel_restore(original, empty_database, tmp_path):
    restored = empty_database()

    copy_database(original, restored, tmp_path / "dump")

    assert snapshot(restored) == snapshot(original)
    assert snapshot(restored)["tie"] == "a"

    for db in (original, restored):
        db.run("INSERT INTO train (id, x, y) SELECT 1000 + id, x, 9 FROM queries")
    assert snapshot(restored) == snapshot(original)

    options = restored.value("SELECT reloptions FROM pg_class WHERE oid = 'stored'::regclass")
    assert "security_invoker=true" in options
    with pytest.raises(psycopg.Error, match="cannot delete from view"):
        restored.run("DELETE FROM stored")


OPTIONS = {
    "learned": dict(
        scale="standard", dims=3, method="pca", seed=5, metric="correlation", candidates=12,
        weights="distance", class_weights="balanced", scope_by="tenant", max_distance=0.1 + 0.2,
    ),
    "multiplied": dict(
        scale="{0.1,-0,1e-30,3,4,5,6}", metric="minkowski(1.5)", k=3, weights="{0.3,0.2,0.1}",
        filter="y <> 'mid'", id="tenant, id",
    ),
    "imported": dict(projection="given", metric="cosine"),
    "sparse": dict(dims=4, method="sparse", seed=-1, scale="standard"),
}


@pytest.mark.parametrize("storage", [None, "index", "column"])
def test_options_and_what_was_fitted_survive(empty_database, rng, tmp_path, storage):
    original, restored = empty_database(), empty_database()
    original.run("CREATE SCHEMA ext; CREATE EXTENSION cknn SCHEMA ext")
    original.run("SET search_path = public, ext; CREATE TYPE grade AS ENUM ('low', 'mid', 'high')")
    original.create_table(
        "train", "id int PRIMARY KEY, tenant text, x cvector(5), size float8, new bool, y grade",
        [(i, "ab"[i % 2], rng.normal(size=5).tolist(), rng.normal(1e9, 1 / 3), i % 3 == 0,
          str(rng.choice(["low", "mid", "high"], p=[0.6, 0.3, 0.1]))) for i in range(120)],
    )
    original.call("cknn_import_projection", "given", rng.normal(size=(3, 7)).tolist())
    for name, options in OPTIONS.items():
        original.create_model(name, features="x, size, new", **options)
        if storage:
            original.call("cknn_materialize", name, public=storage == "column")
    # Fitting again would now give other numbers.
    original.run("DELETE FROM train WHERE y = 'low' AND id < 60; RESET search_path")

    copy_database(original, restored, tmp_path / "dump")

    def state(db):
        return (
            [db.call("ext.cknn_neighbors_batch", name, "train") for name in OPTIONS],
            db.rows("SELECT * FROM ext.cknn_models ORDER BY name"),
            db.rows("SELECT * FROM train ORDER BY id"),
        )

    assert state(restored) == state(original)
    assert restored.column("SELECT materialized FROM ext.cknn_models") == [bool(storage)] * 4
