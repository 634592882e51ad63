"""Searches that take rows' vectors from a fit's index, against those that apply the fit."""

import psycopg
import pytest

from database import by_query

NDIMS = 200


@pytest.fixture
def build(db, rng):
    def build(is_partitioned=False, **options):
        db.create_points("points", rng.normal(size=(2500, NDIMS)), rng.integers(3, size=2500))
        db.create_points("queries", rng.normal(size=(300, NDIMS)))
        db.run(f"""ALTER TABLE queries ADD part int; UPDATE queries SET part = id % 2;
                   CREATE TABLE train (id int, x cvector({NDIMS}), y int, part int)
                   {"PARTITION BY HASH (id)" if is_partitioned else "WITH (fillfactor = 50)"}""")
        for number in range(3 * is_partitioned):
            db.run(f"""CREATE TABLE train{number} PARTITION OF train
                       FOR VALUES WITH (MODULUS 3, REMAINDER {number})""")
        db.run("INSERT INTO train SELECT *, id % 2 FROM points WHERE id < 2000")
        db.create_model(method="pca", dims=6, id="id", k=8, **options)
        db.call("cknn_materialize", "model")
        db.run("""INSERT INTO train SELECT *, id % 2 FROM points WHERE id >= 2000;
                  DELETE FROM train WHERE id % 11 = 0;
                  UPDATE train SET y = nullif(y + 1, 3) WHERE id % 7 = 0;
                  UPDATE train SET x = nullif(x * 2, x * (id % 3)) WHERE id % 13 = 0;
                  ANALYZE train""")
        db.outwait_transactions()

    return build


def answers(db, has_scopes=False):
    """Return a batch, a few queries, and many single calls, with the first two's routes."""
    scope = ", scope => part" * has_scopes
    batch = db.neighbors(), db.stats().route
    few = db.neighbors(query_filter="id < 2"), db.stats().route
    return batch, few, db.rows(f"""SELECT q.id, n.* FROM queries q,
                                   cknn_neighbors('model', x{scope}) n ORDER BY 1, 2""")


def check(db, has_scopes=False):
    db.set("enable_indexscan", "off")
    (batch, _), (few, scanned), singles = answers(db, has_scopes)
    db.set("enable_indexscan", "on")
    assert scanned == "scan"
    assert answers(db, has_scopes) == ((batch, "index"), (few, "index"), singles)
    db.use_workers(2)
    assert db.neighbors() == batch and db.stats().workers > 0


@pytest.mark.parametrize("is_partitioned", [False, True])
@pytest.mark.parametrize("options", [
    {}, {"metric": "cosine"}, {"scope_by": "part"}, {"filter": "id > 100"}, {"max_distance": 2},
], ids=str)
def test_the_same_neighbors(db, build, is_partitioned, options):
    build(is_partitioned, **options)
    check(db, "scope_by" in options)


def test_policies_hold(db, build):
    build()
    db.run("""GRANT USAGE ON SCHEMA scratch TO pg_monitor;
              GRANT SELECT ON model, queries TO pg_monitor;
              GRANT SELECT (id, x, y) ON train TO pg_monitor;
              ALTER TABLE train ENABLE ROW LEVEL SECURITY;
              CREATE POLICY odd ON train USING (part = 1); SET ROLE pg_monitor""")
    check(db)
    assert {int(id) % 2 for _, _, id, _ in db.neighbors()} == {1}


def test_a_filter_that_is_a_join(db, build):
    build(filter="id IN (SELECT id * 3 FROM queries)")
    found = db.neighbors()
    db.set("enable_indexscan", "off")
    assert found == db.neighbors() and {int(id) % 3 for _, _, id, _ in found} == {0}


def test_a_partition_without_the_index(db, build):
    build(is_partitioned=True)
    definition = db.value("SELECT index_definition FROM cknn_models WHERE name = 'model'")
    expected = db.neighbors()
    db.run("DROP INDEX model_cknn; " + definition.replace(".train ", ".train1 "))
    assert (db.neighbors(), db.stats().route) == (expected, "scan")


def test_too_little_memory_for_the_entries(db, build):
    build()
    expected = by_query(db.call("cknn_classify_batch", "model", "queries"))
    db.set("cknn.work_mem", "64kB")
    assert by_query(db.call("cknn_classify_batch", "model", "queries")) == expected


def test_the_features_need_privileges(db):
    """A feature that is filled is in no condition, so the statement need not name it."""
    db.run("""CREATE TABLE train AS
              SELECT i AS id, sin(i) AS a, 'kind ' || i % 7 AS kind, i % 2 AS y
              FROM generate_series(1, 4000) i; ANALYZE train""")
    db.create_model(features="a, kind", id="id")
    db.alter_model(missing="mean", scale="standard")
    db.call("cknn_materialize", "model")
    db.run("""GRANT USAGE ON SCHEMA scratch TO pg_monitor; GRANT SELECT ON model TO pg_monitor;
              GRANT SELECT (id, kind, y) ON train TO pg_monitor; SET ROLE pg_monitor""")
    ask = """SELECT * FROM cknn_neighbors('model', '{"a": 0.1, "kind": "kind 1"}')"""
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="table train"):
        db.rows(ask)
    db.run("RESET ROLE; GRANT SELECT (a) ON train TO pg_monitor; SET ROLE pg_monitor")
    assert db.rows(ask) and db.stats().route == "index"


def test_calls_are_cached_beside_an_incomplete_index(db, build):
    build()
    db.run("""CREATE TABLE backup AS TABLE model_fit; TRUNCATE model_fit;
              INSERT INTO train SELECT 9999, x, 0, 0 FROM queries WHERE id = 1;
              INSERT INTO model_fit TABLE backup""")
    assert not db.value("SELECT indexed FROM cknn_models WHERE name = 'model'")
    found = db.column("""SELECT n.id FROM queries q, cknn_neighbors('model', x) n
                         WHERE rank = 1 ORDER BY q.id""")
    assert db.stats().route == "cache"
    assert found == [id for _, rank, id, _ in db.neighbors() if rank == 1] and found[1] == "9999"
