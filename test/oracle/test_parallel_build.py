"""An index that workers helped to build is sound, and answers as a scan does."""

import psycopg
import pytest

NROWS = 6000


@pytest.fixture
def train(db, rng):
    db.create_points("train", rng.normal(size=(NROWS, 40)), rng.integers(4, size=NROWS))
    db.create_points("queries", rng.normal(size=(10, 40)))
    db.run("UPDATE train SET x = NULL WHERE id % 70 = 0; ANALYZE")
    db.set("max_parallel_maintenance_workers", 3)


def build(db, statement):
    """Return how many workers the build asked for."""
    messages = []
    db.connection.add_notice_handler(lambda notice: messages.append(notice.message_primary))
    db.set("client_min_messages", "debug1")
    db.run(statement)
    db.set("client_min_messages", "notice")
    return sum(int(each.split()[-3]) for each in messages if each.endswith("parallel workers"))


def check(db, index):
    db.call("cknn_check_index", index)
    db.set("enable_indexscan", "off")
    expected = db.neighbors()
    db.run("RESET enable_indexscan; SET enable_seqscan = off")
    assert db.neighbors() == expected and db.stats().route == "index"


@pytest.mark.parametrize("statement", [
    "CREATE INDEX near ON train USING cknn (x)",
    "CREATE INDEX CONCURRENTLY near ON train USING cknn (x)",
    "CREATE INDEX near ON train USING cknn (x) WITH (clusters = 4000) WHERE y IS NOT NULL",
    "SET max_parallel_workers = 0; CREATE INDEX near ON train USING cknn (x)",
    "SET maintenance_work_mem = '1MB'; CREATE INDEX near ON train USING cknn (x)",
])
def test_build(db, train, statement):
    db.create_model()
    assert build(db, statement) == 3
    assert db.value("SELECT reltuples FROM pg_class WHERE oid = 'near'::regclass") == NROWS
    check(db, "near")


def test_under_a_fit_of_the_same_transaction(db, train):
    with db.connection.transaction():
        db.create_model(scale="standard", dims=9, method="pca", metric="cosine")
        assert build(db, "SELECT cknn_materialize('model')") == 3
    check(db, "model_cknn")


@pytest.mark.parametrize("change", [
    "UPDATE train SET x = NULL", "UPDATE train SET x = NULL WHERE id <> 5000", "DELETE FROM train",
])
def test_processes_without_vectors(db, train, change):
    db.create_model()
    db.run(change)
    assert build(db, "CREATE INDEX near ON train USING cknn (x)") == 3
    db.run("INSERT INTO train SELECT -1 - id, x, 0 FROM queries")
    check(db, "near")


def test_vectors_of_two_lengths(db, train):
    db.run(f"UPDATE train SET x = '[1,2]' WHERE id >= {NROWS // 2}")
    with pytest.raises(psycopg.DataError, match='but index "near" holds vectors of'):
        db.run("CREATE INDEX near ON train USING cknn (x)")


def test_workers_count_toast_and_obey_the_settings(db):
    db.run("""CREATE TABLE wide AS
              SELECT cknn_project(ARRAY[sin(i), cos(i)], 'gaussian(2,1000,0)') AS x
              FROM generate_series(1, 1000) i;
              SET min_parallel_table_scan_size = '1MB'; SET max_parallel_maintenance_workers = 9""")
    create = "SET maintenance_work_mem = '{}'; CREATE INDEX ON wide USING cknn (x)"
    assert db.value("SELECT pg_relation_size('wide')") < 100_000

    assert [build(db, create.format(memory)) for memory in ("32MB", "96MB", "1GB")] == [0, 2, 4]


def test_an_unsafe_expression_stays_in_the_leader(db, train):
    db.run("CREATE FUNCTION same(cvector) RETURNS cvector LANGUAGE plpgsql IMMUTABLE"
           " AS 'BEGIN RETURN $1; END'")
    assert build(db, "CREATE INDEX ON train USING cknn (scratch.same(x))") == 0
