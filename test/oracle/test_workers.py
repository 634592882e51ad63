"""Parallel workers do the scanning, wherever a search is called from."""

import numpy as np
import psycopg
import pytest

NROWS = 3000
NQUERIES = 40
BATCH = "cknn_classify_batch('model', 'queries')"
PREDICTIONS = f"SELECT query_id::int AS id, label::int AS y FROM {BATCH}"


@pytest.fixture
def model(db, rng):
    """A model whose searches the leader leaves to two workers."""
    db.create_points("train", rng.normal(size=(NROWS, 8)), rng.integers(5, size=NROWS))
    db.create_points("queries", rng.normal(size=(NQUERIES, 8)))
    db.create_model()
    db.use_workers(2)


def assert_workers_scanned(db, nrows):
    stats = db.stats()
    assert (stats.workers, stats.worker_rows, stats.rows_scanned) == (2, nrows, nrows)


@pytest.mark.parametrize("statements", [
    f"CREATE TABLE result AS {PREDICTIONS}",
    f"CREATE TABLE result (id int, y int); INSERT INTO result {PREDICTIONS}",
    f"""CREATE TABLE result AS SELECT id, y FROM queries;
        UPDATE result SET y = p.y FROM ({PREDICTIONS}) p WHERE result.id = p.id""",
    f"""CREATE TABLE result (id int, y int);
        DO $$ DECLARE p record; BEGIN
            FOR p IN {PREDICTIONS} LOOP INSERT INTO result VALUES (p.id, p.y); END LOOP;
        END $$""",
    f"""CREATE TABLE result (id int, y int);
        CREATE FUNCTION predict() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN INSERT INTO result {PREDICTIONS}; RETURN NULL; END $$;
        CREATE TRIGGER predict AFTER UPDATE ON queries EXECUTE FUNCTION predict();
        UPDATE queries SET y = NULL""",
], ids=["create table as", "insert select", "update from", "cursor", "trigger"])
def test_workers_scan_under_statements_that_write(db, model, statements):
    db.run(statements)
    assert_workers_scanned(db, NROWS)

    db.use_workers(0)
    assert db.rows("SELECT * FROM result ORDER BY id") == db.rows(PREDICTIONS)
    assert db.stats().worker_rows == 0


def test_workers_see_uncommitted_rows(db, model):
    with db.connection.transaction():
        db.run("INSERT INTO train SELECT -1 - id, x, 99 FROM queries")

        labels = {row.label for row in db.call("cknn_classify_batch", "model", "queries", k=1)}

        assert labels == {"99"}
        assert_workers_scanned(db, NROWS + NQUERIES)


def test_workers_scan_when_the_planner_expects_few_rows(db, model):
    db.run("DROP VIEW model")
    db.create_model(filter="id * 0 = 0")

    db.run(PREDICTIONS)

    assert_workers_scanned(db, NROWS)


def test_error_in_a_worker_names_the_row(db, model):
    db.run("UPDATE train SET x = '[1,2,3]' WHERE id = 2345")

    with pytest.raises(psycopg.DataError, match=r"(?s)2345.*parallel worker"):
        db.run(PREDICTIONS)

    db.run("DELETE FROM train WHERE id = 2345")
    assert len(db.rows(PREDICTIONS)) == NQUERIES


def test_search_survives_having_no_free_worker(db, model):
    expected = db.rows(PREDICTIONS)
    db.set("max_parallel_workers", 0)

    assert db.rows(PREDICTIONS) == expected
    assert (db.stats().workers, db.stats().rows_scanned) == (0, NROWS)


def test_temporary_source_stays_serial(db, model):
    expected = db.rows(PREDICTIONS)
    db.run("DROP VIEW model; CREATE TEMP TABLE private AS TABLE train")
    db.create_model("pg_temp.model", source="private", id="id")

    assert db.rows(PREDICTIONS) == expected
    assert db.stats().workers == 0


def test_search_leaves_settings_alone(db, model):
    db.run("RESET parallel_setup_cost")
    settings = "SELECT name, setting FROM pg_settings ORDER BY name"
    with db.connection.transaction():
        before = db.rows(settings)
        db.run(PREDICTIONS)
        assert db.rows(settings) == before


@pytest.mark.parametrize("encoding", ["LATIN1", "WIN1252", "UTF8"])
def test_text_crosses_from_workers_in_any_client_encoding(db, encoding):
    labels = ["Zoë", "Ærø", "naïve"]
    rows = [(f"é{i}", i, labels[i % 3]) for i in range(600)]
    # The encodings lack this label, which is a neighbor but never reaches the client.
    rows.append(("外", 0.25, "日本"))
    db.create_table("train", "id text PRIMARY KEY, x real, y text", rows)
    db.run("UPDATE train SET x = 0, y = 'Zoë' WHERE id = 'é599'")
    db.create_model(k=3)
    db.use_workers(2)
    db.set("client_encoding", encoding)

    assert db.value("SELECT cknn_predict_label('model', 0)") == "Zoë"
    assert db.rows("SELECT id, target FROM cknn_neighbors('model', 301.25)") == [
        ("é301", "Ærø"), ("é302", "naïve"), ("é300", "Zoë"),
    ]
    assert_workers_scanned(db, len(rows))


def test_toasted_source_gets_workers_by_default(db):
    """The planner would see a tiny table here, since the vectors are out of line."""
    db.run("""
        CREATE UNLOGGED TABLE train (id int PRIMARY KEY, x cvector(1536), y int)
            WITH (autovacuum_enabled = off);
        INSERT INTO train
        SELECT i, cknn_project(ARRAY[sin(i), cos(i), sin(i * 0.37), i / 1e4], 'gaussian(4,1536,0)'),
               i
        FROM generate_series(1, 50000) i;
        CREATE TEMP TABLE queries AS SELECT * FROM train WHERE id % 50 = 0""")
    db.create_model(k=1)
    assert db.value("SELECT pg_relation_size('train') < pg_table_size('train') / 50")

    found = db.call("cknn_classify_batch", "model", "queries")

    assert [int(row.label) for row in found] == np.arange(50, 50_001, 50).tolist()
    stats = db.stats()
    assert stats.workers > 0 and stats.worker_rows > 0
    assert stats.rows_scanned == 50_000
