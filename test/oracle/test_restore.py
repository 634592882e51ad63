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


def test_parallel_restore(original, empty_database, tmp_path):
    restored = empty_database()
    archive = tmp_path / "dump"

    subprocess.run(["pg_dump", "--format=custom", "--file", archive, original.name], check=True)
    subprocess.run(
        ["pg_restore", "--jobs=2", "--exit-on-error", "--dbname", restored.name, archive],
        check=True,
    )

    assert snapshot(restored) == snapshot(original)
    assert snapshot(restored)["tie"] == "a"

    for db in (original, restored):
        db.run("INSERT INTO train (id, x, y) SELECT 1000 + id, x, 9 FROM queries")
    assert snapshot(restored) == snapshot(original)

    options = restored.value("SELECT reloptions FROM pg_class WHERE oid = 'stored'::regclass")
    assert "security_invoker=true" in options
    with pytest.raises(psycopg.Error, match="cannot delete from view"):
        restored.run("DELETE FROM stored")
